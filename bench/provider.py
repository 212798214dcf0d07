"""Times four models through the provider, in dunnage.Model and through the WebGPU provider.

Each takes arrays and gives arrays, and must match the CPU provider; ours may not fall back to that.
The engines take turns, and each time is the median of its runs. './dev test models' makes the
files, and 'pip install onnxruntime-ep-webgpu' adds the peer. What is missing is left out.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dunnage
import dunnage.onnxruntime
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from measuring import difference, find_webgpu, open_on_webgpu
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]
Engine = Callable[[], list[NDArray[Any]]]

TOKENS, PAST, TOLERANCE = 128, 128, 1e-3


def make_feed(session: onnxruntime.InferenceSession, side: int) -> Feed:
    """One picture, one sentence, or one token of a decoder's."""
    random, feed = np.random.default_rng(0), {}
    decodes = any(port.name.startswith("past") for port in session.get_inputs())
    for port in session.get_inputs():
        opened = PAST if decodes else side
        shape = [1, *(n if isinstance(n, int) else opened for n in port.shape[1:])]
        if port.type == "tensor(float)":
            feed[port.name] = random.standard_normal(shape, np.float32)
    tokens, start = (1, PAST) if decodes else (TOKENS, 0)
    integers = {
        "input_ids": random.integers(1000, 20000, (1, tokens)),
        "attention_mask": np.ones((1, start + tokens), np.int64),
        "token_type_ids": np.zeros((1, tokens), np.int64),
        "position_ids": np.arange(start, start + tokens)[None],
    }
    return feed | {p.name: integers[p.name] for p in session.get_inputs() if p.name in integers}


def make_engines(
    path: Path, feed: Feed, device: str, webgpu: list[onnxruntime.OrtEpDevice]
) -> dict[str, Engine]:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    dunnage.onnxruntime.add_provider(options, device)
    ours = onnxruntime.InferenceSession(path, options, enable_fallback=0)
    model = dunnage.Model(path, device)
    engines: dict[str, Engine] = {
        "provider": lambda: ours.run(None, feed),
        "model": lambda: [*model.run(feed).values()],
    }
    if webgpu:
        peer = open_on_webgpu(path, webgpu)
        engines["webgpu"] = lambda: peer.run(None, feed)
    return engines


def measure(engines: dict[str, Engine], runs: int) -> dict[str, float]:
    """In milliseconds, from five turns each. A turn's first run is not timed."""
    times: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(min(5, runs)):
        for name, engine in engines.items():
            engine()
            for _ in range(max(1, runs // 5)):
                start = time.perf_counter()
                engine()
                times[name].append(1e3 * (time.perf_counter() - start))
    return {name: statistics.median(each) for name, each in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="float32 models, in place of the four")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--side", type=int, default=640, help="of a picture whose size is open")
    parser.add_argument("--without-webgpu", action="store_true")
    arguments = parser.parse_args()
    build = Path(__file__).parents[1] / "build"
    models = {str(path): path for path in arguments.models} or {
        "ResNet-50": build / "models/resnet50.onnx",
        "MiniLM": Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")),
        "Detector": build / "varied/detector.onnx",
        "DistilGPT2": build / "decoders/distilgpt2/model.onnx",
    }
    webgpu = [] if arguments.without_webgpu else find_webgpu()
    print(
        f"{dunnage.get_device(arguments.device).info.name}, onnxruntime {onnxruntime.__version__}"
    )
    print("| Model | Difference | Provider, ms | Model, ms | Ratio | WebGPU, ms | Ratio |")
    print("|---|---|---|---|---|---|---|")
    for name, path in models.items():
        if not path.exists():
            print(f"{name} is left out: there is no {path}", file=sys.stderr)
            continue
        reference = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        feed = make_feed(reference, arguments.side)
        expected = reference.run(None, feed)
        del reference  # Its threads spin.
        engines = make_engines(path, feed, arguments.device, webgpu)
        errors = {key: difference(engine(), expected) for key, engine in engines.items()}
        if not errors["provider"] <= TOLERANCE or not errors["model"] <= TOLERANCE:
            sys.exit(f"{name} differs from the CPU provider: {errors}")
        if not errors.get("webgpu", 0) <= TOLERANCE:
            print(f"{name} differs on WebGPU by {errors['webgpu']:.0e}", file=sys.stderr)
        times = measure(engines, arguments.runs)
        cells = [name, f"{errors['provider']:.0e}", f"{times['provider']:.2f}"]
        for other in map(times.get, ("model", "webgpu")):
            cells += [f"{other:.2f}", f"{times['provider'] / other:.2f}"] if other else ["", ""]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
