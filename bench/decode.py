"""Measures examples/llama.c's tokens a second, beside llama.cpp's llama-bench if it is given.

Writes seeded GGUF files in the shapes of SmolLM2-135M, Llama-3.2-1B and Llama-3-8B, 25 GB in all.
Each figure is the median of several turns, of 128 new tokens or a prompt of 512, timed on the
host's clock. llama-bench feeds random tokens and chooses none; the example also finds each token,
and reads it back.
"""

import argparse
import functools
import itertools
import json
import re
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
import numpy.typing as npt

TOKENS, PROMPT = 128, 512


class Shape(NamedTuple):
    width: int
    layers: int
    heads: int
    key_heads: int
    hidden: int
    vocabulary: int
    tied: bool = True


SHAPES = {
    "tiny": Shape(256, 2, 4, 2, 512, 1000),
    "135M": Shape(576, 30, 9, 3, 1536, 49152),
    "1B": Shape(2048, 16, 32, 8, 8192, 128256),
    "8B": Shape(4096, 32, 32, 8, 14336, 128256, tied=False),
}


class Case(NamedTuple):
    """Written SHAPE:TYPE[:DEPTH[:SEQUENCES]], where the depth counts the tokens already in the
    cache, or SHAPE:TYPE:prefill."""

    shape: str
    kind: str
    depth: int = 0
    sequences: int = 1
    prefill: bool = False

    @classmethod
    def parse(cls, text: str) -> "Case":
        shape, kind, *numbers = text.split(":")
        if shape not in SHAPES or kind not in ("F16", "Q4_0") or len(numbers) > 2:
            raise ValueError(text)
        if numbers == ["prefill"]:
            return cls(shape, kind, prefill=True)
        depth, sequences = (*map(int, numbers), *(0, 1)[len(numbers) :])
        return cls(shape, kind, depth, sequences)


CASES = ["135M:F16", "135M:F16:prefill", "1B:F16", "1B:F16:0:16", "1B:F16:prefill"]
CASES += ["1B:Q4_0", "1B:Q4_0:4096", "1B:Q4_0:prefill"]
CASES += ["8B:Q4_0", "8B:Q4_0:4096", "8B:Q4_0:prefill", "8B:F16", "8B:F16:prefill"]


@functools.cache
def matrix(kind: str, rows: int, columns: int) -> npt.NDArray[Any]:
    """A few hundred random rows, repeated, so that 16 GB are quick to make."""
    sample = np.random.default_rng(rows).standard_normal((251, columns), np.float32) / columns**0.5
    stored = gguf.quantize(sample, gguf.GGMLQuantizationType[kind])
    return stored[np.arange(rows) % len(stored)]


def write_model(path: Path, shape: Shape, kind: str) -> None:
    width, size = shape.width, shape.width // shape.heads
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(8192)
    writer.add_embedding_length(width)
    writer.add_block_count(shape.layers)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_dimension_count(size)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_tokenizer_model("none")

    layer = dict.fromkeys(["attn_q", "attn_output"], (width, width))
    layer |= dict.fromkeys(["attn_k", "attn_v"], (shape.key_heads * size, width))
    layer |= dict.fromkeys(["ffn_gate", "ffn_up"], (shape.hidden, width))
    layer |= {"ffn_down": (width, shape.hidden)}
    tables = ["token_embd"] if shape.tied else ["token_embd", "output"]
    matrices = dict.fromkeys(tables, (shape.vocabulary, width))
    norms = ["output_norm"]
    for i in range(shape.layers):
        matrices |= {f"blk.{i}.{name}": extents for name, extents in layer.items()}
        norms += [f"blk.{i}.attn_norm", f"blk.{i}.ffn_norm"]
    for name, extents in matrices.items():
        stored = gguf.GGMLQuantizationType[kind]
        writer.add_tensor(f"{name}.weight", matrix(kind, *extents), raw_dtype=stored)
    for name in norms:
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def model_in(folder: Path, case: Case) -> Path:
    path = folder / f"{case.shape}-{case.kind}.gguf"
    if not path.exists():
        write_model(path.with_suffix(".part"), SHAPES[case.shape], case.kind)
        path.with_suffix(".part").replace(path)
    return path


def output_of(*command: object) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{command[0]} failed: {done.stderr[-2000:]}")
    return done


def time_example(arguments: argparse.Namespace, model: Path, case: Case) -> float:
    """Each further sequence is 37 tokens longer than the one before."""
    rng, vocabulary = np.random.default_rng(0), SHAPES[case.shape].vocabulary
    command = [arguments.llama, model, "--device", arguments.device]
    command += ["--count", 1 if case.prefill else TOKENS + 1]
    for i in range(case.sequences):
        ids = rng.integers(0, vocabulary, PROMPT if case.prefill else max(case.depth, 1) + 37 * i)
        command += ["--prompt", ",".join(map(str, ids))]
    report = output_of(*command, "--repeat", arguments.repeat).stderr
    phase = "prefill" if case.prefill else "decode"
    return statistics.median(map(float, re.findall(rf"{phase}: ([\d.]+)", report)))


def time_peer(arguments: argparse.Namespace, model: Path, cases: list[Case]) -> dict[Case, float]:
    """Of one model, in one process, since loading it takes longer than the turns."""
    depths = ",".join(map(str, sorted({case.depth for case in cases})))
    command = [arguments.llama_bench, "-m", model, "-ngl", 99, "-fa", 1, "-t", 4, "-o", "json"]
    command += ["-p", PROMPT * any(case.prefill for case in cases), "-d", depths]
    command += ["-n", TOKENS * any(not case.prefill for case in cases), "-r", arguments.repeat]
    speeds = {}
    for test in json.loads(output_of(*command).stdout):
        case = cases[0]._replace(depth=test["n_depth"], sequences=1, prefill=test["n_gen"] == 0)
        speeds[case] = statistics.median(test["samples_ts"])
    return speeds


def run(arguments: argparse.Namespace, folder: Path) -> None:
    print("| Model | Weights | Phase | After tokens | Sequences | Dunnage | llama.cpp | Ratio |")
    print("|---|---|---|---|---|---|---|---|")
    for _, group in itertools.groupby(arguments.cases, lambda case: (case.shape, case.kind)):
        cases = list(group)
        model = model_in(folder, cases[0])
        peer = time_peer(arguments, model, cases) if arguments.llama_bench else {}
        for case in cases:
            ours = time_example(arguments, model, case)
            cells = [case.shape, case.kind, "prefill" if case.prefill else "decode"]
            cells += [str(case.depth), str(case.sequences), f"{ours:.0f}", "", ""]
            if case in peer:
                cells[-2:] = f"{peer[case]:.0f}", f"{ours / peer[case]:.2f}"
            print("|", " | ".join(cells), "|", flush=True)


def parse_and_run(
    parser: argparse.ArgumentParser, measure: Callable[[argparse.Namespace, Path], None]
) -> None:
    """Adds the options that the decoding benchmarks share, and gives `measure` its folder."""
    parser.add_argument("--llama-bench", help="llama.cpp's program, built with Vulkan")
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--folder", type=Path, help="where the files are kept; default: nowhere")
    parser.add_argument("--repeat", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(arguments, arguments.folder or Path(scratch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    cases = list(map(Case.parse, CASES))
    parser.add_argument("cases", nargs="*", type=Case.parse, default=cases, help=Case.__doc__)
    parser.add_argument("--llama", default=Path(__file__).parents[1] / "build/examples/llama")
    parse_and_run(parser, run)


if __name__ == "__main__":
    main()
