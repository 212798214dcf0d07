"""Fetches SmolLM2-135M-Instruct from huggingface.co, and streams its answer.

python examples/chat.py "Why is the sky blue?"
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path
from subprocess import PIPE, Popen
from typing import IO

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ("config.json", "tokenizer.json", "model.safetensors")
START, END = "<|im_start|>", "<|im_end|>"


def fetch() -> Path:
    try:
        paths = [Path(hf_hub_download(REPOSITORY, name)) for name in FILES]
    except OSError as error:
        sys.exit(f"cannot fetch {REPOSITORY}: {error}")
    return paths[0].parent


def conversation(tokenizer: Tokenizer, question: str) -> list[int]:
    """One turn in the model's chat format. Markers within the question stay text."""
    start, end = tokenizer.encode(START + END).ids
    tokenizer.encode_special_tokens = True
    texts = (f"user\n{question}", "\n", "assistant\n")
    user, newline, assistant = (tokenizer.encode(text).ids for text in texts)
    return [start, *user, end, *newline, start, *assistant]


def ids_from(stream: IO[str]) -> Iterator[int]:
    digits = ""
    while character := stream.read(1):
        if character.isdigit():
            digits += character
        else:
            yield int(digits)
            digits = ""


def from_program(options: Namespace, folder: Path, prompt: list[int], end: int) -> Iterator[int]:
    command = [options.engine, str(folder), "--prompt", ",".join(map(str, prompt))]
    command += ["--device", options.device, "--count", str(options.count), "--stop", str(end)]
    if options.memory_budget:
        command += ["--memory-budget", str(options.memory_budget)]
    with Popen(command, stdout=PIPE, stderr=PIPE, text=True) as engine:
        assert engine.stdout and engine.stderr
        yield from ids_from(engine.stdout)
        print(flush=True)
        sys.stderr.write(engine.stderr.read())
    if engine.returncode:
        sys.exit(engine.returncode)


def from_python(options: Namespace, folder: Path, prompt: list[int], end: int) -> Iterator[int]:
    from llama import Llama  # Only this engine needs the Python package.

    try:
        ids = Llama(folder, options.device, options.memory_budget).generate(prompt)
        yield from takewhile(lambda token: token != end, islice(ids, options.count))
    except (MemoryError, RuntimeError, ValueError) as error:
        sys.exit(str(error))
    print()


def main() -> None:
    parser = ArgumentParser(description=f"Ask {REPOSITORY} (270 MB) a question.")
    parser.add_argument("question")
    parser.add_argument("--engine", help="the program that llama.c builds, in place of llama.py")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--count", type=int, default=256, help="the most tokens to answer with")
    parser.add_argument("--memory-budget", type=int, metavar="BYTES")
    options = parser.parse_args()

    folder = fetch()
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    (end,) = tokenizer.encode(END).ids
    prompt = conversation(tokenizer, options.question)
    decoder = DecodeStream(skip_special_tokens=True)
    for token in (from_program if options.engine else from_python)(options, folder, prompt, end):
        print(decoder.step(tokenizer, token) or "", end="", flush=True)


if __name__ == "__main__":
    main()
