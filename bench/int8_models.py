"""Checks and times dynamically quantized language models on the CPU, beside ONNX Runtime.

Without files, it fetches MiniLM and quantizes it with ONNX Runtime, per tensor and per channel.
The two runtimes take turns in one process. Each time is the least processor time of a run, which
other work on the machine disturbs least. The results are printed as a Markdown table.

A difference is the norm of the first output's error over that output's norm. A last bit can move an
activation to the next of its 256 levels, and the layers magnify that. So the table also says how
far ONNX Runtime is from itself with its optimizations off.
"""

import argparse
import functools
import logging
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import dunnage
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnxruntime.quantization import quantize_dynamic

CHECKS = ("Weights / file", "Difference", "ONNX Runtime's own")
COLUMNS = ("Model", "Tokens", *CHECKS, "Dunnage, ms", "ONNX Runtime, ms", "Ratio")

# The first run of a turn refills the caches.
RUNS_IN_A_TURN = 3


def quantize_minilm(folder: Path) -> list[Path]:
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    paths = [folder / f"minilm-int8-{scales}.onnx" for scales in ("tensor", "channel")]
    logging.disable(logging.WARNING)  # The quantizer recommends optimizing first.
    for path, per_channel in zip(paths, (False, True), strict=True):
        if not path.exists():
            quantize_dynamic(source, path, per_channel=per_channel)
    return paths


def sentence(model: dunnage.Model, length: int) -> dict[str, NDArray[Any]]:
    """Random tokens, for an encoder or for a decoder with an empty cache."""
    inputs: dict[str, NDArray[Any]] = {
        "input_ids": np.random.default_rng(length).integers(1000, 30000, (1, length)),
        "attention_mask": np.ones((1, length), np.int64),
        "token_type_ids": np.zeros((1, length), np.int64),
        "position_ids": np.arange(length)[None],
    }
    for port in model.inputs:
        if port.name not in inputs and port.shape:
            cache = [extent if isinstance(extent, int) else 0 for extent in port.shape[1:]]
            inputs[port.name] = np.zeros((1, *cache), np.float32)
    return {port.name: inputs[port.name] for port in model.inputs}


def least_ms(calls: Sequence[Callable[[], object]], turns: int) -> list[float]:
    least = [float("inf")] * len(calls)
    for _ in range(turns):
        for index, call in enumerate(calls):
            for _ in range(RUNS_IN_A_TURN):
                start = time.process_time()
                call()
                least[index] = min(least[index], 1e3 * (time.process_time() - start))
    return least


def open_session(path: Path, *, optimized: bool) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def measure(path: Path, lengths: list[int], turns: int) -> None:
    model = dunnage.Model(path, dunnage.Device("cpu", threads=1))
    session, plain = open_session(path, optimized=True), open_session(path, optimized=False)
    for length in lengths:
        inputs = sentence(model, length)
        expected = session.run(None, inputs)[0]
        outputs = model.run(inputs)[model.outputs[0].name], plain.run(None, inputs)[0]
        errors = [
            np.linalg.norm(output - expected) / np.linalg.norm(expected) for output in outputs
        ]
        size = model.plan(inputs).weights_bytes / path.stat().st_size
        calls = functools.partial(model.run, inputs), functools.partial(session.run, None, inputs)
        ours, theirs = least_ms(calls, turns)
        cells = [path.stem, str(length), f"{size:.3f}", *(f"{error:.1e}" for error in errors)]
        cells += [f"{figure:.2f}" for figure in (ours, theirs, ours / theirs)]
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="quantized ONNX files")
    parser.add_argument("--lengths", nargs="+", type=int, default=[16, 128, 256])
    parser.add_argument("--turns", type=int, default=30, help="of each runtime, at each length")
    parser.add_argument("--keep", type=Path, help="a folder that keeps MiniLM's files")
    arguments = parser.parse_args()

    print(f"One thread, ONNX Runtime {onnxruntime.__version__}\n")
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    with tempfile.TemporaryDirectory() as temporary:
        for path in arguments.models or quantize_minilm(arguments.keep or Path(temporary)):
            measure(path, arguments.lengths, arguments.turns)


if __name__ == "__main__":
    main()
