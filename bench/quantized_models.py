"""Quantizes MiniLM and SmolLM2-135M with ONNX Runtime's tools, and checks each file in Dunnage.

The weights on the device must take at most 1.1 times the file, and the output must match ONNX
Runtime's. The results are printed as a Markdown table. Files that the folder has are used again.
"""

import argparse
import logging
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import dunnage
import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

Inputs = dict[str, NDArray[Any]]

OPSET = 21  # The first with 4-bit types.
TOKENS = 16
MOST_GROWTH = 1.1
TOLERANCE = 1e-4
STATIC = "static QDQ, int8"


def write_minilm(path: Path) -> None:
    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    onnx.save(onnx.version_converter.convert_version(model, OPSET), path)


def write_smollm2(path: Path) -> None:
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        dtype=torch.float32,
        attn_implementation="eager",
        use_cache=False,
    )
    torch.onnx.export(
        model.eval(),
        (torch.arange(TOKENS)[None],),
        path,
        input_names=["input_ids"],
        dynamic_shapes=({1: "length"},),
        opset_version=OPSET,
        external_data=False,
        verbose=False,
    )


def reference(path: Path, inputs: Inputs) -> NDArray[Any]:
    """ONNX Runtime's first output, with each node computed as it is written."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return np.asarray(onnxruntime.InferenceSession(path, options).run(None, inputs)[0])


def sentence(path: Path, seed: int) -> Inputs:
    ids = np.random.default_rng(seed).integers(1000, 30000, (1, TOKENS))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    return {port.name: inputs[port.name] for port in dunnage.Model(path, device="cpu").inputs}


def quantize_nbits(source: Path, path: Path, **options: object) -> None:
    quantizer = MatMulNBitsQuantizer(str(source), **options)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def quantize_bnb4(source: Path, path: Path, kind: int) -> None:
    quantizer = MatMulBnb4Quantizer(onnx.load(source), kind, block_size=64)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def quantize_static(source: Path, path: Path) -> None:
    sentences = (sentence(source, seed) for seed in range(4))

    class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Inputs | None:
            return next(sentences, None)

    ops = ["MatMul", "Gather"]
    quantization.quantize_static(
        source, path, Calibration(), per_channel=True, op_types_to_quantize=ops
    )


MODELS = {"MiniLM": write_minilm, "SmolLM2": write_smollm2}
FORMS: dict[str, Callable[[Path, Path], None]] = {
    "4 bits": partial(quantize_nbits, block_size=32, is_symmetric=True),
    "4 bits, with Gather": partial(
        quantize_nbits, block_size=32, op_types_to_quantize=("MatMul", "Gather")
    ),
    "4 bits, QDQ": partial(
        quantize_nbits, block_size=32, quant_format=quantization.QuantFormat.QDQ
    ),
    "8 bits": partial(quantize_nbits, bits=8, block_size=128),
    "NF4": partial(quantize_bnb4, kind=MatMulBnb4Quantizer.NF4),
    "FP4": partial(quantize_bnb4, kind=MatMulBnb4Quantizer.FP4),
    STATIC: quantize_static,
}


def written(folder: Path, name: str, write: Callable[[Path], None]) -> Path:
    path = folder / ("-".join(name.lower().replace(",", "").split()) + ".onnx")
    if not path.exists():
        unfinished = folder / "unfinished.onnx"
        write(unfinished)
        unfinished.rename(path)
    return path


def difference(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def check_model(name: str, forms: list[str], devices: list[str], folder: Path) -> bool:
    source = written(folder, name, MODELS[name])
    inputs = sentence(source, 0)
    unquantized = reference(source, inputs)
    passed = True
    for form in forms:
        path = written(folder, f"{name} {form}", partial(FORMS[form], source))
        size, expected = path.stat().st_size, reference(path, inputs)
        error = difference(expected, unquantized)
        cells = [name, form, f"{size / 1e6:.1f}", f"{error:.1e}"]
        for device in devices:
            model = dunnage.Model(path, device=device)
            apart = difference(model.run(inputs)[model.outputs[0].name], expected)
            assert model.report is not None
            growth = model.report.weights_bytes / size
            # Where activations are quantized too, a last bit can move one to the next level.
            good = growth <= MOST_GROWTH and apart <= (error if form == STATIC else TOLERANCE)
            cells += [f"{growth:.3f}", f"{apart:.1e}" + ("" if good else " FAILED")]
            passed &= good
        print("|", " | ".join(cells), "|", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models are kept")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=[*MODELS])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=[*FORMS])
    parser.add_argument("--devices", nargs="+", default=["cpu", "vulkan"])
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)  # The quantizers report every node.

    columns = ["Model", "Form", "File, MB", "The form's own error"]
    for device in arguments.devices:
        columns += [f"Weights / file, {device}", f"Difference, {device}"]
    print("|", " | ".join(columns), "|\n|" + "---|" * len(columns))
    results = [
        check_model(name, arguments.forms, arguments.devices, arguments.folder)
        for name in arguments.models
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
