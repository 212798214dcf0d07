"""Writes the models that budgets are measured on, with seeded weights and free extents.

They need no PyTorch, but have the nodes that its TorchScript exporter writes for them.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

GROUPS = 32


class Network:
    """Collects nodes. Each layer's method gives the name of its output."""

    def __init__(self, dtype: type[np.floating[Any]], channels: int) -> None:
        self.dtype = dtype
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)
        self.channels = {"input": channels}

    def op(self, kind: str, *inputs: str, channels: int = 0, **attributes: object) -> str:
        """The output has the first input's channels, unless others are given."""
        name = f"/{kind}_{len(self.nodes)}"
        node = helper.make_node(kind, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        self.nodes.append(node)
        self.channels[name] = channels or (self.channels.get(inputs[0], 0) if inputs else 0)
        return name

    def constant(self, value: object, dtype: type = np.int64) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def parameter(self, values: NDArray[Any]) -> str:
        name = f"parameter_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(values.astype(self.dtype), name))
        return name

    def normal(self, deviation: float, *shape: int) -> str:
        return self.parameter(deviation * self.random.standard_normal(shape, np.float32))

    def uniform(self, low: float, high: float, *shape: int) -> str:
        return self.parameter(self.random.uniform(low, high, shape))

    def conv(self, x: str, channels: int, size: int = 3, stride: int = 1, gain: float = 1.4) -> str:
        """The default gain keeps the size of activations through a Relu."""
        shape = (self.channels[x], size, size)
        kernel = self.normal(gain / math.sqrt(math.prod(shape)), channels, *shape)
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.op("Conv", x, kernel, self.normal(0.02, channels), channels=channels, **window)

    def conv_relu(self, x: str, channels: int, size: int = 3, stride: int = 1) -> str:
        return self.op("Relu", self.conv(x, channels, size, stride))

    def linear(self, x: str) -> str:
        width = self.channels[x]
        product = self.op("MatMul", x, self.normal(width**-0.5, width, width))
        return self.op("Add", self.normal(0.02, width), product, channels=width)

    def group_norm(self, x: str) -> str:
        groups = self.op("Reshape", x, self.constant([0, GROUPS, -1]))
        ones, zeros = (self.constant([value] * GROUPS, self.dtype) for value in (1, 0))
        y = self.op("InstanceNormalization", groups, ones, zeros, epsilon=1e-6)
        y = self.op("Reshape", y, self.op("Shape", x))
        y = self.op("Mul", y, self.uniform(0.75, 1.25, self.channels[x], 1, 1))
        return self.op("Add", y, self.normal(0.02, self.channels[x], 1, 1))

    def silu(self, x: str) -> str:
        return self.op("Mul", x, self.op("Sigmoid", x))

    def finish(self, name: str, shape: Sequence[int | str]) -> onnx.ModelProto:
        """The last node gives the output, which has this shape."""
        self.nodes[-1].output[0] = "output"
        code = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        picture: list[int | str] = ["batch", self.channels["input"], "height", "width"]
        graph = helper.make_graph(
            self.nodes,
            name,
            [helper.make_tensor_value_info("input", code, picture)],
            [helper.make_tensor_value_info("output", code, shape)],
            self.initializers,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def upscaler() -> onnx.ModelProto:
    """18 convolutions with 64 channels, PReLU, and a pixel shuffle by 2, in float16."""
    net, x = Network(np.float16, 3), "input"
    for _ in range(17):
        x = net.op("PRelu", net.conv(x, 64), net.uniform(0.1, 0.3, 64, 1, 1))
    net.op("DepthToSpace", net.conv(x, 12), blocksize=2, mode="CRD")
    return net.finish("upscaler", ["batch", 3, "rows", "columns"])


def unet() -> onnx.ModelProto:
    """The original's widths, with padding, in float16. Extents are multiples of 16."""
    net, x = Network(np.float16, 3), "input"
    halving: dict[str, Any] = {"kernel_shape": [2, 2], "strides": [2, 2]}
    skips = []
    for width in (64, 128, 256, 512):
        skips.append(net.conv_relu(net.conv_relu(x, width), width))
        x = net.op("MaxPool", skips[-1], **halving)
    x = net.conv_relu(net.conv_relu(x, 1024), 1024)
    for skip in reversed(skips):
        width = net.channels[skip]
        kernel = net.normal((2 * width) ** -0.5, 2 * width, width, 2, 2)
        x = net.op("ConvTranspose", x, kernel, net.normal(0.02, width), **halving)
        x = net.op("Concat", skip, x, channels=2 * width, axis=1)
        x = net.conv_relu(net.conv_relu(x, width), width)
    net.conv(x, 2, size=1)
    return net.finish("unet", ["batch", 2, "height", "width"])


def vae_block(net: Network, x: str, width: int) -> str:
    y = net.conv(net.silu(net.group_norm(x)), width)
    y = net.conv(net.silu(net.group_norm(y)), width)
    return net.op("Add", x if net.channels[x] == width else net.conv(x, width, 1, gain=1), y)


def vae_attention(net: Network, x: str) -> str:
    """One head, over all the pixels."""
    width = net.channels[x]
    pixels = net.op("Reshape", net.group_norm(x), net.constant([0, width, -1]))
    pixels = net.op("Transpose", pixels, perm=[0, 2, 1])
    query, key, value = (
        net.op("Reshape", net.linear(pixels), net.constant([0, -1, 1, width])) for _ in range(3)
    )
    root = net.constant([width**-0.25], net.dtype)
    query = net.op("Mul", net.op("Transpose", query, perm=[0, 2, 1, 3]), root)
    key = net.op("Mul", net.op("Transpose", key, perm=[0, 2, 3, 1]), root)
    weights = net.op("Softmax", net.op("MatMul", query, key), axis=-1)
    y = net.op("MatMul", weights, net.op("Transpose", value, perm=[0, 2, 1, 3]))
    y = net.op("Reshape", net.op("Transpose", y, perm=[0, 2, 1, 3]), net.constant([0, -1, width]))
    y = net.op("Transpose", net.linear(y), perm=[0, 2, 1])
    return net.op("Add", net.op("Reshape", y, net.op("Shape", x)), x)


def vae_decoder() -> onnx.ModelProto:
    """Stable Diffusion's, in float16. The picture is 8 times as high and as wide as the latent."""
    net = Network(np.float16, 4)
    x = net.conv(net.conv("input", 4, size=1, gain=1), 512, gain=1)
    x = vae_block(net, vae_attention(net, vae_block(net, x, 512)), 512)
    for level, width in enumerate((512, 512, 256, 128)):
        if level:
            nearest: dict[str, Any] = {
                "coordinate_transformation_mode": "asymmetric",
                "nearest_mode": "floor",
            }
            x = net.op("Resize", x, "", net.constant([1, 1, 2, 2], np.float32), **nearest)
            x = net.conv(x, net.channels[x], gain=1)
        for _ in range(3):
            x = vae_block(net, x, width)
    net.conv(net.silu(net.group_norm(x)), 3)
    return net.finish("vae_decoder", ["batch", 3, "rows", "columns"])


def resnet50() -> onnx.ModelProto:
    """torchvision's, in float32. The exporter folds batch norms into the convolutions."""
    net = Network(np.float32, 3)
    x = net.conv_relu("input", 64, size=7, stride=2)
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate((3, 4, 6, 3)):
        width = 64 << stage
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            y = net.conv_relu(net.conv_relu(x, width, size=1), width, stride=stride)
            y = net.conv(y, 4 * width, size=1, gain=0.5)
            shortcut = x if block else net.conv(x, 4 * width, 1, stride, gain=1)
            x = net.op("Relu", net.op("Add", y, shortcut))
    x = net.op("Flatten", net.op("GlobalAveragePool", x), axis=1)
    net.op("Gemm", x, net.normal(2048**-0.5, 1000, 2048), net.normal(0.02, 1000), transB=1)
    return net.finish("resnet50", ["batch", 1000])


MODELS: dict[str, Callable[[], onnx.ModelProto]] = {
    make.__name__: make for make in (upscaler, unet, vae_decoder, resnet50)
}


def write(name: str, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.onnx"
    onnx.save(MODELS[name](), path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name in MODELS:
        print(write(name, folder))


if __name__ == "__main__":
    main()
