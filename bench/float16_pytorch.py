"""PyTorch's side of float16_models.py: it writes each row's files, and times the row."""

import copy
from pathlib import Path

import budget_models
import measuring
import numpy as np
import onnx
import seeded_models
import torch
from torch import Tensor, nn


class Product(nn.Module):  # type: ignore[misc]
    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        return left @ right


class Attention(nn.Module):  # type: ignore[misc]
    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return nn.functional.scaled_dot_product_attention(query, key, value)


BLOCKS = {"product": Product, "attention": Attention}


def upscaler(model: onnx.ModelProto) -> nn.Module:
    """The layers of budget_models.py's file, with its weights."""
    weights = [torch.tensor(onnx.numpy_helper.to_array(each)) for each in model.graph.initializer]
    layers = nn.Sequential()
    for kernel in weights[::3]:  # A bias and the slopes follow each.
        width, given = kernel.shape[:2]
        layers.extend([nn.Conv2d(given, width, 3, 1, 1), nn.PReLU(width)])
    layers[-1] = nn.PixelShuffle(2)
    for parameter, values in zip(layers.parameters(), weights, strict=True):
        parameter.data.copy_(values.view_as(parameter))
    return layers


def export(name: str, inputs: dict[str, Tensor], path: Path) -> nn.Module:
    """Writes the model in float16, and returns it in float32."""
    if name == "upscaler":
        onnx.save(written := budget_models.upscaler(), path)
        return upscaler(written)
    model = BLOCKS[name]() if name in BLOCKS else copy.deepcopy(seeded_models.create(name))
    seeded_models.export(model, inputs, "torchscript", path)
    seeded_models.convert_to_float16(path, ports=True)
    return model


def write(name: str, shapes: dict[str, tuple[int, ...]], folder: Path) -> None:
    """The ONNX file, its inputs, the module, and last what that gives when it runs in float32."""
    torch.manual_seed(0)
    torch.set_num_threads(min(4, measuring.CORES))
    torch.backends.cudnn.allow_tf32 = False
    (folder / "pytorch").mkdir(parents=True, exist_ok=True)
    inputs = {port: torch.randn(shape).half().float() for port, shape in shapes.items()}
    for port, tensor in inputs.items():
        np.save(folder / f"{port}.npy", tensor.half().numpy())
    model = export(name, inputs, folder / "model.onnx").half()
    torch.save(model, folder / "pytorch" / "module.pt")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with torch.no_grad():
        expected = model.to(device, torch.float32)(*(x.to(device) for x in inputs.values()))
    np.save(folder / "pytorch" / "expected.npy", expected.cpu().numpy())


def time_graph(folder: Path, arrays: measuring.Arrays, seconds: float) -> tuple[float, Tensor]:
    """The time and the output of a CUDA graph, in which pictures are channels-last."""
    torch.backends.cudnn.benchmark = True
    model = torch.load(folder / "pytorch" / "module.pt", weights_only=False).cuda()
    inputs = [torch.from_numpy(array).cuda() for array in arrays.values()]
    if any(isinstance(layer, nn.Conv2d) for layer in model.modules()):
        model.to(memory_format=torch.channels_last)
        inputs = [x.contiguous(memory_format=torch.channels_last) for x in inputs]
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(*inputs)  # cuDNN chooses its kernels.
        with torch.cuda.graph(graph):
            output = model(*inputs)

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return measuring.median_ms(replay, seconds), output.cpu()
