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
MIB = 1 << 20


def median_seconds(run: Callable[[], object]) -> float:
    run()
    samples: list[float] = []
    end = time.perf_counter() + 0.05
    while len(samples) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    return median(samples)


class Dunnage:
    """The program that times Dunnage, a case at a time, so that PyTorch's turns lie between."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process

    def ask(self, request: str) -> Case:
        print(request, file=self.process.stdin, flush=True)
        answer = self.process.stdout and self.process.stdout.readline()
        if not answer or not answer.endswith("\n"):
            raise SystemExit(self.process.wait() or 1)
        return dict(json.loads(answer))


class PyTorch:
    """The same transfers, into arrays that exist already."""

    def __init__(self, largest: int) -> None:
        import torch

        self.torch = torch
        self.source = torch.arange(largest // 8).mul_(0x1E3779B97F4A7C15)
        self.back = torch.zeros_like(self.source)
        self.local = self.source.cuda()

    def time(self, size: int, pinned: bool = False) -> Case:
        source, back, local = (array[: size // 8] for array in (self.source, self.back, self.local))
        if pinned:
            source, back = source.pin_memory(), back.pin_memory()

        def up() -> None:
            local.copy_(source)
            self.torch.cuda.synchronize()

        return {
            "up": median_seconds(up),
            "down": median_seconds(lambda: back.copy_(local)),
            "round_trip": median_seconds(lambda: back.copy_(local.copy_(source))),
        }


def size_text(size: int) -> str:
    return f"{size >> 20} MiB" if size >= 1 << 20 else f"{size >> 10} KiB"


def rates(size: int, case: Case) -> str:
    return f"{size / case['up'] / 1e9:.1f} | {size / case['down'] / 1e9:.1f}"


def print_titles(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n|{'---|' * len(titles)}")


def print_pinned(dunnage: Dunnage, pytorch: PyTorch | None, size: int) -> None:
    print_titles(f"{size_text(size)} of", "Up, GB/s", "Down", "To set up, ms")
    for memory in ("wrapped", "host"):
        if case := dunnage.ask(f"{memory} {size}"):
            print(f"| {memory} | {rates(size, case)} | {case['set_up'] * 1e3:.0f} |")
    if pytorch:
        print(f"| PyTorch, pinned | {rates(size, pytorch.time(size, pinned=True))} | |")


def print_ordinary(dunnage: Dunnage, pytorch: PyTorch | None, largest: int) -> None:
    peer_titles = ["PyTorch up", "Down", "Round trip", "Ratio of round trips"] if pytorch else []
    print_titles(
        "Size", "Pooled allocation, ns", "Up, GB/s", "Down", "Round trip, µs", *peer_titles
    )
    size = 4096
    while size <= largest:
        case = dunnage.ask(f"ordinary {size}")
        row = f"| {size_text(size)} | {case['allocation'] * 1e9:.0f} | {rates(size, case)}"
        row += f" | {case['round_trip'] * 1e6:.0f} |"
        if pytorch:
            peer = pytorch.time(size)
            row += f" {rates(size, peer)} | {peer['round_trip'] * 1e6:.0f}"
            row += f" | {case['round_trip'] / peer['round_trip']:.2f} |"
        print(row)
        size *= 4


def print_streams(dunnage: Dunnage, size: int) -> None:
    print_titles(
        "Frame in, out", "Transfers alone, ms", "Compute alone", "Stream", "Over the longer"
    )
    for case in dunnage.ask(f"streams {size}")["shapes"]:
        times = " | ".join(f"{case[name] * 1e3:.2f}" for name in ("transfer", "compute", "frame"))
        ratio = case["frame"] / max(case["transfer"], case["compute"])
        print(f"| {size_text(size)}, {size_text(case['output_bytes'])} | {times} | {ratio:.2f} |")


def watch_bus() -> str:
    """What the card itself counts, each way."""
    command = ["nvidia-smi", "dmon", "--select", "t", "--count", "2"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    samples = [line.split()[1:3] for line in lines if not line.startswith("#")]
    return " | ".join(", ".join(way) for way in zip(*samples, strict=True))


def print_loops(dunnage: Dunnage, size: int, alone: bool) -> None:
    """The loop of round trips shows that both counters do see traffic."""
    card_titles = [] if alone else ["nvidia-smi dmon, MB/s in", "Out"]
    print_titles("Loop", "Turns", "By the counters, MB/s", *card_titles)
    for name in ("resident", "round_trips"):
        dunnage.ask(f"{name} {size}")
        card = "" if alone else f" {watch_bus()} |"
        case = dunnage.ask("")
        counted = case["crossed"] / case["seconds"] / 1e6
        print(f"| {name.replace('_', ' ')} | {case['turns']} | {counted:g} |{card}")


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

    largest = arguments.largest * MIB
    command = [arguments.program, arguments.device, str(arguments.threads), str(largest)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        dunnage, pytorch = Dunnage(process), None if arguments.alone else PyTorch(largest)
        dunnage.ask(f"warm_up {min(largest, 64 * MIB)}")
        print_streams(dunnage, min(largest, 64 * MIB))
        print_pinned(dunnage, pytorch, min(largest, 256 * MIB))
        print_ordinary(dunnage, pytorch, largest)
        print_loops(dunnage, min(largest, 256 * MIB), arguments.alone)


if __name__ == "__main__":
    main()
