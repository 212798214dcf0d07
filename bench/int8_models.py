"""Checks and times dynamically quantized language models on the CPU, beside ONNX Runtime.

Each float32 model, by default MiniLM, is quantized by ONNX Runtime, per tensor and per channel. The
two runtimes take turns in one process. Each time is the least processor time of a run, which other
work on the machine disturbs least. The results are printed as a Markdown table.

A last bit can move an activation to the next of its 256 levels, and the layers magnify that. So the
table gives each runtime's error against the float32 model, beside the difference between the two.
These are norms, over the norm of the first output.
"""

import argparse
import functools
import itertools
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

MINILM = ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
SCALES = ("tensor", "channel")
ERRORS = ("Dunnage's error", "ONNX Runtime's", "Difference")
COLUMNS = ("Model", "Tokens", "Weights / file", *ERRORS, "Dunnage, ms", "ONNX Runtime, ms", "Ratio")

# The first run of a turn refills the caches.
RUNS_IN_A_TURN = 3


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


def open_session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def distance(actual: NDArray[Any], expected: NDArray[Any]) -> str:
    return f"{np.linalg.norm(actual - expected) / np.linalg.norm(expected):.1e}"


def measure(source: Path, path: Path, lengths: list[int], turns: int) -> None:
    model = dunnage.Model(path, dunnage.Device("cpu", threads=1))
    session, unquantized = open_session(path), open_session(source)
    for length in lengths:
        inputs = sentence(model, length)
        ours = model.run(inputs)[model.outputs[0].name]
        theirs, real = (each.run(None, inputs)[0] for each in (session, unquantized))
        size = model.plan(inputs).weights_bytes / path.stat().st_size
        cells = [path.stem, str(length), f"{size:.3f}"]
        cells += [distance(ours, real), distance(theirs, real), distance(ours, theirs)]

        calls = functools.partial(model.run, inputs), functools.partial(session.run, None, inputs)
        our_ms, their_ms = least_ms(calls, turns)
        cells += [f"{figure:.2f}" for figure in (our_ms, their_ms, our_ms / their_ms)]
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", type=Path, help="float32 ONNX files")
    add("--scales", nargs="+", default=SCALES, choices=SCALES, help="one for each of these")
    add("--lengths", nargs="+", type=int, default=[16, 128, 256], help="in tokens")
    add("--turns", type=int, default=30, help="of each runtime, at each length")
    add("--keep", type=Path, help="a folder that keeps the quantized files for the next run")
    arguments = parser.parse_args()
    sources = {path.stem: path for path in arguments.models}
    sources = sources or {"minilm": Path(hf_hub_download(*MINILM))}
    logging.disable(logging.WARNING)  # The quantizer recommends optimizing first.

    print(f"One thread, ONNX Runtime {onnxruntime.__version__}\n")
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for (name, source), scales in itertools.product(sources.items(), arguments.scales):
            path = folder / f"{name}-int8-{scales}.onnx"
            if not path.exists():
                quantize_dynamic(source, path, per_channel=scales == "channel")
            measure(source, path, arguments.lengths, arguments.turns)


if __name__ == "__main__":
    main()
