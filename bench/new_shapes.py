"""Times a model at lengths that it has not seen, from a cold pipeline cache.

The model is MiniLM as PyTorch's TorchScript exporter writes it, with seeded weights, unless a file
of that kind is named. After one run at `--first` tokens, each other length is built, compiled and
run once, and then run again to show what the run alone takes.
"""

import argparse
import os
import statistics
import time
from pathlib import Path
from typing import Any

os.environ["__GL_SHADER_DISK_CACHE"] = "0"  # NVIDIA's and Mesa's own caches.
os.environ["MESA_SHADER_CACHE_DISABLE"] = "true"
os.environ["DUNNAGE_CACHE_DIR"] = ""

import dunnage
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

WIDTH, HEADS, INNER, LAYERS, WORDS, POSITIONS = 384, 12, 1536, 6, 30522, 512


class Writer:
    """Collects nodes. Each op's method gives the name of its output."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def op(self, kind: str, *inputs: str, **attributes: object) -> str:
        name = f"/{kind}_{len(self.nodes)}"
        node = helper.make_node(kind, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        self.nodes.append(node)
        return name

    def constant(self, value: object, dtype: type = np.int64) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def weights(self, *shape: int) -> str:
        name = f"weights_{len(self.initializers)}"
        values = (self.random.random(shape, np.float32) - 0.5) * np.float32(shape[0] ** -0.5)
        self.initializers.append(numpy_helper.from_array(values, name))
        return name

    def extent(self, x: str, axis: int) -> str:
        extent = self.op("Gather", self.op("Shape", x), self.constant(axis), axis=0)
        return self.op("Unsqueeze", extent, axes=[0])

    def reshape(self, x: str, *last: int) -> str:
        extents = [self.extent(x, 0), self.extent(x, 1), *(self.constant([n]) for n in last)]
        return self.op("Reshape", x, self.op("Concat", *extents, axis=0))

    def linear(self, x: str, depth: int, columns: int) -> str:
        product = self.op("MatMul", x, self.weights(depth, columns))
        return self.op("Add", self.weights(columns), product)

    def with_number(self, kind: str, x: str, number: float) -> str:
        return self.op(kind, x, self.constant(number, np.float32))

    def norm(self, x: str) -> str:
        x = self.op("Sub", x, self.op("ReduceMean", x, axes=[-1]))
        variance = self.op("ReduceMean", self.with_number("Pow", x, 2), axes=[-1])
        x = self.op("Div", x, self.op("Sqrt", self.with_number("Add", variance, 1e-12)))
        return self.op("Add", self.op("Mul", x, self.weights(WIDTH)), self.weights(WIDTH))

    def heads(self, x: str, order: list[int]) -> str:
        x = self.reshape(self.linear(x, WIDTH, WIDTH), HEADS, WIDTH // HEADS)
        return self.op("Transpose", x, perm=order)

    def layer(self, x: str, mask: str) -> str:
        scores = self.op("MatMul", self.heads(x, [0, 2, 1, 3]), self.heads(x, [0, 2, 3, 1]))
        scores = self.op("Add", self.with_number("Div", scores, (WIDTH // HEADS) ** 0.5), mask)
        y = self.op("MatMul", self.op("Softmax", scores, axis=3), self.heads(x, [0, 2, 1, 3]))
        y = self.reshape(self.op("Transpose", y, perm=[0, 2, 1, 3]), WIDTH)
        x = self.norm(self.op("Add", self.linear(y, WIDTH, WIDTH), x))
        y = self.linear(x, WIDTH, INNER)
        gate = self.with_number("Add", self.op("Erf", self.with_number("Div", y, 2**0.5)), 1)
        y = self.with_number("Mul", self.op("Mul", y, gate), 0.5)
        return self.norm(self.op("Add", self.linear(y, INNER, WIDTH), x))


def seeded_minilm() -> bytes:
    w = Writer()
    mask = w.op("Cast", w.op("Unsqueeze", "attention_mask", axes=[1, 2]), to=TensorProto.FLOAT)
    mask = w.with_number("Mul", w.op("Sub", w.constant(1, np.float32), mask), -3.4e38)
    positions = w.constant([range(POSITIONS)])
    positions = w.op("Slice", positions, w.constant([0]), w.extent("input_ids", 1), w.constant([1]))
    x = w.op("Gather", w.weights(WORDS, WIDTH), "input_ids")
    x = w.op("Add", x, w.op("Gather", w.weights(2, WIDTH), "token_type_ids"))
    x = w.norm(w.op("Add", x, w.op("Gather", w.weights(POSITIONS, WIDTH), positions)))
    for _ in range(LAYERS):
        x = w.layer(x, mask)

    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"])
        for name in ("input_ids", "attention_mask", "token_type_ids")
    ]
    output = helper.make_tensor_value_info(x, TensorProto.FLOAT, ["batch", "length", WIDTH])
    graph = helper.make_graph(w.nodes, "minilm", inputs, [output], w.initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=7)
    return bytes(model.SerializeToString())


def run_ms(model: dunnage.Model, length: int) -> float:
    feed: dict[str, NDArray[Any]] = {
        port.name: np.ones((1, length), np.int64) for port in model.inputs
    }
    start = time.perf_counter()
    model.run(feed)
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--first", type=int, default=20, help="the length of the first run")
    parser.add_argument("--count", type=int, default=60, help="the lengths in each set")
    arguments = parser.parse_args()

    model = dunnage.Model(arguments.model or seeded_minilm(), arguments.device)
    print(f"The first run on {model.device}: {run_ms(model, arguments.first):.0f} ms\n")
    rising = range(arguments.first + 1, arguments.first + 1 + arguments.count)
    unseen = [n for n in range(1, POSITIONS + 1) if n != arguments.first and n not in rising]
    shuffled = np.random.default_rng(0).permutation(unseen)[: arguments.count].tolist()

    print("| Lengths | Mean, ms | Median | Slowest | At length | The run alone, mean |")
    print("|---|---|---|---|---|---|")
    for title, lengths in (f"{rising[0]} to {rising[-1]}", rising), ("Any up to 512", shuffled):
        new, again = zip(*((run_ms(model, n), run_ms(model, n)) for n in lengths), strict=True)
        print(
            f"| {title} | {statistics.mean(new):.2f} | {statistics.median(new):.2f} "
            f"| {max(new):.1f} | {lengths[new.index(max(new))]} | {statistics.mean(again):.2f} |"
        )


if __name__ == "__main__":
    main()
