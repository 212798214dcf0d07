"""Fetches SmolLM2-135M-Instruct from huggingface.co, and streams its answer through llama.c.

python examples/chat.py build/examples/llama "Why is the sky blue?"
"""

import argparse
import sys
from collections.abc import Iterator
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


def main() -> int:
    parser = argparse.ArgumentParser(description=f"Ask {REPOSITORY} (270 MB) a question.")
    parser.add_argument("llama", help="the program that examples/llama.c builds")
    parser.add_argument("question")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--count", default="256", help="the most tokens to answer with")
    arguments = parser.parse_args()

    folder = fetch()
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompt = ",".join(map(str, conversation(tokenizer, arguments.question)))
    command = [arguments.llama, str(folder), "--prompt", prompt, "--device", arguments.device]
    command += ["--count", arguments.count, "--stop", str(tokenizer.token_to_id(END))]
    decoder = DecodeStream(skip_special_tokens=True)
    with Popen(command, stdout=PIPE, stderr=PIPE, text=True) as llama:
        assert llama.stdout and llama.stderr
        for token in ids_from(llama.stdout):
            print(decoder.step(tokenizer, token) or "", end="", flush=True)
        print(flush=True)
        sys.stderr.write(llama.stderr.read())
    return llama.returncode


if __name__ == "__main__":
    sys.exit(main())
