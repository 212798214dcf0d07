"""Runs voices, vision models and an LSTM beside ONNX Runtime, on one CPU thread.

No input is like one before it: each has another length or size, or for the U-Net another content.
The outputs must be ONNX Runtime's, and the CPU's times are reported.
varied_export.py writes the models.
"""

import functools
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import dunnage
import numpy as np
from measuring import Arrays, Comparison, compare_all, open_on_one_thread
from numpy.random import Generator
from numpy.typing import NDArray

SEAM_TOLERANCE = 5e-2


def phonemes(random: Generator, count: int) -> Arrays:
    ids = np.zeros((1, 2 * count + 1), np.int64)  # Piper puts a blank between phonemes.
    ids[0, 1::2] = random.integers(14, 39, count)
    # Two runtimes draw different random numbers, so both scales of noise are 0.
    scales = np.array([0, 1, 0], np.float32)
    return {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales}


def styled_phonemes(random: Generator, count: int) -> Arrays:
    ids = np.array([[0, *random.integers(43, 69, count), 0]])
    style = random.standard_normal((1, 256), np.float32) / 10
    return {"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)}


def picture(random: Generator, width: int) -> Arrays:
    return {"image": random.standard_normal((1, 3, 224, width), np.float32)}


def latent(random: Generator, step: int) -> Arrays:
    return {
        "latent": random.standard_normal((2, 4, 32, 32), np.float32),
        "time": np.array([step, step]),
        "prompt": random.standard_normal((2, 77, 128), np.float32),
    }


def sentences(random: Generator, longest: int) -> Arrays:
    lengths = random.permutation([longest, *random.integers(1, longest, 3)])
    return {"ids": random.integers(0, 5000, (4, longest)), "lengths": lengths}


class Case(NamedTuple):
    title: str
    prepare: Callable[[Generator, int], Arrays]
    sizes: list[int]
    tolerance: float = 1e-4
    # Kokoro takes the phase of bins that hold only rounding, which no two runtimes share. So its
    # last output is that spectrum, and the waveform must be what this file makes of the same one.
    rest: str | None = None


CASES = {
    "piper": Case("Piper, ljspeech-medium", phonemes, [20, 31, 12, 45, 26], 1e-3),
    "kokoro": Case("Kokoro-82M", styled_phonemes, [8, 17, 12, 25], 1e-3, "kokoro_rest.onnx"),
    "dinov2": Case("DINOv2-small", picture, [224, 280, 168, 252]),
    "detector": Case("Detector", picture, [320, 416, 288, 480, 352, 384, 640, 256, 544, 448, 608]),
    "unet": Case("U-Net", latent, [999, 750, 500, 250, 1]),
    "lstm": Case("Bidirectional LSTM", sentences, [40, 71, 23, 120, 55, 88]),
}


def distance(ours: NDArray[Any], theirs: NDArray[Any]) -> float:
    if ours.shape != theirs.shape or not theirs.size:
        return np.inf
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def check(name: str, case: Case, folder: Path, device: str) -> Comparison:
    path = folder / f"{name}.onnx"
    session = open_on_one_thread(path)
    rest = case.rest and open_on_one_thread(folder / case.rest)
    names = [port.name for port in session.get_outputs()]
    model = dunnage.Model(path, dunnage.Device(device, threads=1))
    random, times, distances, good = np.random.default_rng(0), [], [], True
    for size in case.sizes:
        inputs = case.prepare(random, size)
        start = time.process_time()
        ours = model.run(inputs)
        middle = time.process_time()
        theirs = session.run(None, inputs)
        times.append((middle - start, time.process_time() - middle))
        if rest:
            seam = ours[names[-1]]
            if not (apart := distance(seam, theirs[-1])) <= SEAM_TOLERANCE:
                print(f"{case.title}'s spectrum differs by {apart:.1e}", file=sys.stderr)
                good = False
            theirs = [*rest.run(None, inputs | {names[-1]: seam}), seam]
        distances += [distance(ours[port], y) for port, y in zip(names, theirs, strict=True)]

    difference = np.max(distances)
    good &= bool(difference <= case.tolerance)
    return Comparison(case.title, difference, good, times)


if __name__ == "__main__":
    checks = {name: functools.partial(check, name, case) for name, case in CASES.items()}
    sys.exit(compare_all(__doc__, checks))
