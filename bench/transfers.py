"""Time Dunnage's transfers, pools and streams beside PyTorch's transfers, in one run.

python bench/transfers.py
python bench/transfers.py --alone --largest 16    # without PyTorch or an NVIDIA card
"""

import argparse
import json
import subprocess
import time
from collections.abc import Callable
from statistics import median
from typing import Any

Case = dict[str, Any]
RESIDENT_SECONDS = 4


def median_seconds(run: Callable[[], object]) -> float:
    run()
    samples: list[float] = []
    end = time.perf_counter() + 0.05
    while len(samples) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    return median(samples)


def time_pytorch(size: int, pinned: bool, warm_up: float = 0) -> Case:
    """Into arrays that exist already, as Dunnage is timed."""
    import torch

    source = torch.randint(1 << 62, (size // 8,))
    back = torch.zeros_like(source)
    if pinned:
        source, back = source.pin_memory(), back.pin_memory()
    local = source.cuda()

    def up() -> None:
        local.copy_(source)
        torch.cuda.synchronize()

    def round_trip() -> None:
        back.copy_(local.copy_(source))

    end = time.perf_counter() + warm_up
    while time.perf_counter() < end:
        round_trip()
    return {
        "up": median_seconds(up),
        "down": median_seconds(lambda: back.copy_(local)),
        "round_trip": median_seconds(round_trip),
    }


def size_text(size: int) -> str:
    return f"{size >> 20} MiB" if size >= 1 << 20 else f"{size >> 10} KiB"


def rates(size: int, case: Case) -> str:
    return f"{size / case['up'] / 1e9:.1f} | {size / case['down'] / 1e9:.1f}"


def print_pinned(cases: list[Case], alone: bool) -> None:
    print("| Memory | Size | Up, GB/s | Down | To set up, ms |\n|---|---|---|---|---|")
    size = cases[0]["bytes"]
    for case in cases:
        set_up = case["set_up"] * 1e3
        print(f"| {case['case']} | {size_text(size)} | {rates(size, case)} | {set_up:.0f} |")
    if not alone:
        peer = time_pytorch(size, pinned=True, warm_up=0.5)
        print(f"| PyTorch, pinned | {size_text(size)} | {rates(size, peer)} | |")


def print_ordinary(cases: list[Case], alone: bool) -> None:
    titles = ["Size", "Pooled allocation, ns", "Up, GB/s", "Down", "Round trip, µs"]
    titles += [] if alone else ["PyTorch up", "Down", "Round trip", "Ratio of round trips"]
    print(f"\n| {' | '.join(titles)} |\n|{'---|' * len(titles)}")
    for case in cases:
        size, trip = case["bytes"], case["round_trip"]
        row = f"| {size_text(size)} | {case['allocation'] * 1e9:.0f} | {rates(size, case)}"
        row += f" | {trip * 1e6:.0f} |"
        if not alone:
            peer = time_pytorch(size, pinned=False)
            row += f" {rates(size, peer)} | {peer['round_trip'] * 1e6:.0f}"
            row += f" | {trip / peer['round_trip']:.2f} |"
        print(row)


def print_streams(cases: list[Case]) -> None:
    print("\n| Frame in, out | Transfers alone, ms | Compute alone | Stream | Over the longer |")
    print("|---|---|---|---|---|")
    for case in cases:
        times = " | ".join(f"{case[name] * 1e3:.2f}" for name in ("transfer", "compute", "frame"))
        ratio = case["frame"] / max(case["transfer"], case["compute"])
        sizes = f"{size_text(case['bytes'])}, {size_text(case['output_bytes'])}"
        print(f"| {sizes} | {times} | {ratio:.2f} |")


def watch_bus() -> str:
    """What the card itself counts, while the resident loop runs."""
    command = ["nvidia-smi", "dmon", "--select", "t", "--count", str(RESIDENT_SECONDS - 2)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    samples = [line.split()[1:3] for line in lines if not line.startswith("#")]
    return ", ".join(f"{received} in and {sent} out" for received, sent in samples)


def print_resident(command: list[str], alone: bool) -> None:
    seconds = 0.2 if alone else RESIDENT_SECONDS
    with subprocess.Popen([*command, str(seconds)], stdout=subprocess.PIPE, text=True) as loop:
        if not loop.stdout or not loop.stdout.readline():
            raise SystemExit(1)
        bus = "" if alone else f" nvidia-smi dmon, in MB/s: {watch_bus()}."
        case = json.loads(loop.stdout.readline())
    print(
        f"\nA resident loop copied {case['copied'] / 1e9:.1f} GB in {seconds} s. By the counters,"
        f" {case['crossed']} bytes crossed the bus.{bus}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--program", default="build/bench/bench_transfers", help="Dunnage's half")
    parser.add_argument("--device", default="vulkan", help="vulkan, vulkan:N or cpu")
    parser.add_argument("--threads", type=int, default=0, help="default: one for each core")
    parser.add_argument("--largest", type=int, default=1024, help="the largest size, in MiB")
    parser.add_argument("--alone", action="store_true", help="leave PyTorch and nvidia-smi out")
    arguments = parser.parse_args()

    command = [arguments.program, arguments.device, str(arguments.threads)]
    finished = subprocess.run(
        [*command, str(arguments.largest)], stdout=subprocess.PIPE, check=False
    )
    if finished.returncode:
        raise SystemExit(finished.returncode)
    cases = [json.loads(line) for line in finished.stdout.splitlines()]
    print_pinned([case for case in cases if "set_up" in case], arguments.alone)
    print_ordinary([case for case in cases if case["case"] == "ordinary"], arguments.alone)
    print_streams([case for case in cases if case["case"] == "stream"])
    print_resident([*command, str(min(arguments.largest, 256))], arguments.alone)


if __name__ == "__main__":
    main()
