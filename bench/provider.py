"""Times four models through the provider, in dunnage.Model and through the WebGPU provider.

Each takes arrays and gives arrays, and must match the CPU provider; ours may not fall back to that.
The engines take turns, and each time is the median of its runs. A decoder is timed at one length,
and as it generates. './dev test models' makes the files, and stand_in_export.py seeded ones of the
same shapes. 'pip install onnxruntime-ep-webgpu' adds the peer. What is missing is left out.
"""

import argparse
import functools
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import dunnage
import dunnage.onnxruntime
import measuring
import numpy as np
import onnxruntime
import tables
from huggingface_hub import try_to_load_from_cache
from measuring import Arrays
from numpy.typing import NDArray

Outputs = list[NDArray[Any]]
Engine = Callable[[Arrays], Outputs]

TOKENS, PAST, TOLERANCE = 128, 128, 1e-3
GENERATED = 64  # More than a runner keeps programs for, so that each length is a new one.


class Case(NamedTuple):
    title: str
    path: Path
    side: int = 640  # Of a picture whose size is open.


def find_cases(seeded: Path) -> Iterator[Case]:
    build = measuring.PROGRAM.parent
    minilm = try_to_load_from_cache("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    trained = {
        "resnet50": Case("ResNet-50", build / "models/resnet50.onnx", 224),
        "minilm": Case("MiniLM", Path(minilm if isinstance(minilm, str) else "")),
        "detector": Case("Detector", build / "varied/detector.onnx"),
        "distilgpt2": Case("DistilGPT2", build / "decoders/distilgpt2/model.onnx"),
    }
    for name, case in trained.items():
        stand_in = seeded / f"{name}.onnx"
        if case.path.is_file():
            yield case
        elif stand_in.is_file():
            yield case._replace(title=f"{case.title}, seeded", path=stand_in)
        else:
            print(f"{case.title} is left out: there is no {stand_in}", file=sys.stderr)


def pasts_of(feed: Arrays) -> list[str]:
    return [name for name in feed if name.startswith("past")]


def make_integers(start: int, count: int) -> Arrays:
    positions = np.arange(start, start + count)[None]
    return {
        "input_ids": 1000 + positions * 7919 % 19000,
        "attention_mask": np.ones((1, start + count), np.int64),
        "token_type_ids": np.zeros_like(positions),
        "position_ids": positions,
    }


def make_feed(session: onnxruntime.InferenceSession, side: int) -> Arrays:
    """One picture, one sentence, or one token of a decoder's."""
    random, feed = np.random.default_rng(0), {}
    decodes = any(port.name.startswith("past") for port in session.get_inputs())
    for port in session.get_inputs():
        opened = PAST if decodes else side
        shape = [1, *(n if isinstance(n, int) else opened for n in port.shape[1:])]
        if port.type == "tensor(float)":
            feed[port.name] = random.standard_normal(shape, np.float32)
    integers = make_integers(PAST, 1) if decodes else make_integers(0, TOKENS)
    return feed | {p.name: integers[p.name] for p in session.get_inputs() if p.name in integers}


def repeat(engine: Engine, feed: Arrays) -> Iterator[Outputs]:
    while True:
        yield engine(feed)


def generate(engine: Engine, feed: Arrays) -> Iterator[Outputs]:
    """Each run's presents, which follow its logits, are the next one's pasts."""
    while True:
        step = dict(feed)
        for length in range(PAST + 1, PAST + 1 + GENERATED):
            yield (outputs := engine(step))
            step.update(zip(pasts_of(feed), outputs[1:], strict=True))
            step.update(pair for pair in make_integers(length, 1).items() if pair[0] in feed)


def make_engines(
    path: Path, device: str, webgpu: list[onnxruntime.OrtEpDevice]
) -> dict[str, Engine]:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    dunnage.onnxruntime.add_provider(options, device)
    ours = onnxruntime.InferenceSession(path, options, enable_fallback=0)
    model = dunnage.Model(path, device)
    engines: dict[str, Engine] = {
        "provider": functools.partial(ours.run, None),
        "model": lambda feed: [*model.run(feed).values()],
    }
    if webgpu:
        engines["webgpu"] = functools.partial(measuring.open_on_webgpu(path, webgpu).run, None)
    return engines


def measure(streams: dict[str, Iterator[Outputs]], runs: int) -> dict[str, float]:
    """In milliseconds, from five turns each. A turn's first run is not timed."""
    times: dict[str, list[float]] = {name: [] for name in streams}
    for _ in range(min(5, runs)):
        for name, stream in streams.items():
            next(stream)
            for _ in range(max(1, runs // 5)):
                start = time.perf_counter()
                next(stream)
                times[name].append(1e3 * (time.perf_counter() - start))
    return {name: statistics.median(each) for name, each in times.items()}


def print_times(
    title: str, streams: dict[str, Iterator[Outputs]], expected: list[Outputs], runs: int
) -> None:
    """The first outputs of each stream must be the expected ones."""
    errors = {
        name: np.max([measuring.difference(next(stream), outputs) for outputs in expected])
        for name, stream in streams.items()
    }
    if not errors["provider"] <= TOLERANCE or not errors["model"] <= TOLERANCE:
        sys.exit(f"{title} differs from the CPU provider: {errors}")
    if not errors.get("webgpu", 0) <= TOLERANCE:
        print(f"{title} differs on WebGPU by {errors['webgpu']:.0e}", file=sys.stderr)
    times = measure(streams, runs)
    cells = [title, f"{errors['provider']:.0e}", f"{times['provider']:.2f}"]
    for other in map(times.get, ("model", "webgpu")):
        cells += [f"{other:.2f}", f"{times['provider'] / other:.2f}"] if other else ["", ""]
    tables.print_row(cells)


def compare(case: Case, device: str, webgpu: list[onnxruntime.OrtEpDevice], runs: int) -> None:
    reference = measuring.open_on_one_thread(case.path)  # More would spin beside the timed runs.
    feed, engines = make_feed(reference, case.side), make_engines(case.path, device, webgpu)
    rows = {case.title: repeat}
    if pasts_of(feed):
        rows[f"{case.title}, generating"] = generate
    for title, drive in rows.items():
        stream = drive(functools.partial(reference.run, None), feed)
        streams = {name: drive(engine, feed) for name, engine in engines.items()}
        print_times(title, streams, [next(stream), next(stream)], runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", type=Path, help="float32 models, in place of the four")
    add("--folder", type=Path, default=measuring.PROGRAM.with_name("seeded"), help="of stand-ins")
    add("--device", default="auto")
    add("--runs", type=int, default=200)
    add("--side", type=int, default=640, help="of a named model's picture, if its size is open")
    add("--without-webgpu", action="store_true")
    arguments = parser.parse_args()
    named = [Case(str(path), path, arguments.side) for path in arguments.models]
    cases = named or [*find_cases(arguments.folder)]
    webgpu = [] if arguments.without_webgpu else measuring.find_webgpu()
    device = dunnage.get_device(arguments.device)
    title = f"{device.info.name}, onnxruntime {onnxruntime.__version__}"
    times = "Provider, ms", "Model, ms", "Ratio", "WebGPU, ms", "Ratio"
    tables.print_header(title, "Model", "Difference", *times)
    for case in cases:
        compare(case, arguments.device, webgpu, arguments.runs)


if __name__ == "__main__":
    main()
