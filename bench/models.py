"""Checks and times torchvision's models and MiniLM.

Each model is exported with seeded weights by both of PyTorch's exporters, run by `dunnage run` and
compared with ONNX Runtime, as are a float16 and a QDQ form of some. It is then timed beside PyTorch
(TF32 off) on a GPU, and beside ONNX Runtime on the CPU. The results are printed as Markdown tables;
a mismatch gives exit status 1.
"""

import argparse
import functools
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import measuring
import numpy as np
import onnxruntime
import seeded_models
import torch
from measuring import LEAST_CALLS, median_ms
from numpy.typing import NDArray
from tables import print_header, print_row

# Of the largest output. ONNX Runtime keeps float32 between a float16 model's nodes, and a QDQ
# model's output moves in steps of about 0.008.
TOLERANCE = 1e-4
NARROW_TOLERANCES = {"float16": 5e-3, "qdq": 3e-2}


@dataclass(frozen=True)
class Export:
    """One ONNX file, with its inputs, in a folder of its own."""

    name: str
    batch: int
    length: int  # Of a sentence; 0 for an image.
    form: str  # An exporter, or a narrow type to which the first exporter's file is converted.
    root: Path

    @property
    def title(self) -> str:
        return f"{self.name}, {self.length} tokens" if self.length else self.name

    @property
    def folder(self) -> Path:
        return self.root / f"{self.name}-{self.batch}-{self.length}-{self.form}"

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def is_written(self) -> bool:
        return (self.folder / "written").exists()

    def tensors(self) -> dict[str, torch.Tensor]:
        return seeded_models.inputs(self.name, self.batch, self.length)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: tensor.numpy() for name, tensor in self.tensors().items()}

    def write(self) -> None:
        """Does nothing if an earlier run left the files."""
        if self.is_written:
            return
        torch.set_num_threads(1)
        self.folder.mkdir(parents=True, exist_ok=True)
        exporter = seeded_models.EXPORTERS[0] if self.form in NARROW_TOLERANCES else self.form
        seeded_models.export(seeded_models.create(self.name), self.tensors(), exporter, self.model)
        if self.form == "float16":
            seeded_models.convert_to_float16(self.model)
        elif self.form == "qdq":
            seeded_models.convert_to_qdq(self.model, self.arrays())
        for name, array in self.arrays().items():
            np.save(self.folder / f"{name}.npy", array)
        (self.folder / "written").touch()


def run_dunnage(program: Path, export: Export, device: str, *flags: object) -> dict[str, Any]:
    report = measuring.run_dunnage(program, export.folder, device, *flags)
    input_bytes = sum(array.nbytes for array in export.arrays().values())
    for run in report["runs"][1:]:
        if run["allocations"] or run["driver_allocations"] or run["uploaded_bytes"] > input_bytes:
            raise RuntimeError(f"{export.folder.name} on {device} allocates or uploads: {run}")
    return report


