"""Measures loading a model from the page cache, beside a pinned upload and safetensors.

Writes seeded weights in the shape of Llama-3-8B, as float16 safetensors and as Q4_K GGUF. Each load
is the first of a fresh process whose device is open, and is timed on the host's clock. A second one
shows the speed without the driver's allocations. The peers need PyTorch and a CUDA device.
"""

import argparse
import functools
import importlib.util
import json
import multiprocessing
import os
import re
import statistics
import struct
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import dunnage
import numpy as np
import numpy.typing as npt

WIDTH, HIDDEN, KEY_WIDTH, VOCABULARY = 4096, 14336, 1024, 128256
NOISE_BYTES = (64 << 20) + 4098  # No multiple of a page, so a misplaced piece cannot match.
GGML_F32, GGML_Q4_K, Q4_K_ELEMENTS, Q4_K_BYTES = 0, 12, 256, 144

Bytes = npt.NDArray[np.uint8]
Shapes = dict[str, tuple[int, ...]]
Result = TypeVar("Result")


def model_shapes(layers: int, vocabulary: int) -> Shapes:
    layer: Shapes = {"attn_norm": (WIDTH,), "ffn_norm": (WIDTH,)}
    layer |= dict.fromkeys(["attn_q", "attn_output"], (WIDTH, WIDTH))
    layer |= dict.fromkeys(["attn_k", "attn_v"], (KEY_WIDTH, WIDTH))
    layer |= {"ffn_gate": (HIDDEN, WIDTH), "ffn_up": (HIDDEN, WIDTH), "ffn_down": (WIDTH, HIDDEN)}
    shapes: Shapes = dict.fromkeys(["token_embd.weight", "output.weight"], (vocabulary, WIDTH))
    return shapes | {f"blk.{i}.{k}.weight": v for i in range(layers) for k, v in layer.items()}


def make_noise() -> Bytes:
    """With one bit of each byte clear, every float in it is finite."""
    return np.frombuffer(np.random.default_rng(0).bytes(NOISE_BYTES), np.uint8) & np.uint8(0xBF)


def content(noise: Bytes, index: int, size: int) -> Iterator[Bytes]:
    """A tensor's bytes, in pieces: the noise round and round, from a place of its own."""
    start = index * 1_000_003 % len(noise)
    while size:
        piece = noise[start : start + size]
        yield piece
        start, size = 0, size - len(piece)


def write(path: Path, header: bytes, sizes: list[int]) -> Path:
    noise = make_noise()
    with path.open("wb") as file:
        file.write(header)
        for index, size in enumerate(sizes):
            file.writelines(piece.data for piece in content(noise, index, size))
    return path


def write_safetensors(path: Path, shapes: Shapes) -> Path:
    entries, sizes = {}, [2 * int(np.prod(shape)) for shape in shapes.values()]
    for (name, shape), size, end in zip(shapes.items(), sizes, np.cumsum(sizes), strict=True):
        entries[name] = {
            "dtype": "F16",
            "shape": shape,
            "data_offsets": [int(end) - size, int(end)],
        }
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return write(path, struct.pack("<Q", len(text)) + text, sizes)


def write_gguf(path: Path, shapes: Shapes) -> Path:
    header = struct.pack("<4sIQQ", b"GGUF", 3, len(shapes), 0)
    sizes: list[int] = []
    for name, shape in shapes.items():
        count, packed = int(np.prod(shape)), len(shape) == 2
        header += struct.pack("<Q", len(name)) + name.encode()
        header += struct.pack(f"<I{len(shape)}Q", len(shape), *reversed(shape))
        header += struct.pack("<IQ", GGML_Q4_K if packed else GGML_F32, sum(sizes))
        sizes.append(count // Q4_K_ELEMENTS * Q4_K_BYTES if packed else 4 * count)
    return write(path, header + bytes(-len(header) % 32), sizes)


def anonymous_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return sum(int(size) << 10 for size in re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status))


class Trial(NamedTuple):
    seconds: float
    host_bytes: int  # The most that anonymous memory grew.


def measure(load: Callable[[], Result]) -> tuple[Trial, Result]:
    samples, finished = [anonymous_bytes()], threading.Event()

    def sample() -> None:
        while not finished.wait(0.01):
            samples.append(anonymous_bytes())

    threading.Thread(target=sample, daemon=True).start()
    start = time.perf_counter()
    loaded = load()
    seconds = time.perf_counter() - start
    finished.set()
    return Trial(seconds, max(*samples, anonymous_bytes()) - samples[0]), loaded


