"""torchvision's models with seeded weights, and their ONNX exports.

Every parameter and running statistic is random, since the defaults make batch norm trivial and zero
ViT's head. As a script: torchvision_models.py NAME BATCH EXPORTER FILE.
"""

import contextlib
import io
import math
import sys
import warnings
from pathlib import Path

import torch
import torchvision

NAMES = ("resnet50", "mobilenet_v2", "shufflenet_v2_x1_0", "densenet121", "vit_b_16")
EXPORTERS = ("torchscript", "dynamo")


def create(name: str) -> torch.nn.Module:
    """The model, ready for inference. The same name always gives the same weights."""
    model = torchvision.models.get_model(name).eval().requires_grad_(False)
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


def images(batch: int) -> torch.Tensor:
    """Noise over a different colour for each image, so that pooling does not make them alike."""
    generator = torch.Generator().manual_seed(batch)
    colours = torch.randn(batch, 3, 1, 1, generator=generator)
    return colours + torch.randn(batch, 3, 224, 224, generator=generator)


def export(name: str, batch: int, exporter: str, path: Path) -> None:
    """Writes the model for this batch size. The dynamo exporter puts the weights beside it."""
    if exporter not in EXPORTERS:
        raise ValueError(f"exporter is {exporter!r}; expected one of {EXPORTERS}")
    # Without gradients, attention takes a fused path that the TorchScript exporter lacks.
    model = create(name).requires_grad_(True)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(
            model,
            (images(batch),),
            str(path),
            input_names=["image"],
            output_names=["logits"],
            dynamo=exporter == "dynamo",
        )


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    export(sys.argv[1], int(sys.argv[2]), sys.argv[3], Path(sys.argv[4]))
