"""Time Dunnage's movement kernels beside its peers, in one run.

On a GPU the peers are PyTorch eager and torch.compile, and the ceiling is CUDA's device copy. On
the CPU they are NumPy, PyTorch and ONNX Runtime, and the ceiling is memcpy.

    python bench/movement.py --chart docs/movement.svg
    python bench/movement.py --device cpu
"""

import argparse
import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from movement_chart import draw_chart
from movement_problem import Problem, Row, Timings


def time_dunnage(arguments: argparse.Namespace) -> dict[str, Any]:
    command = [arguments.dunnage, "bench", "--json", "--device", arguments.device]
    command += ["--threads", "1"] if arguments.device == "cpu" else []
    for option in ("set", "only", "shrink"):
        if value := getattr(arguments, option):
            command += [f"--{option}", value]
    finished = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if finished.returncode:
        raise SystemExit(finished.returncode)
    report: dict[str, Any] = json.loads(finished.stdout)
    return report


def peers_for(arguments: argparse.Namespace) -> Callable[[Problem, int], Timings]:
    """Imports only the side that is used, since each needs packages of its own."""
    if arguments.device == "cpu":
        import movement_cpu

        return movement_cpu.time_peers
    import movement_gpu

    return lambda problem, traffic: movement_gpu.time_peers(problem, traffic, not arguments.eager)


def compare(case: dict[str, Any], time_peers: Callable[[Problem, int], Timings]) -> Row:
    problem = Problem(**case["problem"])
    timings = time_peers(problem, case["bytes"])
    ceiling = timings.ceiling or case["bytes"] / case["ceiling_gb_s"] / 1e9
    seconds = {"Dunnage": case["seconds"], **timings.peers}
    return Row(problem, {name: ceiling / value for name, value in seconds.items()})


def print_table(rows: list[Row]) -> None:
    names = list(rows[0].shares)
    print(f"| Case | Input | {' | '.join(names)} |\n|---|---|{'---|' * len(names)}")
    for row in rows:
        figures = " | ".join(f"{row.shares[name]:.2f}" for name in names)
        print(f"| {row.problem.name} | {row.problem.input_text} | {figures} |")
    means = (geometric_mean(row.shares[name] for row in rows) for name in names)
    print(f"| **Geometric mean** | | {' | '.join(f'**{mean:.2f}**' for mean in means)} |")
    worst = min(rows, key=lambda row: row.lead)
    print(
        f"\nLeast against the best peer: {worst.lead:.3f} of its speed"
        f" ({worst.problem.name}, {worst.problem.input_text})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--dunnage", default="build/dunnage", help="the command to time")
    parser.add_argument("--device", default="vulkan", help="vulkan, vulkan:N or cpu")
    parser.add_argument("--set", help="as for 'dunnage bench'")
    parser.add_argument("--only", help="as for 'dunnage bench'")
    parser.add_argument("--shrink", help="as for 'dunnage bench'")
    parser.add_argument("--eager", action="store_true", help="leave torch.compile out")
    parser.add_argument("--chart", type=Path, help="also draw the table as this SVG file")
    arguments = parser.parse_args()

    report = time_dunnage(arguments)
    time_peers = peers_for(arguments)
    rows = [compare(case, time_peers) for case in report["cases"]]
    print(f"{report['device_name']}, {report['device_driver']}. Speed as a share of the ceiling:\n")
    print_table(rows)
    if arguments.chart:
        arguments.chart.write_text(draw_chart(report["device_name"], rows), encoding="utf-8")


if __name__ == "__main__":
    main()