def check(weights: dunnage.Weights) -> None:
    noise = make_noise()
    for index, (name, info) in enumerate(weights.info.items()):
        found = np.frombuffer(weights[name].tobytes(), np.uint8)
        for piece in content(noise, index, info.nbytes):
            if not np.array_equal(found[: len(piece)], piece):
                raise AssertionError(f"{name} did not arrive as it was written")
            found = found[len(piece) :]


def try_dunnage(path: Path, name: str, threads: int, checked: bool) -> tuple[Trial, Trial]:
    """A first load, and then one into the memory that it leaves in the device's pool."""
    device = dunnage.Device(name, threads=threads)
    load = functools.partial(dunnage.load, path, device=device, progress=False)
    first, weights = measure(load)
    if checked:
        check(weights)
    del weights
    return first, measure(load)[0]


def try_safetensors(path: Path) -> Trial:
    import torch
    from safetensors.torch import load_file

    def load() -> dict[str, Any]:
        tensors = load_file(path, device="cuda")
        torch.cuda.synchronize()
        return tensors

    torch.zeros(1, device="cuda")
    return measure(load)[0]


def pinned_upload() -> float | None:
    """In bytes a second; None with no CUDA device."""
    import torch

    if not torch.cuda.is_available():
        return None
    source = torch.randint(0, 256, (1 << 30,), dtype=torch.uint8).pin_memory()
    target, times = source.cuda(), []
    for _ in range(15):
        start = time.perf_counter()
        target.copy_(source, non_blocking=True)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return len(source) / statistics.median(times)


def in_fresh_process(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def report(title: str, path: Path, trials: list[Trial], ceiling: float | None) -> None:
    size = path.stat().st_size
    speeds = [size / trial.seconds for trial in trials]
    speed, host = statistics.median(speeds), max(trial.host_bytes for trial in trials)
    cells = [title, f"{size / 1e9:.2f}", f"{speed / 1e9:.1f}"]
    cells += [f"{min(speeds) / 1e9:.1f} to {max(speeds) / 1e9:.1f}"]
    cells += [f"{speed / ceiling:.2f}" if ceiling else "", f"{host / 1e6:.0f}"]
    print("|", " | ".join(cells), "|", flush=True)


def run(arguments: argparse.Namespace, folder: Path) -> None:
    shapes = model_shapes(arguments.layers, arguments.vocabulary)
    files = {
        "float16": write_safetensors(folder / "model.safetensors", shapes),
        "Q4_K": write_gguf(folder / "model.gguf", shapes),
    }
    os.sync()  # Writing back would compete with the loads.
    ceiling = in_fresh_process(pinned_upload) if importlib.util.find_spec("torch") else None
    print(f"{dunnage.Device(arguments.device).info.name}; pinned upload", end=" ")
    print(f"{ceiling / 1e9:.1f} GB/s\n" if ceiling else "not measured\n")
    print("| Load | GB | GB/s | Range | Of pinned | Host MB |\n|---|---|---|---|---|---|")
    for kind, path in files.items():
        for threads in arguments.threads:
            trials = [
                in_fresh_process(try_dunnage, path, arguments.device, threads, turn == 0)
                for turn in range(arguments.repeat)
            ]
            title = f"Dunnage, {kind}" + f", {threads} threads" * (threads > 0)
            report(title, path, [first for first, _ in trials], ceiling)
            report(f"{title}, into pooled memory", path, [again for _, again in trials], ceiling)
    if ceiling and importlib.util.find_spec("safetensors"):
        theirs = [in_fresh_process(try_safetensors, files["float16"]) for _ in range(2)]
        report("safetensors, float16", files["float16"], theirs, ceiling)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--folder", type=Path, help="for the files; default: the temporary one")
    parser.add_argument("--keep", action="store_true", help="leave the files in --folder")
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--vocabulary", type=int, default=VOCABULARY)
    parser.add_argument("--threads", type=int, nargs="+", default=[0], help="0: one for each core")
    parser.add_argument("--repeat", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.keep and not arguments.folder:
        parser.error("--keep needs --folder")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        run(arguments, arguments.folder if arguments.keep else Path(scratch))


if __name__ == "__main__":
    main()
