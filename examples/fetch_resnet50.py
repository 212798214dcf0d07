"""Fetches the trained microsoft/resnet-50 from huggingface.co and writes it as ONNX.

python examples/fetch_resnet50.py DIR
dunnage run DIR/resnet50.onnx PHOTO --labels DIR/labels.txt
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

REPOSITORY = "microsoft/resnet-50"


class Builder:
    """Collects nodes and the weights that they use. Each method returns its result's name."""

    def __init__(self, weights: dict[str, NDArray[Any]]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []

    def weight(self, name: str) -> str:
        self.initializers.append(numpy_helper.from_array(self.weights[name], name))
        return name

    def node(self, op: str, inputs: list[str], name: str, **attributes: int | list[int]) -> str:
        node = helper.make_node(op, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        self.nodes.append(node)
        return name

    def conv_norm(self, x: str, name: str, stride: int = 1) -> str:
        kernel = self.weight(f"{name}.convolution.weight")
        pad = self.weights[kernel].shape[-1] // 2
        x = self.node("Conv", [x, kernel], f"{name}.conv", strides=[stride] * 2, pads=[pad] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        statistics = [self.weight(f"{name}.normalization.{part}") for part in parts]
        return self.node("BatchNormalization", [x, *statistics], f"{name}.norm")

    def relu(self, x: str) -> str:
        return self.node("Relu", [x], f"{x}.relu")

    def bottleneck(self, x: str, name: str, stride: int) -> str:
        y = self.relu(self.conv_norm(x, f"{name}.layer.0"))
        y = self.relu(self.conv_norm(y, f"{name}.layer.1", stride))
        y = self.conv_norm(y, f"{name}.layer.2")
        if f"{name}.shortcut.convolution.weight" in self.weights:
            x = self.conv_norm(x, f"{name}.shortcut", stride)
        return self.relu(self.node("Add", [y, x], f"{name}.add"))


def convert(weights: dict[str, NDArray[Any]], depths: list[int]) -> onnx.ModelProto:
    net = Builder(weights)
    x = net.relu(net.conv_norm("image", "resnet.embedder.embedder", stride=2))
    x = net.node("MaxPool", [x], "pool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate(depths):
        for layer in range(depth):
            stride = 2 if stage > 0 and layer == 0 else 1
            x = net.bottleneck(x, f"resnet.encoder.stages.{stage}.layers.{layer}", stride)
    x = net.node("Flatten", [net.node("GlobalAveragePool", [x], "average")], "features")
    head = [net.weight("classifier.1.weight"), net.weight("classifier.1.bias")]
    net.node("Gemm", [x, *head], "logits", transB=1)

    classes = len(weights["classifier.1.bias"])
    graph = helper.make_graph(
        net.nodes,
        REPOSITORY,
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", classes])],
        net.initializers,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def write_whole(path: Path, content: bytes) -> None:
    draft = path.with_name(path.name + ".part")
    draft.write_bytes(content)
    draft.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=f"Fetch {REPOSITORY} and write it as ONNX.")
    parser.add_argument("folder", type=Path, help="where resnet50.onnx and labels.txt go")
    folder = parser.parse_args().folder
    model_path, labels_path = folder / "resnet50.onnx", folder / "labels.txt"
    if model_path.exists() and labels_path.exists():
        return

    print(f"Fetching {REPOSITORY} (about 100 MB) from huggingface.co", file=sys.stderr)
    try:
        config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_bytes())
        weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
        labels = [config["id2label"][str(index)] for index in range(len(config["id2label"]))]
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(labels_path, "".join(f"{label}\n" for label in labels).encode())
        write_whole(model_path, convert(weights, config["depths"]).SerializeToString())
    except OSError as error:
        sys.exit(f"cannot fetch {REPOSITORY}: {error}")


if __name__ == "__main__":
    main()
