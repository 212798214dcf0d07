"""Measures the tokens a second of a float16 ONNX decoder, through Python with a state.

Writes a seeded Llama in one of decode.py's shapes, spelled in plain ops as PyTorch's exporter
spells it, and the same shape as a GGUF file for llama.cpp's llama-bench if that is given. Each
figure is the median of several turns of 128 tokens, timed on the host's clock. llama-bench chooses
no token, so the runs are timed both alone and with NumPy's choice of each token.
"""

import argparse
import statistics
import time
from pathlib import Path

import dunnage
import numpy as np
import numpy.typing as npt
import onnx
from decode import SHAPES, TOKENS, Case, Shape, matrix, model_in, parse_and_run, time_peer
from onnx import TensorProto, helper, numpy_helper

HALF, SINGLE = TensorProto.FLOAT16, TensorProto.FLOAT


class Llama:
    """`op("Add", x, 1)` adds a node and gives its output's name. Numbers become constants."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.size = shape, shape.width // shape.heads
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", length])
            for name, length in (
                ("input_ids", "tokens"),
                ("attention_mask", "total"),
                ("position_ids", "tokens"),
            )
        ]
        self.outputs: list[onnx.ValueInfoProto] = []

    def constant(self, value: npt.ArrayLike) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def op(self, kind: str, *operands: npt.ArrayLike, **attributes: int | list[int]) -> str:
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        output = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output]))
        self.nodes[-1].attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        return output

    def output(self, name: str, x: str, shape: list[str | int]) -> None:
        self.nodes.append(helper.make_node("Identity", [x], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, HALF, shape))

    def linear(self, x: str, depth: int, columns: int) -> str:
        return self.op("MatMul", x, matrix("F16", columns, depth).T)

    def norm(self, x: str) -> str:
        x = self.op("Cast", x, to=SINGLE)
        mean = self.op("ReduceMean", self.op("Pow", x, np.float32(2)), [-1])
        root = self.op("Sqrt", self.op("Add", mean, np.float32(1e-5)))
        x = self.op("Cast", self.op("Mul", x, self.op("Div", np.float32(1), root)), to=HALF)
        return self.op("Mul", np.ones(self.shape.width, np.float16), x)

    def heads(self, x: str, count: int) -> str:
        x = self.linear(x, self.shape.width, count * self.size)
        return self.op("Transpose", self.op("Reshape", x, [0, 0, -1, self.size]), perm=[0, 2, 1, 3])

    def find_angles(self) -> list[str]:
        frequencies = 1e4 ** -(np.arange(0, self.size, 2, dtype=np.float32) / self.size)
        x = self.op("Unsqueeze", self.op("Cast", "position_ids", to=SINGLE), [1, 3])
        x = self.op("Mul", x, frequencies)
        x = self.op("Concat", x, x, axis=-1)
        return [self.op("Cast", self.op(kind, x), to=HALF) for kind in ("Cos", "Sin")]

    def find_mask(self) -> str:
        past = self.op("Gather", self.op("Shape", "past_key_values.0.key"), 2)
        total = self.op("Add", past, self.op("Gather", self.op("Shape", "input_ids"), 1))
        queries = self.op("Unsqueeze", self.op("Range", past, total, 1), [1])
        given = self.op("Unsqueeze", self.op("Cast", "attention_mask", to=TensorProto.BOOL), [1, 2])
        seen = self.op("And", self.op("LessOrEqual", self.op("Range", 0, total, 1), queries), given)
        return self.op("Where", seen, np.float16(0), np.finfo(np.float16).min)

    def rotate(self, x: str, cos: str, sin: str) -> str:
        first = self.op("Slice", x, [0], [self.size // 2], [3])
        second = self.op("Slice", x, [self.size // 2], [self.size], [3])
        partners = self.op("Concat", self.op("Neg", second), first, axis=-1)
        return self.op("Add", self.op("Mul", x, cos), self.op("Mul", partners, sin))

    def remember(self, name: str, x: str) -> str:
        """Appends to the past, and repeats each key head for the heads that share it."""
        past, key_heads = f"past_key_values.{name}", self.shape.key_heads
        shape: list[str | int] = ["batch", key_heads, "past", self.size]
        self.inputs.append(helper.make_tensor_value_info(past, HALF, shape))
        x = self.op("Concat", past, x, axis=-2)
        self.output(f"present.{name}", x, ["batch", key_heads, "total", self.size])
        batch, rest = self.op("Shape", x, end=1), self.op("Shape", x, start=2)
        grouped = self.op("Concat", batch, [key_heads, self.shape.heads // key_heads], rest, axis=0)
        x = self.op("Expand", self.op("Unsqueeze", x, [2]), grouped)
        return self.op("Reshape", x, self.op("Concat", batch, [self.shape.heads], rest, axis=0))

    def attend(self, x: str, layer: int, angles: list[str], mask: str) -> str:
        q = self.rotate(self.heads(x, self.shape.heads), *angles)
        k = self.remember(f"{layer}.key", self.rotate(self.heads(x, self.shape.key_heads), *angles))
        v = self.remember(f"{layer}.value", self.heads(x, self.shape.key_heads))
        root = np.float16(self.size**-0.25)
        k = self.op("Mul", self.op("Transpose", k, perm=[0, 1, 3, 2]), root)
        scores = self.op("Add", self.op("MatMul", self.op("Mul", q, root), k), mask)
        x = self.op("MatMul", self.op("Softmax", scores), v)
        x = self.op("Reshape", self.op("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, -1])
        return self.linear(x, self.shape.width, self.shape.width)

    def feed_forward(self, x: str) -> str:
        width, hidden = self.shape.width, self.shape.hidden
        gate = self.linear(x, width, hidden)
        gate = self.op("Mul", gate, self.op("Sigmoid", gate))
        return self.linear(self.op("Mul", gate, self.linear(x, width, hidden)), hidden, width)

    def model(self) -> onnx.ModelProto:
        words, width = self.shape.vocabulary, self.shape.width
        x = self.op("Gather", matrix("F16", words, width), "input_ids")
        angles, mask = self.find_angles(), self.find_mask()
        for layer in range(self.shape.layers):
            x = self.op("Add", x, self.attend(self.norm(x), layer, angles, mask))
            x = self.op("Add", x, self.feed_forward(self.norm(x)))
        self.output("logits", self.linear(self.norm(x), width, words), ["batch", "tokens", words])
        graph = helper.make_graph(self.nodes, "llama", self.inputs, self.outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def onnx_model_in(folder: Path, name: str) -> Path:
    path = folder / f"{name}-F16.onnx"
    if not path.exists():
        path.with_suffix(".part").write_bytes(Llama(SHAPES[name]).model().SerializeToString())
        path.with_suffix(".part").replace(path)
    return path


def time_turn(model: dunnage.Model, state: dunnage.State) -> tuple[float, float]:
    """Tokens a second, of the runs alone and in all. The first token is the prompt's."""
    state.reset()
    token, running, began = 1, 0.0, 0.0
    for length in range(TOKENS + 1):
        feed = {"input_ids": np.array([[token]]), "position_ids": np.array([[length]])}
        feed["attention_mask"] = np.ones((1, length + 1), np.int64)
        start = time.perf_counter()
        logits = model.run(feed, state=state)["logits"]
        running += time.perf_counter() - start
        token = int(logits[0, -1].argmax())
        if length == 0:
            running, began = 0.0, time.perf_counter()
    return TOKENS / running, TOKENS / (time.perf_counter() - began)


def run(arguments: argparse.Namespace, folder: Path) -> None:
    model = dunnage.Model(onnx_model_in(folder, arguments.shape), arguments.device)
    state = model.state()
    time_turn(model, state)
    turns = [time_turn(model, state) for _ in range(arguments.repeat)]
    alone, whole = map(statistics.median, zip(*turns, strict=True))
    cells = [arguments.shape, f"{alone:.0f}", f"{whole:.0f}", "", ""]
    if arguments.llama_bench:
        case = Case(arguments.shape, "F16")
        theirs = time_peer(arguments, model_in(folder, case), [case])[case]
        cells[-2:] = f"{theirs:.0f}", f"{whole / theirs:.2f}"
    print("| Model | Runs alone | With NumPy's argmax | llama.cpp | Ratio |\n|---|---|---|---|---|")
    print("|", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", nargs="?", choices=["tiny", "135M"], default="135M")
    parse_and_run(parser, run)


if __name__ == "__main__":
    main()
