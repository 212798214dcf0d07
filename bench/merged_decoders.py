"""Transcribes with Whisper and translates with T5, beside ONNX Runtime on one CPU thread.

Each is an encoder and optimum's merged decoder, which runs with a state. Whisper hears sentences
that espeak-ng speaks. The tokens must be ONNX Runtime's, and the first text the expected one.
The CPU's times are reported. decoders_export.py writes the models.
"""

import functools
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import dunnage
import numpy as np
from measuring import Arrays, Comparison, compare_all, difference, open_on_one_thread
from numpy.typing import NDArray
from tokenizers import Tokenizer

Step = Callable[[NDArray[Any]], NDArray[Any]]  # From new tokens to their logits.

MOST_TOKENS, TOLERANCE = 40, 1e-3
ESPEAK_RATE, WHISPER_RATE, WAVE_HEADER = 22050, 16000, 44


def speak(folder: Path, sentence: str) -> Arrays:
    from transformers import WhisperFeatureExtractor  # Slow to import.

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
    encoder, decoder = (open_on_one_thread(folder / name) for name in FILES)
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


def compare(
    title: str, folder: Path, device: str, samples: list[Arrays], prompt: list[int], end: int
) -> tuple[Comparison, list[list[int]]]:
    """With the tokens that Dunnage gives for each sample."""
    engines, times, differences, tokens = (ours(folder, device), theirs(folder)), [], [], []
    good = True
    for inputs in samples:
        start = time.process_time()
        found = generate(engines[0](inputs), prompt, end)
        middle = time.process_time()
        expected = generate(engines[1](inputs), prompt, end)
        times.append((middle - start, time.process_time() - middle))
        differences.append(difference([found], [expected]))
        tokens.append(found.argmax(-1).tolist())
        if tokens[-1] != (wanted := expected.argmax(-1).tolist()):
            print(f"{title} gave the tokens {tokens[-1]}; expected {wanted}", file=sys.stderr)
            good = False
    largest = float(np.max(differences))
    return Comparison(title, largest, good and largest <= TOLERANCE, times), tokens


def check(name: str, root: Path, device: str) -> Comparison:
    case, folder = CASES[name], root / name
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    *prompt, end = (tokenizer.get_vocab()[token] for token in (*case.prompt, case.end))
    samples = [case.prepare(folder, sentence) for sentence in case.sentences]
    result, tokens = compare(case.title, folder, device, samples, prompt, end)
    if words(text := tokenizer.decode(tokens[0])) != words(case.first_text):
        print(f"{case.title} gave {text!r}; expected {case.first_text!r}", file=sys.stderr)
        return result._replace(good=False)
    return result


if __name__ == "__main__":
    sys.exit(compare_all(__doc__, {name: functools.partial(check, name) for name in CASES}))
