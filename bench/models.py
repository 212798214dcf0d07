"""Checks and times torchvision's models.

Each model is exported with seeded weights by both of PyTorch's exporters, run by `dunnage run` and
compared with ONNX Runtime. It is then timed beside PyTorch (TF32 off) on a GPU, and beside ONNX
Runtime on the CPU. The results are printed as Markdown tables; a mismatch gives exit status 1.
"""

import argparse
import functools
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import torchvision_models

TOLERANCE = 1e-4
SECONDS = 1.0  # Of each timing. An idle GPU needs half of it to reach its full speed.
LEAST_CALLS = 6


@dataclass(frozen=True)
class Export:
    """One ONNX file, with its input, in a folder of its own."""

    name: str
    batch: int
    exporter: str
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / f"{self.name}-{self.batch}-{self.exporter}"

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def images(self) -> Path:
        return self.folder / "images.npy"

    def write(self) -> None:
        """Does nothing if an earlier run left the files."""
        if not self.images.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            torchvision_models.export(self.name, self.batch, self.exporter, self.model)
            np.save(self.images, torchvision_models.images(self.batch).numpy())


def run_dunnage(program: Path, export: Export, device: str, *flags: object) -> dict[str, Any]:
    command = [program, "run", export.model, export.images, "--device", device, "--json", *flags]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{export.folder.name} on {device}: {done.stderr.strip()}")
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def onnxruntime_call(export: Export, threads: int) -> Callable[[], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(export.model, options, ["CPUExecutionProvider"])
    return functools.partial(session.run, None, {"image": np.load(export.images)})


def check(program: Path, devices: list[str], export: Export) -> list[float]:
    """Each device's largest difference from ONNX Runtime, over the largest logit."""
    torch.set_num_threads(1)
    export.write()
    (expected,) = onnxruntime_call(export, threads=1)()
    largest = np.abs(expected).max()
    if export.batch > 1 and np.abs(expected[0] - expected[1]).max() < 100 * TOLERANCE * largest:
        raise RuntimeError(f"{export.name} hardly depends on its input, so a match proves nothing")
    errors = []
    for device in devices:
        run_dunnage(program, export, device, "--output", export.folder / "output")
        logits = np.load(export.folder / "output" / "output_0.npy")
        errors.append(float(np.abs(logits - expected).max() / largest))
    return errors


def median_ms(call: Callable[[], object]) -> float:
    """Of the calls after a warm-up, which starts once the first call has set everything up."""
    call()
    times: list[float] = []
    while len(times) < LEAST_CALLS or sum(times) < SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[len(times) // 2 :])


def repeats_beside(peer_ms: float) -> int:
    """Enough runs that the median is a warm one, even if they are twice as fast as the peer's."""
    return max(LEAST_CALLS, round(2e3 * SECONDS / peer_ms))


def time_pytorch(export: Export) -> tuple[float, float, int]:
    """The eager and CUDA graph times, and the peak of the bytes besides weights."""
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    model = torchvision_models.create(export.name).cuda()
    images = torchvision_models.images(export.batch).cuda()

    def finish(work: Callable[[], object]) -> None:
        work()
        torch.cuda.synchronize()

    eager = median_ms(lambda: finish(lambda: model(images)))
    torch.cuda.reset_peak_memory_stats()
    resident = torch.cuda.memory_allocated() - images.nbytes
    model(images)
    peak = torch.cuda.max_memory_allocated() - resident

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        model(images)
    return eager, median_ms(lambda: finish(graph.replay)), peak


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(columns)
    print("|" + "---|" * len(columns))


def megabytes(size: int) -> str:
    return f"{size / 1e6:.2f}"


def compare_on_gpu(program: Path, device: str, exports: list[Export]) -> None:
    memory = ("Weights, MB", "Arena, MB", "Lower bound, MB", "PyTorch's peak, MB")
    times = ("Dunnage, ms", "PyTorch eager, ms", "CUDA graph, ms")
    title = f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"
    print_header(title, "Model", "Batch", *memory, *times)
    for export in exports:
        eager, replayed, peak = time_pytorch(export)
        report = run_dunnage(program, export, device, "--repeat", repeats_beside(replayed))
        sizes = [report[f"{key}_bytes"] for key in ("weights", "arena", "lower_bound")] + [peak]
        timings = [f"{ms:.2f}" for ms in (report["run_ms"], eager, replayed)]
        print_row([export.name, export.batch, *map(megabytes, sizes), *timings])


def compare_on_cpu(program: Path, thread_counts: list[int], exports: list[Export]) -> None:
    title = f"CPU, batch 1, ONNX Runtime {onnxruntime.__version__}"
    print_header(title, "Model", "Threads", "Dunnage, ms", "ONNX Runtime, ms", "Ratio")
    for export in exports:
        for threads in thread_counts:
            theirs = median_ms(onnxruntime_call(export, threads))
            flags = ("--threads", threads, "--repeat", repeats_beside(theirs))
            ours = run_dunnage(program, export, "cpu", *flags)["run_ms"]
            print_row([export.name, threads, *(f"{x:.2f}" for x in (ours, theirs, ours / theirs))])


def parse_arguments() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0))
    gpu = ["vulkan"] if torch.cuda.is_available() else []
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--dunnage", type=Path, default=Path(__file__).parents[1] / "build" / "dunnage")
    add("--devices", nargs="+", default=["cpu", *gpu])
    add("--models", nargs="+", default=torchvision_models.NAMES, help="by torchvision's names")
    add("--exporters", nargs="+", default=torchvision_models.EXPORTERS)
    add("--batches", nargs="*", type=int, default=[1, 3], help="to check")
    add("--gpu-batches", nargs="*", type=int, default=[1, 32], help="to time")
    add("--threads", nargs="*", type=int, default=sorted({1, cores}), help="to time on the CPU")
    add("--jobs", type=int, default=cores, help="exports and checks at one time")
    add("--keep", type=Path, help="a folder that keeps the exports for the next run")
    return parser.parse_args()


def measure(arguments: argparse.Namespace, root: Path) -> bool:
    program, devices = arguments.dunnage.resolve(), arguments.devices

    def exports(batches: list[int], exporters: list[str]) -> list[Export]:
        return [Export(m, b, e, root) for m in arguments.models for b in batches for e in exporters]

    gpus = [device for device in devices if device != "cpu" and torch.cuda.is_available()]
    checked = exports(arguments.batches, arguments.exporters)
    on_gpu = exports(arguments.gpu_batches if gpus else [], arguments.exporters[:1])
    on_cpu = exports([1] if "cpu" in devices and arguments.threads else [], arguments.exporters[:1])

    matched = True
    title = "Largest difference from ONNX Runtime, over the largest logit"
    if checked:
        print_header(title, "Model", "Batch", "Exporter", *devices)
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        results = pool.map(functools.partial(check, program, devices), checked)
        written = pool.map(Export.write, {*on_gpu, *on_cpu} - {*checked})
        for export, errors in zip(checked, results, strict=True):
            print_row([export.name, export.batch, export.exporter, *(f"{e:.1e}" for e in errors)])
            matched &= all(error <= TOLERANCE for error in errors)
        list(written)

    for device in gpus:
        compare_on_gpu(program, device, on_gpu)
    if on_cpu:
        compare_on_cpu(program, arguments.threads, on_cpu)
    return matched


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as temporary:
        if not measure(arguments, arguments.keep or Path(temporary)):
            sys.exit(f"some results differ from ONNX Runtime's by more than {TOLERANCE}")


if __name__ == "__main__":
    main()
