"""Times models under budgets, from host to host, against the same models with none.

Each row also gives the plan's peak and time beside the measured ones, and how long planning took.
Times are predicted from the speeds that `dunnage doctor` measures first. The seeded models take
17 GB of disk, nearly all for the language model.
"""

import argparse
import json
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import budget_models
import decode
import numpy as np

MEGABYTE = 10**6
LANGUAGE_MODEL = "llama"
LANGUAGE_BUDGET = 4000 * MEGABYTE
PROMPT_TOKENS = 4096
DECODED_TOKENS = 17

Report = dict[str, Any]


class Row(NamedTuple):
    model: str
    shape: tuple[int, int, int]  # Batch, height and width.
    limit: str  # "memory" or "arena".
    budget: Callable[[int], int]  # From the arena with no budget.
    baseline: tuple[int, int, int] | None = None  # Another shape to compare with, for each pixel.


def megabytes(count: float) -> Callable[[int], int]:
    return lambda _: round(count * MEGABYTE)


ROWS = [
    Row("upscaler", (1, 1080, 1920), "memory", megabytes(64)),
    Row("upscaler", (1, 4320, 7680), "memory", megabytes(64), baseline=(1, 1080, 1920)),
    Row("unet", (1, 2048, 2048), "arena", lambda arena: arena // 8),
    Row("vae_decoder", (1, 128, 128), "arena", lambda arena: arena // 4),
    Row("resnet50", (1, 224, 224), "arena", megabytes(4)),
    Row("resnet50", (1, 224, 224), "arena", megabytes(3)),
    Row("resnet50", (32, 224, 224), "arena", megabytes(64)),
]
CHANNELS = {"vae_decoder": 4}


class Bench(NamedTuple):
    arguments: argparse.Namespace
    folder: Path

    @property
    def speeds(self) -> Path:
        return self.folder / "speeds.json"

    def dunnage(self, *words: object) -> Report:
        command = [self.arguments.dunnage, *words, "--device", self.arguments.device, "--json"]
        if self.arguments.profile:
            command += ["--profile", self.arguments.profile]
        report: Report = json.loads(decode.output_of(*command).stdout)
        return report

    def model(self, name: str) -> Path:
        path = self.folder / f"{name}.onnx"
        return path if path.exists() else budget_models.write(name, self.folder)

    def shrunk(self, shape: tuple[int, int, int]) -> tuple[int, int, int]:
        """The U-Net takes multiples of 16."""
        batch, height, width = shape
        if self.arguments.shrink > 1:
            height, width = (16 * max(x // self.arguments.shrink // 16, 1) for x in (height, width))
        return batch, height, width

    def plan(self, name: str, shape: tuple[int, int, int], *flags: object) -> Report:
        dims = [f"--dim={n}={x}" for n, x in zip(("batch", "height", "width"), shape, strict=True)]
        return self.dunnage("plan", self.model(name), *dims, *flags)

    def run(self, name: str, shape: tuple[int, int, int], *flags: object) -> Report:
        path, dtype = self.folder / "input.npy", np.float32 if name == "resnet50" else np.float16
        extents = (shape[0], CHANNELS.get(name, 3), *shape[1:])
        np.save(path, np.random.default_rng(0).random(extents, np.float32).astype(dtype))
        repeat = 1 + self.arguments.repeat
        return self.dunnage("run", self.model(name), path, "--repeat", repeat, *flags)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*columns: str) -> None:
    print()
    print_row(*columns)
    print("|" + "---|" * len(columns))


def measure_row(bench: Bench, row: Row) -> None:
    shape, baseline = bench.shrunk(row.shape), bench.shrunk(row.baseline or row.shape)
    whole = bench.run(row.model, baseline)
    budget = row.budget(whole["arena_bytes"])
    if shape != row.shape:  # The same share of the way from the least to the whole.
        least = "least_budget_bytes" if row.limit == "memory" else "least_arena_bytes"
        large = bench.plan(row.model, row.baseline or row.shape)["arena_bytes"]
        budget = bench.plan(row.model, shape)[least]
        budget += max(whole["arena_bytes"] - budget, 0) * row.budget(large) // large

    flags = (f"--{row.limit}-budget", budget, "--speeds", bench.speeds)
    start = time.perf_counter()
    plan = bench.plan(row.model, shape, *flags)
    planning = time.perf_counter() - start
    fitted = bench.run(row.model, shape, *flags, "--strict-memory")
    whole_ms = whole["total_ms"] * np.prod(shape) / np.prod(baseline)
    print_row(
        row.model,
        " x ".join(map(str, shape)),
        f"{row.limit} {budget / MEGABYTE:.1f}",
        f"{plan['peak_bytes']:,}",
        f"{fitted['peak_device_bytes']:,}",
        f"{whole_ms:.2f}",
        f"{fitted['total_ms']:.2f}",
        f"{fitted['total_ms'] / whole_ms:.2f}",
        f"{1e3 * plan['predicted_seconds']:.2f}",
        f"{planning:.2f}",
    )


class Turn(NamedTuple):
    """Of the example: the medians of its seconds, and what its two programs stream."""

    token_seconds: float
    prompt_seconds: float
    step_bytes: int
    prompt_bytes: int


def run_example(bench: Bench, model: Path, tokens: int, *flags: object) -> Turn:
    arguments = bench.arguments
    ids = np.random.default_rng(0).integers(0, decode.SHAPES[arguments.shape].vocabulary, tokens)
    command = [arguments.llama, model, "--device", arguments.device, "--count", DECODED_TOKENS]
    command += ["--prompt", ",".join(map(str, ids)), "--repeat", arguments.repeat, *flags]
    report = decode.output_of(*command).stderr
    step, prompt = (
        statistics.median(map(float, re.findall(rf"{name}: ([\d.]+)", report)))
        for name in ("decode", "prefill")
    )
    streamed = [int(size) for size in re.findall(r"streams (\d+)", report)] or [0, 0]
    return Turn(1 / step, tokens / prompt, streamed[-1], streamed[-2])


def measure_language_model(bench: Bench, bus_speed: float) -> None:
    model = decode.model_in(bench.folder, decode.Case(bench.arguments.shape, "F16"))
    tokens = PROMPT_TOKENS // bench.arguments.shrink
    budget = LANGUAGE_BUDGET if bench.arguments.shape == "8B" else model.stat().st_size // 2
    whole = run_example(bench, model, tokens)
    fitted = run_example(bench, model, tokens, "--memory-budget", budget)
    print_header(
        f"{bench.arguments.shape} float16 in {budget / MEGABYTE:.1f} MB",
        *("Streamed, MB", "Transfer, ms", "No budget, ms", "Budget, ms", "Over the longer"),
    )
    for name, size, *seconds in (
        ("A decoded token", fitted.step_bytes, whole.token_seconds, fitted.token_seconds),
        (
            f"{tokens} prompt tokens",
            fitted.prompt_bytes,
            whole.prompt_seconds,
            fitted.prompt_seconds,
        ),
    ):
        times = [size / bus_speed, *seconds]
        cells = (f"{1e3 * x:.2f}" for x in times)
        print_row(name, f"{size / MEGABYTE:.1f}", *cells, f"{times[2] / max(times[:2]):.2f}")


def measure(bench: Bench) -> None:
    doctor = bench.dunnage("doctor")
    bench.speeds.write_text(json.dumps(doctor))
    print(", ".join(f"{name} {speed:.3g}" for name, speed in doctor["speeds"].items()))
    rows = [row for row in ROWS if row.model in bench.arguments.models]
    if rows:
        sizes = ("Budget, MB", "Predicted peak", "Measured peak")
        times = ("No budget, ms", "Budget, ms", "Ratio", "Predicted, ms", "Planning, s")
        print_header("Model", "Input", *sizes, *times)
    for row in rows:
        measure_row(bench, row)
    if LANGUAGE_MODEL in bench.arguments.models:
        speeds = doctor["speeds"]  # The CPU has no bus.
        measure_language_model(bench, speeds.get("bus_bytes_per_second") or float("inf"))


def main() -> None:
    build, names = Path(__file__).parents[1] / "build", [*budget_models.MODELS, LANGUAGE_MODEL]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=names, default=names)
    add("--dunnage", default=build / "dunnage")
    add("--llama", default=build / "examples/llama")
    add("--device", default="vulkan")
    add("--profile", help="a GPU for Vulkan to behave as; not for the language model")
    add("--shape", choices=decode.SHAPES, default="8B", help="others get half of their size")
    add("--shrink", type=int, default=1, help="divides heights, widths and the prompt, for a trial")
    add("--repeat", type=int, default=7)
    add("--folder", type=Path, help="where the models are kept; default: nowhere")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        measure(Bench(arguments, folder))


if __name__ == "__main__":
    main()
