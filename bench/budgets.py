"""Times models under budgets, from host to host, against the same models with none.

Each row also gives the plan's peak and time beside the measured ones, and how long planning took.
Times are predicted from the speeds that `dunnage doctor` measures first. The seeded models take
17 GB of disk, nearly all for the language model.

With --prepare it only writes those and compiles most pipelines, side by side, and reports nothing.
"""

import argparse
import json
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import budget_models
import decode
import numpy as np
import tables

MEGABYTE = 10**6
LANGUAGE_MODEL = "llama"
LANGUAGE_BUDGET = 4000 * MEGABYTE
PROMPT_TOKENS = 4096
DECODED_TOKENS = 9
SPEEDS = (  # In the order of the example's option.
    *("float32_flops", "float16_flops", "memory_bytes_per_second", "bus_bytes_per_second"),
    *("kernel_seconds", "copy_bytes_per_second", "wait_seconds"),
)

Report = dict[str, Any]
Shape = tuple[int, int, int]  # Batch, height and width.


class Row(NamedTuple):
    model: str
    shape: Shape
    limit: str  # "memory" or "arena".
    budget: Callable[[int], int]  # From the arena with no budget.
    baseline: Shape | None = None  # Another shape to compare with, for each pixel.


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
    wholes: dict[tuple[str, Shape], Report]  # The runs with no budget, which rows share.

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

    def shrunk(self, shape: Shape) -> Shape:
        """The U-Net takes multiples of 16."""
        batch, height, width = shape
        if self.arguments.shrink > 1:
            height, width = (16 * max(x // self.arguments.shrink // 16, 1) for x in (height, width))
        return batch, height, width

    def plan(self, name: str, shape: Shape, *flags: object) -> Report:
        dims = [f"--dim={n}={x}" for n, x in zip(("batch", "height", "width"), shape, strict=True)]
        return self.dunnage("plan", self.model(name), *dims, *flags)

    def input(self, name: str, shape: Shape) -> Path:
        path = self.folder / f"{name}-{'x'.join(map(str, shape))}.npy"
        if not path.exists():
            dtype = np.float32 if name == "resnet50" else np.float16
            extents = (shape[0], CHANNELS.get(name, 3), *shape[1:])
            np.save(path, np.random.default_rng(0).random(extents, np.float32).astype(dtype))
        return path

    def run(self, name: str, shape: Shape, *flags: object) -> Report:
        repeat = 1 + self.arguments.repeat
        files = self.model(name), self.input(name, shape)
        return self.dunnage("run", *files, "--repeat", repeat, *flags)

    def whole(self, row: Row) -> Report:
        key = row.model, self.shrunk(row.baseline or row.shape)
        if key not in self.wholes:
            self.wholes[key] = self.run(*key)
        return self.wholes[key]

    def budget(self, row: Row) -> int:
        shape, arena = self.shrunk(row.shape), self.whole(row)["arena_bytes"]
        if shape == row.shape:
            return row.budget(arena)
        # The same share of the way from the least to the whole.
        key = "least_budget_bytes" if row.limit == "memory" else "least_arena_bytes"
        least: int = self.plan(row.model, shape)[key]
        large = self.plan(row.model, row.baseline or row.shape)["arena_bytes"]
        return least + int(max(arena - least, 0) * row.budget(large) // large)


def measure_row(bench: Bench, row: Row) -> None:
    shape, baseline = bench.shrunk(row.shape), bench.shrunk(row.baseline or row.shape)
    whole, budget = bench.whole(row), bench.budget(row)
    flags = (f"--{row.limit}-budget", budget, "--speeds", bench.speeds)
    start = time.perf_counter()
    plan = bench.plan(row.model, shape, *flags)
    planning = time.perf_counter() - start
    fitted = bench.run(row.model, shape, *flags, "--strict-memory")
    whole_ms = whole["total_ms"] * np.prod(shape) / np.prod(baseline)
    cells = (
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
    tables.print_row(cells)


class Program(NamedTuple):
    """What the example says of one of its programs under a budget."""

    planning_seconds: float
    planned_bytes: float
    taken_bytes: float
    streamed_bytes: float
    crossing_bytes: float
    predicted_seconds: float


def run_example(bench: Bench, model: Path, *flags: object) -> tuple[list[float], list[Program]]:
    """The seconds of the prompt and of a decoded token, and their programs."""
    arguments = bench.arguments
    tokens = PROMPT_TOKENS // arguments.shrink
    ids = np.random.default_rng(0).integers(0, decode.SHAPES["tiny"].vocabulary, tokens)
    command = [arguments.llama, model, "--device", arguments.device, "--count", DECODED_TOKENS]
    report = decode.output_of(*command, "--prompt", ",".join(map(str, ids)), *flags).stderr
    step, prompt = map(float, re.findall(r"([\d.]+) tokens/s", report))
    plans = re.findall(r"planned .*\n.*", report)
    programs = [Program(*map(float, re.findall(r"\d[\d.]*", plan))) for plan in plans]
    return [tokens / prompt, 1 / step], programs


def language_model(bench: Bench) -> tuple[Path, int]:
    """Its file and its budget."""
    model = decode.model_in(bench.folder, decode.Case(bench.arguments.shape, "F16"))
    return model, LANGUAGE_BUDGET if bench.arguments.shape == "8B" else model.stat().st_size // 2


def measure_language_model(bench: Bench, speeds: dict[str, float]) -> None:
    """Times are those of first runs, since each turn under a budget would pin the weights again."""
    model, budget = language_model(bench)
    flags = "--memory-budget", budget, "--speeds", ",".join(str(speeds.get(x, 0)) for x in SPEEDS)
    wholes, _ = run_example(bench, model)
    seconds, programs = run_example(bench, model, *flags)
    tables.print_header(
        f"{bench.arguments.shape} float16 in {budget / MEGABYTE:.1f} MB",
        *("Run", "Predicted peak", "Measured peak", "Crossing, MB", "Transfer, ms"),
        *("No budget, ms", "Budget, ms", "Over the longer", "Predicted, ms", "Planning, s"),
    )
    names = f"{PROMPT_TOKENS // bench.arguments.shrink} prompt tokens", "A decoded token"
    for name, whole, fitted, program in zip(names, wholes, seconds, programs, strict=True):
        # The CPU has no bus.
        transfer = program.crossing_bytes / (speeds.get("bus_bytes_per_second") or float("inf"))
        cells = (
            name,
            f"{program.planned_bytes:,.0f}",
            f"{program.taken_bytes:,.0f}",
            f"{program.crossing_bytes / MEGABYTE:.1f}",
            *(f"{1e3 * x:.2f}" for x in (transfer, whole, fitted)),
            f"{fitted / max(transfer, whole):.2f}",
            f"{1e3 * program.predicted_seconds:.2f}",
            f"{program.planning_seconds:.2f}",
        )
        tables.print_row(cells)


def prepare(bench: Bench, name: str) -> None:
    if name == LANGUAGE_MODEL:
        language_model(bench)
    for row in ROWS:
        if row.model == name:
            bench.run(name, bench.shrunk(row.shape), f"--{row.limit}-budget", bench.budget(row))


def measure(bench: Bench) -> None:
    doctor = bench.dunnage("doctor")
    bench.speeds.write_text(json.dumps(doctor))
    print(", ".join(f"{name} {speed:.3g}" for name, speed in doctor["speeds"].items()))
    rows = [row for row in ROWS if row.model in bench.arguments.models]
    if rows:
        sizes = ("Budget, MB", "Predicted peak", "Measured peak")
        times = ("No budget, ms", "Budget, ms", "Ratio", "Predicted, ms", "Planning, s")
        tables.print_header("Under budgets", "Model", "Input", *sizes, *times)
    for row in rows:
        measure_row(bench, row)
    if LANGUAGE_MODEL in bench.arguments.models:
        measure_language_model(bench, doctor["speeds"])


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
    add("--prepare", action="store_true", help="for a later run with the same folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        bench = Bench(arguments, folder, {})
        if arguments.prepare:
            arguments.repeat = 0
            with ThreadPoolExecutor(len(names)) as pool:
                jobs = [pool.submit(prepare, bench, name) for name in arguments.models]
                bench.dunnage("doctor")
                for job in jobs:
                    job.result()
        else:
            measure(bench)


if __name__ == "__main__":
    main()