def onnxruntime_call(export: Export, threads: int) -> Callable[[], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # Errors only.
    if export.form in NARROW_TOLERANCES:  # Its fused integer kernels round in their own way.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(export.model, options, ["CPUExecutionProvider"])
    return functools.partial(session.run, None, export.arrays())


def check(program: Path, devices: list[str], export: Export) -> list[float]:
    """Each device's largest difference from ONNX Runtime, over the largest output."""
    export.write()
    (expected,) = onnxruntime_call(export, threads=1)()
    largest = np.abs(expected).max()
    if export.batch > 1 and np.abs(expected[0] - expected[1]).max() < 100 * TOLERANCE * largest:
        raise RuntimeError(f"{export.name} hardly depends on its input, so a match proves nothing")
    errors = []
    for device in devices:
        run_dunnage(program, export, device, "--output", export.folder / "output")
        actual = np.load(export.folder / "output" / "output_0.npy")
        errors.append(float(np.abs(actual - expected).max() / largest))
    return errors


def repeats_beside(peer_ms: float, seconds: float) -> int:
    """Enough runs that the median is a warm one, even if they are twice as fast as the peer's."""
    return max(LEAST_CALLS, round(2e3 * seconds / peer_ms))


def time_pytorch(export: Export, seconds: float) -> tuple[float, float, int]:
    """The eager and CUDA graph times, and the peak of the bytes besides weights."""
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    model = seeded_models.create(export.name).cuda()
    inputs = [tensor.cuda() for tensor in export.tensors().values()]

    def finish(work: Callable[[], object]) -> None:
        work()
        torch.cuda.synchronize()

    eager = median_ms(lambda: finish(lambda: model(*inputs)), seconds)
    torch.cuda.reset_peak_memory_stats()
    resident = torch.cuda.memory_allocated() - sum(tensor.nbytes for tensor in inputs)
    model(*inputs)
    peak = torch.cuda.max_memory_allocated() - resident

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        model(*inputs)
    return eager, median_ms(lambda: finish(graph.replay), seconds), peak


def megabytes(size: int) -> str:
    return f"{size / 1e6:.2f}"


def compare_on_gpu(program: Path, device: str, exports: list[Export], seconds: float) -> None:
    memory = ("Weights, MB", "Arena, MB", "Lower bound, MB", "PyTorch's peak, MB")
    times = ("Dunnage, ms", "PyTorch eager, ms", "CUDA graph, ms")
    title = f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"
    print_header(title, "Model", "Batch", *memory, *times)
    for export in exports:
        eager, replayed, peak = time_pytorch(export, seconds)
        report = run_dunnage(program, export, device, "--repeat", repeats_beside(replayed, seconds))
        sizes = [report[f"{key}_bytes"] for key in ("weights", "arena", "lower_bound")] + [peak]
        timings = [f"{ms:.2f}" for ms in (report["run_ms"], eager, replayed)]
        print_row([export.title, export.batch, *map(megabytes, sizes), *timings])


def compare_on_cpu(program: Path, counts: list[int], exports: list[Export], seconds: float) -> None:
    title = f"CPU, batch 1, ONNX Runtime {onnxruntime.__version__}"
    print_header(title, "Model", "Threads", "Dunnage, ms", "ONNX Runtime, ms", "Ratio")
    for export in exports:
        for threads in counts:
            theirs = median_ms(onnxruntime_call(export, threads), seconds)
            flags = ("--threads", threads, "--repeat", repeats_beside(theirs, seconds))
            ours = run_dunnage(program, export, "cpu", *flags)["run_ms"]
            print_row([export.title, threads, *(f"{x:.2f}" for x in (ours, theirs, ours / theirs))])


def parse_arguments() -> argparse.Namespace:
    cores = measuring.CORES
    gpu = ["vulkan"] if torch.cuda.is_available() else []
    exporters = seeded_models.EXPORTERS
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--dunnage", type=Path, default=measuring.PROGRAM)
    add("--devices", nargs="+", default=["cpu", *gpu])
    add("--models", nargs="+", default=seeded_models.NAMES, help="torchvision's names, or minilm")
    add("--exporters", nargs="+", default=exporters, choices=exporters)
    add("--batches", nargs="*", type=int, default=[1, 3], help="to check")
    add("--lengths", nargs="+", type=int, default=[128, 67, 5], help="MiniLM's; the first is timed")
    add("--narrow", nargs="*", default=["resnet50", "mobilenet_v2"], help="as float16 and QDQ too")
    add("--gpu-batches", nargs="*", type=int, default=[1, 32], help="to time")
    add("--threads", nargs="*", type=int, default=sorted({1, cores}), help="to time on the CPU")
    add("--seconds", type=float, default=1, help="of each timing, half of which is warm-up")
    add("--jobs", type=int, default=cores, help="exports and checks at one time")
    add("--keep", type=Path, help="a folder that keeps the exports for the next run")
    return parser.parse_args()


def measure(arguments: argparse.Namespace, root: Path) -> bool:
    program, devices, models = arguments.dunnage.resolve(), arguments.devices, arguments.models

    def exports(
        names: list[str], batches: list[int], lengths: list[int], forms: Sequence[str]
    ) -> list[Export]:
        return [
            Export(name, batch, length, form, root)
            for name in names
            for batch in batches
            for length in (lengths if name == seeded_models.MINILM else [0])
            for form in forms
        ]

    def timed(batches: list[int]) -> list[Export]:
        return exports(models, batches, arguments.lengths[:1], arguments.exporters[:1])

    gpus = [device for device in devices if device != "cpu" and torch.cuda.is_available()]
    narrow = [name for name in models if name in arguments.narrow]
    checked = exports(models, arguments.batches, arguments.lengths, arguments.exporters)
    checked += exports(narrow, arguments.batches[:1], arguments.lengths[:1], [*NARROW_TOLERANCES])
    on_gpu = timed(arguments.gpu_batches if gpus else [])
    on_cpu = timed([1] if "cpu" in devices and arguments.threads else [])

    matched = True
    title = "Largest difference from ONNX Runtime, over the largest output"
    if checked:
        print_header(title, "Model", "Batch", "Form", *devices)
    unwritten = [export for export in {*on_gpu, *on_cpu} - {*checked} if not export.is_written]
    with measuring.processes(arguments.jobs) as pool:
        results = pool.map(functools.partial(check, program, devices), checked)
        written = pool.map(Export.write, unwritten)
        for export, errors in zip(checked, results, strict=True):
            print_row([export.title, export.batch, export.form, *(f"{e:.1e}" for e in errors)])
            matched &= all(e <= NARROW_TOLERANCES.get(export.form, TOLERANCE) for e in errors)
        list(written)

    for device in gpus:
        compare_on_gpu(program, device, on_gpu, arguments.seconds)
    if on_cpu:
        compare_on_cpu(program, arguments.threads, on_cpu, arguments.seconds)
    return matched


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as temporary:
        if not measure(arguments, arguments.keep or Path(temporary)):
            sys.exit("some results differ from ONNX Runtime's by more than their tolerance")


if __name__ == "__main__":
    main()
