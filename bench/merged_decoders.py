"""Transcribes with Whisper and translates with T5, beside ONNX Runtime on one CPU thread.

Each is an encoder and optimum's merged decoder, which runs with a state. Whisper hears sentences
that espeak-ng speaks. The tokens must be ONNX Runtime's, and the first text the expected one.
The CPU's times are reported. decoders_export.py writes the models.
"""

import argparse
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import dunnage
import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer
from transformers import WhisperFeatureExtractor

Arrays = dict[str, NDArray[Any]]
Step = Callable[[NDArray[Any]], NDArray[Any]]  # From new tokens to their logits.

MOST_TOKENS, TOLERANCE = 40, 1e-3
ESPEAK_RATE, WHISPER_RATE, WAVE_HEADER = 22050, 16000, 44


def speak(folder: Path, sentence: str) -> Arrays:
    command = ["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", sentence]
    wave = subprocess.run(command, capture_output=True, check=True).stdout
    samples = np.frombuffer(wave[WAVE_HEADER:], np.int16) / 2**15
    count = len(samples) * WHISPER_RATE // ESPEAK_RATE
    resampled = np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples)
    extractor = WhisperFeatureExtractor.from_pretrained(folder)
    return dict(extractor(resampled, sampling_rate=WHISPER_RATE, return_tensors="np"))


def ask_for_german(folder: Path, sentence: str) -> Arrays:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids = np.array([tokenizer.encode(f"translate English to German: {sentence}").ids])
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


class Case(NamedTuple):
    title: str
    prepare: Callable[[Path, str], Arrays]
    prompt: list[str]
    end: str
    sentences: list[str]
    first_text: str


CASES = {
    "whisper_tiny": Case(
        "Whisper-tiny",
        speak,
        ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"],
        "<|endoftext|>",
        ["Hello, how are you today?", "The weather is very nice this morning.", "Thank you."],
        "Hello, how are you today?",
    ),
    "t5_small": Case(
        "T5-small",
        ask_for_german,
        ["<pad>"],
        "</s>",
        ["The house is wonderful.", "The book is on the table in the garden.", "Thank you."],
        "Das Haus ist wunderbar.",
    ),
}
FILES = "encoder_model.onnx", "decoder_model_merged.onnx"


def with_mask(inputs: Arrays) -> Arrays:
    return {"encoder_attention_mask": inputs["attention_mask"]} if "input_ids" in inputs else {}


def ours(folder: Path, device: str) -> Callable[[Arrays], Step]:
    opened = dunnage.Device(device, threads=1)
    encoder, decoder = (dunnage.Model(folder / name, opened) for name in FILES)

    def begin(inputs: Arrays) -> Step:
        state, heard = decoder.state(), encoder.run_on_device(inputs)["last_hidden_state"]
        feed: dict[str, Any] = {"encoder_hidden_states": heard, **with_mask(inputs)}
        return lambda ids: decoder.run({**feed, "input_ids": ids}, state=state)["logits"]

    return begin


def theirs(folder: Path) -> Callable[[Arrays], Step]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    encoder, decoder = (onnxruntime.InferenceSession(folder / name, options) for name in FILES)
    pasts = [port for port in decoder.get_inputs() if port.name.startswith("past")]

    def begin(inputs: Arrays) -> Step:
        feed = {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), "f4") for port in pasts}
        feed |= {"encoder_hidden_states": encoder.run(None, inputs)[0], **with_mask(inputs)}
        feed["use_cache_branch"] = np.array([False])

        def step(ids: NDArray[Any]) -> NDArray[Any]:
            logits, *presents = decoder.run(None, feed | {"input_ids": ids})
            feed.update({port.name: x for port, x in zip(pasts, presents, strict=True) if x.size})
            feed["use_cache_branch"] = np.array([True])
            return np.asarray(logits)

        return step

    return begin


def generate(step: Step, prompt: list[int], end: int) -> NDArray[Any]:
    """The logits of each token, which is chosen greedily."""
    rows = [step(np.array([prompt]))[0, -1]]
    while rows[-1].argmax() != end and len(rows) < MOST_TOKENS:
        rows.append(step(np.array([[rows[-1].argmax()]]))[0, -1])
    return np.array(rows)


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def check(folder: Path, case: Case, device: str) -> bool:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    *prompt, end = (tokenizer.get_vocab()[token] for token in (*case.prompt, case.end))
    engines, times, difference, good = (ours(folder, device), theirs(folder)), [], 0.0, True
    for index, sentence in enumerate(case.sentences):
        inputs, logits = case.prepare(folder, sentence), []
        for begin in engines:
            start = time.process_time()
            logits.append(generate(begin(inputs), prompt, end))
            times.append(time.process_time() - start)
        tokens = [rows.argmax(-1).tolist() for rows in logits]
        text = tokenizer.decode(tokens[0])
        expected = tokenizer.decode(tokens[1]) if index else case.first_text
        if tokens[0] != tokens[1] or words(text) != words(expected):
            print(f"{case.title} gave {text!r}; expected {expected!r}", file=sys.stderr)
            good = False
            continue
        difference = max(difference, np.abs(logits[0] - logits[1]).max() / np.abs(logits[1]).max())

    good &= difference <= TOLERANCE
    cells = [case.title, device, f"{difference:.1e}", "", "", ""]
    if device == "cpu":
        # The first sentence loads the weights.
        our_time, their_time = np.reshape(times, (-1, 2))[1:].mean(axis=0) * 1e3
        cells[3:] = f"{our_time:.0f}", f"{their_time:.0f}", f"{our_time / their_time:.2f}"
    print("|", " | ".join(cells), "|" + ("" if good else " FAILED"), flush=True)
    return bool(good)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models are kept")
    parser.add_argument("--models", nargs="+", choices=CASES, default=[*CASES])
    parser.add_argument("--devices", nargs="+", default=["cpu"])
    arguments = parser.parse_args()

    columns = ["Model", "Device", "Difference", "Dunnage, ms", "ONNX Runtime, ms", "Ratio"]
    print("|", " | ".join(columns), "|\n|" + "---|" * len(columns))
    results = [
        check(arguments.folder / name, CASES[name], device)
        for device in arguments.devices
        for name in arguments.models
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
