"""Exports the decoders that decoders.py and merged_decoders.py check, each into its own folder.

optimum needs the older transformers of requirements/exporters.txt, and onnxruntime-genai the newer
one of requirements/models.txt. Models that the folder has are left as they are.
"""

import argparse
import functools
import importlib.util
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import onnx
import torch
from huggingface_hub import snapshot_download
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def export_with_optimum(name: str, folder: Path, task: str = "text-generation") -> None:
    from optimum.exporters.onnx import main_export

    main_export(name, folder, task=f"{task}-with-past", do_validation=False)


def convert_to_float16(folder: Path) -> None:
    model = OnnxModel(
        convert_float_to_float16(onnx.load(folder.with_name("smollm2") / "model.onnx"))
    )
    model.topological_sort()
    folder.mkdir()
    onnx.save(model.model, folder / "model.onnx")


def build_int4(folder: Path) -> None:
    # The builder is a script in the package, and needs none of the package's native code.
    package = importlib.util.find_spec("onnxruntime_genai")
    assert package is not None and package.origin is not None
    builder = Path(package.origin).with_name("models") / "builder.py"
    source = snapshot_download(SMOLLM2, allow_patterns=["*.json", "*.safetensors", "*.txt"])
    options = ["-p", "int4", "-e", "cpu", "--extra_options", "hf_token=false"]
    places = ["-i", source, "-o", str(folder), "-c", str(folder / "cache")]
    subprocess.run([sys.executable, str(builder), "-m", SMOLLM2, *places, *options], check=True)


EXPORTS: dict[str, Callable[[Path], None]] = {
    "smollm2": functools.partial(export_with_optimum, SMOLLM2),
    "distilgpt2": functools.partial(export_with_optimum, "distilbert/distilgpt2"),
    "whisper_tiny": functools.partial(
        export_with_optimum, "openai/whisper-tiny", task="automatic-speech-recognition"
    ),
    "t5_small": functools.partial(
        export_with_optimum, "google-t5/t5-small", task="text2text-generation"
    ),
    "smollm2_f16": convert_to_float16,
    "smollm2_int4": build_int4,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models are kept")
    parser.add_argument("models", nargs="+", choices=EXPORTS)
    arguments = parser.parse_args()
    root = arguments.folder
    # optimum is written for the TorchScript exporter, which is no longer PyTorch's default.
    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    for name in arguments.models:
        if not (root / name).exists():
            unfinished = root / f"{name}.unfinished"
            shutil.rmtree(unfinished, ignore_errors=True)
            EXPORTS[name](unfinished)
            unfinished.rename(root / name)


if __name__ == "__main__":
    main()
