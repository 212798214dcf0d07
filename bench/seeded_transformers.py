"""Transformers of the published kinds, with the inputs and outputs that optimum gives them."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from exporting import Example, export
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional

Entries = Sequence[Tensor]  # Keys and values.

LOWEST = torch.finfo(torch.float32).min
PARTS = "key", "value"


class Attention(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.size = heads, width // heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def split(self, x: Tensor) -> Tensor:
        return x.view(x.shape[0], x.shape[1], self.heads, self.size).transpose(1, 2)

    def entries(self, x: Tensor) -> Entries:
        return self.split(self.key(x)), self.split(self.value(x))

    def forward(self, x: Tensor, entries: Entries, bias: Tensor | None) -> Tensor:
        scores = self.split(self.query(x)) @ entries[0].transpose(2, 3) / math.sqrt(self.size)
        y = ((scores if bias is None else scores + bias).softmax(-1) @ entries[1]).transpose(1, 2)
        return self.out(y.reshape(y.shape[0], y.shape[1], self.heads * self.size))


class RootMeanSquareNorm(nn.LayerNorm):  # type: ignore[misc]
    def forward(self, x: Tensor) -> Tensor:
        return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.eps))


class Layer(nn.Module):  # type: ignore[misc]
    """Attention to itself, in a decoder perhaps to an encoder too, and two linear layers."""

    def __init__(self, width: int, heads: int, norm: type[nn.Module] = nn.LayerNorm) -> None:
        super().__init__()
        self.own, self.cross = Attention(width, heads), Attention(width, heads)
        self.norms = nn.ModuleList(norm(width) for _ in range(3))
        self.feed = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        y = self.norms[0](x)
        x = x + self.own(y, self.own.entries(y), bias)
        return x + self.feed(self.norms[2](x))

    def decode(
        self, x: Tensor, bias: Tensor, past: Entries, heard: Entries, padding: Tensor | None
    ) -> tuple[Tensor, Entries]:
        y = self.norms[0](x)
        present = self.own.entries(y)
        if past:
            present = [torch.cat(pair, 2) for pair in zip(past, present, strict=True)]
        x = x + self.own(y, present, bias)
        if heard:
            x = x + self.cross(self.norms[1](x), heard, padding)
        return x + self.feed(self.norms[2](x)), present


def padding_of(mask: Tensor) -> Tensor:
    return (1.0 - mask[:, None, None, :].float()) * LOWEST


def causal(positions: Tensor) -> Tensor:
    return torch.where(torch.arange(positions[-1] + 1) > positions[:, None], LOWEST, 0.0)


class Bert(nn.Module):  # type: ignore[misc]
    def __init__(self, words: int, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.words, self.kinds, self.places = (nn.Embedding(n, width) for n in (words, 2, 512))
        self.register_buffer("positions", torch.arange(512)[None])
        self.norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(Layer(width, heads) for _ in range(depth))

    def forward(self, ids: Tensor, mask: Tensor, kinds: Tensor) -> Tensor:
        places = self.places(self.positions[:, : ids.shape[1]])
        x, padding = self.norm(self.words(ids) + self.kinds(kinds) + places), padding_of(mask)
        for layer in self.layers:
            x = layer.norms[0](layer.own(x, layer.own.entries(x), padding) + x)
            x = layer.norms[2](layer.feed(x) + x)
        return x


class Dino(nn.Module):  # type: ignore[misc]
    """A vision transformer, whose table of positions is resized to fit the picture."""

    def __init__(self, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, 14, 14)
        self.token = nn.Parameter(torch.empty(1, 1, width))
        self.places = nn.Parameter(torch.empty(37 * 37, width))
        self.layers = nn.Sequential(*(Layer(width, heads) for _ in range(depth)))

    def forward(self, image: Tensor) -> Tensor:
        x, places = self.patches(image), self.places.view(1, 37, 37, -1).permute(0, 3, 1, 2)
        x = x + functional.interpolate(places, x.shape[2:], mode="bicubic")
        tokens = self.token.expand(x.shape[0], -1, -1), x.flatten(2).transpose(1, 2)
        return self.layers(torch.cat(tokens, 1))


class Listener(nn.Module):  # type: ignore[misc]
    """Whisper's encoder."""

    def __init__(self, frames: int, width: int, heads: int, depth: int) -> None:
        super().__init__()
        first, second = nn.Conv1d(80, width, 3, 1, 1), nn.Conv1d(width, width, 3, 2, 1)
        self.stem = nn.Sequential(first, nn.GELU(), second, nn.GELU())
        self.places = nn.Parameter(torch.empty(frames // 2, width))
        self.layers = nn.Sequential(*(Layer(width, heads) for _ in range(depth)))

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(self.stem(features).transpose(1, 2) + self.places)


class Distances(nn.Embedding):  # type: ignore[misc]
    """T5's bias, with a bucket for each short distance, and for long ones by their logarithm."""

    def forward(self, positions: Tensor) -> Tensor:
        exact = self.num_embeddings // 2
        distance = (positions[:, None] - torch.arange(positions[-1] + 1)).abs()
        # With this base no distance is on a bucket's edge, where rounding would decide.
        far = exact + (torch.log(distance.clamp(min=1) / (exact - 0.5)) / math.log(1.3)).long()
        buckets = torch.where(distance < exact, distance, far.clamp(max=2 * exact - 1))
        return super().forward(buckets).permute(2, 0, 1)[None]


class Reader(nn.Module):  # type: ignore[misc]
    """T5's encoder."""

    def __init__(self, words: int, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.words, self.distances = nn.Embedding(words, width), Distances(16, heads)
        self.layers = nn.ModuleList(Layer(width, heads, RootMeanSquareNorm) for _ in range(depth))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        x, bias = self.words(ids), self.distances(torch.arange(ids.shape[1])) + padding_of(mask)
        for layer in self.layers:
            x = layer(x, bias)
        return x


class Decoder(nn.Module):  # type: ignore[misc]
    """GPT-2, Whisper's decoder, or with `relative` T5's. The inputs' names tell its step."""

    def __init__(
        self, words: int, width: int, heads: int, depth: int, relative: bool = False
    ) -> None:
        super().__init__()
        norm = RootMeanSquareNorm if relative else nn.LayerNorm
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(1024, width)
        self.distances = Distances(16, heads) if relative else None
        self.layers = nn.ModuleList(Layer(width, heads, norm) for _ in range(depth))
        self.norm, self.entry = norm(width), (1, heads, 5, width // heads)
        self.names: list[str] = []

    def cache(self, prefix: str, *sides: str) -> list[str]:
        layers = range(len(self.layers))
        return [f"{prefix}.{i}.{side}{part}" for i in layers for side in sides for part in PARTS]

    def pasts(self, *sides: str) -> dict[str, Example]:
        names = self.cache("past_key_values", *sides)
        return {name: (torch.randn(self.entry), [0, 2]) for name in names}

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        given = dict(zip(self.names, inputs, strict=True))

        def past(layer: int, side: str) -> Entries:
            names = (f"past_key_values.{layer}.{side}{part}" for part in PARTS)
            return [given[name] for name in names if name in given]

        own = "" if "position_ids" in given else "decoder."
        ids, start = given["input_ids"], past(0, own)[0].shape[2] if past(0, own) else 0
        positions = torch.arange(start, start + ids.shape[1])
        x, bias, presents = self.words(ids), causal(positions), list[Tensor]()
        if self.distances is None:
            x = x + self.places(given.get("position_ids", positions))
        else:
            bias = bias + self.distances(positions)
        if "attention_mask" in given:
            bias = bias + padding_of(given["attention_mask"])
        mask, states = given.get("encoder_attention_mask"), given.get("encoder_hidden_states")
        padding = None if mask is None else padding_of(mask)
        for i, layer in enumerate(self.layers):
            new = [] if states is None else layer.cross.entries(states)
            x, present = layer.decode(x, bias, past(i, own), new or past(i, "encoder."), padding)
            presents += [*present, *new]
        return [self.norm(x) @ self.words.weight.T, *presents]

    def write(self, path: Path, sides: Sequence[str], **inputs: Example) -> None:
        self.names = [*inputs]
        export(self, path, ["logits", *self.cache("present", *sides)], **inputs)

    def write_merged(self, path: Path, **inputs: Example) -> None:
        """The first step and the later ones, as the branches of an If."""
        sides = "decoder.", "encoder."
        states = torch.randn(1, self.entry[2], self.words.embedding_dim), [0, 1]
        self.write(path, sides, **inputs, encoder_hidden_states=states)
        first = onnx.load(path)
        self.write(path, sides[:1], **inputs, **self.pasts(*sides))
        onnx.save(merge(first, onnx.load(path), (0, self.entry[1], 1, self.entry[3])), path)


def merge(first: onnx.ModelProto, later: onnx.ModelProto, empty: Sequence[int]) -> onnx.ModelProto:
    """The branches share their weights. The outputs that later steps lack have the empty shape."""
    outputs = [*first.graph.output]
    inputs = {port.name: port for model in (first, later) for port in model.graph.input}
    given = {port.name for port in later.graph.output}
    nothing = numpy_helper.from_array(np.zeros(empty, np.float32))
    lacking = [port.name for port in outputs if port.name not in given]
    later.graph.node.extend(helper.make_node("Constant", [], [n], value=nothing) for n in lacking)

    weights: dict[bytes, onnx.TensorProto] = {}
    branches = {}
    for key, graph in (("else_branch", first.graph), ("then_branch", later.graph)):
        names = {name: name for name in (*inputs, "")}
        for weight in graph.initializer:
            name, weight.name = weight.name, f"weight_{len(weights)}"
            names[name] = weights.setdefault(weight.raw_data, weight).name
        for node in graph.node:
            node.name = f"{key}{node.name}"
            for ends in (node.input, node.output):
                ends[:] = [names.get(name, f"{key}/{name}") for name in ends]
        ports = [helper.make_empty_tensor_value_info(f"{key}/{port.name}") for port in outputs]
        branches[key] = helper.make_graph(graph.node, key, [], ports)

    flag = helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    node = helper.make_node("If", [flag.name], [port.name for port in outputs])
    node.attribute.extend(helper.make_attribute(*pair) for pair in branches.items())
    for port in outputs:
        for axis, extent in enumerate(port.type.tensor_type.shape.dim):
            extent.dim_param = f"{port.name}_{axis}"
    graph = helper.make_graph(
        [node], "merged", [*inputs.values(), flag], outputs, [*weights.values()]
    )
    return helper.make_model(graph, opset_imports=first.opset_import, ir_version=first.ir_version)
