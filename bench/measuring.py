"""What the scripts that time ONNX models share. It is quick to import: it needs no PyTorch."""

import argparse
import importlib
import importlib.util
import itertools
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import tables
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

PROGRAM = Path(__file__).parents[1] / "build" / "dunnage"
CORES = len(os.sched_getaffinity(0))
LEAST_CALLS = 6


def warm_median(times: list[float]) -> float:
    """The first half is a warm-up."""
    return statistics.median(times[len(times) // 2 :])


def median_ms(call: Callable[[], object], seconds: float) -> float:
    """Of the calls after a warm-up, which starts once the first call has set everything up."""
    call()
    times: list[float] = []
    while len(times) < LEAST_CALLS or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * warm_median(times)


def difference(found: list[NDArray[Any]], expected: list[NDArray[Any]]) -> float:
    """The largest of any output, as a share of that output's largest value."""
    shares = [
        np.abs(a - b).max(initial=0) / (np.abs(b).max(initial=0) or 1)
        if a.shape == b.shape
        else np.inf
        for a, b in zip(found, expected, strict=True)
    ]
    return float(np.max(shares))  # Python's max would lose a NaN.


def processes(count: int) -> ProcessPoolExecutor:
    """They start afresh, since neither CUDA nor a pool of threads survives a fork."""
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def run_dunnage(program: Path, folder: Path, device: str, *flags: object) -> dict[str, Any]:
    """The report of the folder's model.onnx, with each of its .npy files as that input."""
    inputs = [f"{path.stem}={path}" for path in folder.glob("*.npy")]
    command = [program, "run", folder / "model.onnx", *inputs, "--device", device, "--json", *flags]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{folder.name} on {device}: {done.stderr.strip()}")
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def find_webgpu() -> list[onnxruntime.OrtEpDevice]:
    """The device of ONNX Runtime's WebGPU provider, or none. A process may ask once."""
    if not importlib.util.find_spec("onnxruntime_ep_webgpu"):
        print("WebGPU is left out: onnxruntime-ep-webgpu is not installed", file=sys.stderr)
        return []
    # In a container ONNX Runtime may find no GPU. With this the peer still asks Vulkan for one.
    os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    package = importlib.import_module("onnxruntime_ep_webgpu")
    onnxruntime.register_execution_provider_library("webgpu", package.get_library_path())
    found = [each for each in onnxruntime.get_ep_devices() if each.ep_name == package.get_ep_name()]
    if not found:
        print("WebGPU is left out: ONNX Runtime has found no GPU for it", file=sys.stderr)
    return found[:1]


def open_on_webgpu(
    path: Path, webgpu: list[onnxruntime.OrtEpDevice]
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # Errors only.
    options.add_provider_for_devices(webgpu, {})
    return onnxruntime.InferenceSession(path, options, enable_fallback=0)


class Comparison(NamedTuple):
    """Of a model with ONNX Runtime on the CPU."""

    title: str
    difference: float
    good: bool
    times: list[tuple[float, float]]  # Dunnage's and its processor seconds, for each input.


Check = Callable[[Path, str], Comparison]  # From the models' folder and a device.


def compare_all(description: str, checks: Mapping[str, Check]) -> int:
    """A script's main function, which prints a table and gives the exit status."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="where the models are kept")
    parser.add_argument("--models", nargs="+", choices=checks, default=[*checks])
    parser.add_argument("--devices", nargs="+", default=["cpu"])
    arguments = parser.parse_args()

    columns = "Model", "Device", "Difference", "Dunnage, ms", "ONNX Runtime, ms", "Ratio"
    tables.print_header(f"ONNX Runtime {onnxruntime.__version__}", *columns)
    good = True
    for device, name in itertools.product(arguments.devices, arguments.models):
        result, times = checks[name](arguments.folder, device), ["", "", ""]
        if device == "cpu":
            ours, theirs = 1e3 * np.mean(result.times[1:], axis=0)  # The first loads the weights.
            times = [f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"]
        tables.print_row([result.title, device, f"{result.difference:.1e}", *times], result.good)
        good &= result.good
    return 0 if good else 1


def open_on_one_thread(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
