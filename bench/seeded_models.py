"""torchvision's models and MiniLM with seeded weights, and their ONNX exports.

Every parameter and running statistic is random, since the defaults make batch norm trivial and zero
ViT's head.
"""

import contextlib
import functools
import io
import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import torch
import torchvision
from numpy.typing import NDArray
from onnxruntime import quantization

MINILM = "minilm"
NAMES = ("resnet50", "mobilenet_v2", "shufflenet_v2_x1_0", "densenet121", "vit_b_16", MINILM)
EXPORTERS = ("torchscript", "dynamo")


class MiniLM(torch.nn.Module):  # type: ignore[misc]
    """The architecture of sentence-transformers/all-MiniLM-L6-v2."""

    def __init__(self) -> None:
        import transformers  # Slow to import, and no other model needs it.

        super().__init__()
        config = transformers.BertConfig(
            hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
        )
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        # transformers would look into a flat mask on the host, which no CUDA graph can capture.
        scores = (1.0 - mask[:, None, None, :].float()) * torch.finfo(torch.float32).min
        return self.bert.encoder(self.bert.embeddings(tokens), scores)[0]


@functools.lru_cache(maxsize=1)
def create(name: str) -> torch.nn.Module:
    """The model, ready for inference. The same name always gives the same weights."""
    model = (MiniLM() if name == MINILM else torchvision.models.get_model(name)).eval()
    generator = torch.Generator().manual_seed(0)
    for key, tensor in model.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if tensor.ndim > 1:
            # Activations then neither die out nor leave the range of float16.
            gain = 1.2 if tensor.ndim == 4 else 1.0
            tensor.normal_(0, gain / math.sqrt(tensor[0].numel()), generator=generator)
        elif key.endswith(("weight", "running_var")):
            tensor.uniform_(0.75, 1.25, generator=generator)
        else:
            tensor.normal_(0, 0.02, generator=generator)
    return model


def inputs(name: str, batch: int, length: int) -> dict[str, torch.Tensor]:
    """`length` counts MiniLM's tokens. Each sentence is one shorter than the one before it."""
    generator = torch.Generator().manual_seed(batch)
    if name == MINILM:
        mask = torch.arange(length) < (length - torch.arange(batch)[:, None]).clamp(min=1)
        tokens = torch.randint(1000, 30000, (batch, length), generator=generator)
        return {"tokens": tokens, "mask": mask.long()}
    # Noise over a different colour for each image, so that pooling does not make them alike.
    colours = torch.randn(batch, 3, 1, 1, generator=generator)
    return {"image": colours + torch.randn(batch, 3, 224, 224, generator=generator)}


def export(
    model: torch.nn.Module, example: dict[str, torch.Tensor], exporter: str, path: Path
) -> None:
    """Writes the model for the example's shapes. The dynamo exporter puts the weights beside it."""
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(
            model,
            tuple(example.values()),
            str(path),
            input_names=list(example),
            output_names=["output"],
            dynamo=exporter == "dynamo",
        )


def convert_to_float16(path: Path, ports: bool = False) -> None:
    """The inputs and the output keep their type, unless `ports` is set."""
    from onnxruntime.transformers import float16, onnx_model  # Slow to import.

    with warnings.catch_warnings(action="ignore"):
        model = float16.convert_float_to_float16(onnx.load(path), keep_io_types=not ports)
    onnx_model.OnnxModel.graph_topological_sort(model.graph)
    onnx.save(model, path)


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: Iterator[dict[str, NDArray[Any]]]) -> None:
        self.samples = samples

    def get_next(self) -> dict[str, NDArray[Any]] | None:
        return next(self.samples, None)


def convert_to_qdq(path: Path, sample: dict[str, NDArray[Any]]) -> None:
    """To int8 activations and weights, the weights with a scale for each channel."""
    quantization.quantize_static(path, path, Calibration(iter([sample])), per_channel=True)
