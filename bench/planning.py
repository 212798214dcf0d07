"""Times `dunnage plan` beside omnimalloc's SuperMalloc, each on one core in a fresh process.

    python bench/planning.py build/dunnage PROBLEM.csv...

Prints a Markdown table. Sizes are over the lower bound. Times are CPU seconds: Dunnage's whole
process, and SuperMalloc's solving alone. Every plan from either side passes Dunnage's checker.
Needs requirements/planning.txt.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

# SuperMalloc needs several differently ordered searches at once, so these share the core.
PEER_THREADS = 8


@dataclass
class Result:
    buffers: int
    ratio: float
    proven: bool
    seconds: float
    megabytes: float

    def cells(self) -> list[str]:
        size = f"{self.ratio:.7f}" if self.ratio > 1 else "1"
        proof = " (proven)" if self.proven and self.ratio > 1 else ""
        return [size + proof, f"{self.seconds:.3f}", f"{self.megabytes:.0f}"]


def run_peer(problem: Path, plan: Path, timeout: float) -> None:
    """What the child process does, with the same outputs as `dunnage plan --output --json`."""
    from omnimalloc import Allocation
    from omnimalloc.allocators import SupermallocAllocator

    with problem.open() as file:
        buffers = tuple(
            Allocation(index, int(row["size"]), int(row["lower"]), int(row["upper"]))
            for index, row in enumerate(csv.DictReader(file))
        )
    start = time.process_time()
    result = SupermallocAllocator(timeout=timeout, num_threads=PEER_THREADS).solve(buffers)
    seconds = time.process_time() - start
    rows = (f"{a.id},{a.start},{a.end},{a.size},{a.offset}\n" for a in result.allocations)
    plan.write_text("id,lower,upper,size,offset\n" + "".join(rows))
    print(json.dumps({"cpu_seconds": seconds, "optimal": result.proved_optimal}))


def measure(command: list[str], plan: Path, dunnage: str, patience: float) -> Result | None:
    """None if the planner gives no plan in time."""
    limited = ["timeout", "--signal=KILL", "--foreground", str(patience), *command]
    with subprocess.Popen(limited, stdout=subprocess.PIPE) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        return None
    report = json.loads(output)
    checked = json.loads(subprocess.check_output([dunnage, "plan", plan, "--check", "--json"]))
    ratio = checked["arena_bytes"] / checked["lower_bound_bytes"]
    megabytes = usage.ru_maxrss * 1024 / 1e6
    seconds = report.get("cpu_seconds", usage.ru_utime + usage.ru_stime)
    return Result(checked["buffers"], ratio, report["optimal"], seconds, megabytes)


def compare(dunnage: str, problem: Path, timeout: float, options: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        plan = Path(folder) / "plan.csv"
        command = [dunnage, "plan", str(problem), "--output", str(plan), "--json", *options]
        ours = measure(command, plan, dunnage, 600)
        if not ours:
            sys.exit(f"dunnage gave no plan for {problem}")
        cells = [problem.stem, f"{ours.buffers:,}", *ours.cells()]
        if timeout:
            command = [sys.executable, __file__, dunnage, str(problem), f"--peer={plan}"]
            theirs = measure([*command, f"--timeout={timeout}"], plan, dunnage, 2 * timeout + 5)
            cells += theirs.cells() if theirs else ["no answer", "", ""]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("dunnage")
    parser.add_argument("problems", nargs="+", type=Path)
    parser.add_argument("--timeout", type=float, default=10, help="SuperMalloc's; 0 leaves it out")
    parser.add_argument("--capacity", help="passed to dunnage")
    parser.add_argument("--peer", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        run_peer(arguments.problems[0], arguments.peer, arguments.timeout)
        return

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    options = ["--capacity", arguments.capacity] if arguments.capacity else []
    titles = ["Problem", "Buffers", "Dunnage", "s", "MB"]
    titles += ["SuperMalloc", "s", "MB"] if arguments.timeout else []
    print("|", " | ".join(titles), "|\n|---" + "|--:" * (len(titles) - 1) + "|")
    for problem in arguments.problems:
        cells = compare(arguments.dunnage, problem, arguments.timeout, options)
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
