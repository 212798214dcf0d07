"""Decodes with exported language models and a state, beside ONNX Runtime on one CPU thread.

Both get ONNX Runtime's greedy tokens, one at a time and in turns. The logits must match, and a
float32 model's tokens must be the same. The results, with the times on the CPU, are printed as a
Markdown table. decoders_export.py writes the models.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import dunnage
import numpy as np
import onnxruntime
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

Arrays = dict[str, NDArray[Any]]

PROMPT = "Once upon a time, in a small village by the sea, there lived"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
HEAD_SIZE = 64  # onnxruntime-genai's files leave it open.


class Case(NamedTuple):
    title: str
    tokenizer: str
    tolerance: float


CASES = {
    "smollm2": Case("SmolLM2-135M, optimum", "smollm2", 1e-4),
    "distilgpt2": Case("distilgpt2, optimum", "distilgpt2", 1e-4),
    "smollm2_f16": Case("SmolLM2-135M, float16", "smollm2", 1e-2),
    # This one's activations are rounded to int8.
    "smollm2_int4": Case("SmolLM2-135M, onnxruntime-genai's int4", "smollm2", 1e-1),
}


class Peer:
    """ONNX Runtime, with the presents fed back."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.session = onnxruntime.InferenceSession(path, options)
        self.names = [port.name for port in self.session.get_outputs()]
        self.past: Arrays = {
            port.name: np.zeros(
                (1, port.shape[1], 0, HEAD_SIZE), np.float16 if "16" in port.type else np.float32
            )
            for port in self.session.get_inputs()
            if port.name.startswith("past_key_values")
        }

    def run(self, feed: Arrays) -> NDArray[Any]:
        outputs: Arrays = dict(
            zip(self.names, self.session.run(None, feed | self.past), strict=True)
        )
        self.past = {
            name: outputs[name.replace("past_key_values", "present")] for name in self.past
        }
        return outputs["logits"]


def check(folder: Path, name: str, device: str, count: int) -> bool:
    case, path = CASES[name], folder / name / "model.onnx"
    peer, model = Peer(path), dunnage.Model(path, dunnage.Device(device, threads=1))
    state, inputs = model.state(), {port.name for port in model.inputs}
    tokenizer = Tokenizer.from_file(str(folder / case.tokenizer / "tokenizer.json"))
    ids = np.array([tokenizer.encode(PROMPT).ids])
    times, same, difference = [], 0, 0.0
    for _ in range(count):
        past, total = state.length, state.length + ids.shape[1]
        feed = {"input_ids": ids, "attention_mask": np.ones((1, total), np.int64)}
        if "position_ids" in inputs:
            feed["position_ids"] = np.arange(past, total)[None]
        start = time.process_time()
        ours = model.run(feed, state=state)["logits"]
        middle = time.process_time()
        theirs = peer.run(feed)
        times.append((middle - start, time.process_time() - middle))

        ours, theirs = ours[0, -1].astype(np.float32), theirs[0, -1].astype(np.float32)
        difference = max(difference, np.abs(ours - theirs).max() / np.abs(theirs).max())
        same += ours.argmax() == theirs.argmax()
        ids = np.array([[theirs.argmax()]])

    # The prompt and the first token each compile a program, and so does each doubling.
    programs = 2 + max(0, (state.length - 1).bit_length() - 8)
    good = difference <= case.tolerance and state.report.compilations == programs
    good &= same == count or case.tolerance > 1e-4
    cells = [case.title, device, f"{same} of {count}", f"{difference:.1e}", "", "", ""]
    if device == "cpu":
        our_time, their_time = np.median(times[2:], axis=0) * 1e3
        cells[4:] = f"{our_time:.1f}", f"{their_time:.1f}", f"{our_time / their_time:.2f}"
    print("|", " | ".join(cells), "|" + ("" if good else " FAILED"), flush=True)
    return bool(good)


def check_example(folder: Path, llama: Path, device: str, count: int) -> bool:
    """examples/llama.c, which reads the Hugging Face folder that the export was made from."""
    prompt = Tokenizer.from_file(str(folder / "smollm2/tokenizer.json")).encode(PROMPT).ids
    peer, text, past = Peer(folder / "smollm2/model.onnx"), list(prompt), 0
    for _ in range(count):
        feed = {"input_ids": np.array([text[past:]])}
        feed["attention_mask"] = np.ones((1, len(text)), np.int64)
        feed["position_ids"] = np.arange(past, len(text))[None]
        past = len(text)
        text.append(int(peer.run(feed)[0, -1].argmax()))

    source = snapshot_download(SMOLLM2, allow_patterns=["config.json", "*.safetensors"])
    command = [str(llama), source, "--device", device, "--count", str(count)]
    command += ["--prompt", ",".join(map(str, prompt))]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    same = int(np.sum(np.array(printed.split(","), int) == text[len(prompt) :]))
    verdict = "" if same == count else " FAILED"
    print(f"| SmolLM2-135M, the example | {device} | {same} of {count} | | | | |{verdict}")
    return same == count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models are kept")
    parser.add_argument("--models", nargs="+", choices=CASES, default=[*CASES])
    parser.add_argument("--llama", type=Path, help="the example engine, to check its tokens too")
    parser.add_argument("--devices", nargs="+", default=["cpu", "vulkan"])
    parser.add_argument("--tokens", type=int, default=64, help="on the CPU; a quarter elsewhere")
    arguments = parser.parse_args()
    if not 12 <= arguments.tokens <= 1000:
        parser.error("--tokens must be from 12 to 1000")

    columns = [
        "Model",
        "Device",
        "Same tokens",
        "Difference",
        "Dunnage, ms",
        "ONNX Runtime, ms",
        "Ratio",
    ]
    print("|", " | ".join(columns), "|\n|" + "---|" * len(columns))
    results = []
    for device in arguments.devices:
        count = arguments.tokens // (1 if device == "cpu" else 4)
        results += [check(arguments.folder, name, device, count) for name in arguments.models]
        if arguments.llama:
            results.append(check_example(arguments.folder, arguments.llama, device, count))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
