"""Checks seeded stand-ins for the models of `./dev test models` against ONNX Runtime.

They need no network, so they can be run wherever there is a GPU. stand_in_export.py writes them.
"""

import functools
import sys
from collections.abc import Callable
from pathlib import Path

import measuring
import merged_decoders
import numpy as np
import varied_models
from measuring import Arrays, Comparison
from numpy.random import Generator

NO_TOKEN = -1


def spectrum(random: Generator, _: int) -> Arrays:
    return {"input_features": random.standard_normal((1, 80, 600), np.float32)}


def sentence(random: Generator, count: int) -> Arrays:
    """Its last two tokens are padding."""
    mask = (np.arange(count) < count - 2).astype(np.int64)
    return {"input_ids": random.integers(0, 1000, (1, count)), "attention_mask": mask[None]}


def two_sentences(random: Generator, count: int) -> Arrays:
    kinds = (np.arange(count) >= count // 2).astype(np.int64)
    return sentence(random, count) | {"token_type_ids": kinds[None]}


def decode(
    name: str, title: str, prepare: Callable[[Generator, int], Arrays], folder: Path, device: str
) -> Comparison:
    random = np.random.default_rng(0)
    inputs = [prepare(random, count) for count in (12, 31, 7)]
    return merged_decoders.compare(title, folder / name, device, inputs, [1, 2, 3], NO_TOKEN)[0]


TITLES = {"piper": "VITS", "kokoro": "Kokoro", "dinov2": "DINOv2"}
SINGLE = {
    name: case._replace(title=TITLES.get(name, case.title), rest=None)
    for name, case in varied_models.CASES.items()
} | {"minilm_optimized": varied_models.Case("MiniLM, optimized", two_sentences, [16, 67, 5, 128])}

CHECKS: dict[str, measuring.Check] = {
    "whisper": functools.partial(decode, "whisper", "Whisper", spectrum),
    "t5": functools.partial(decode, "t5", "T5", sentence),
    **{name: functools.partial(varied_models.check, name, case) for name, case in SINGLE.items()},
}

if __name__ == "__main__":
    sys.exit(measuring.compare_all(__doc__, CHECKS))
