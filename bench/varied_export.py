"""Fetches or exports the models that varied_models.py checks, each as a file of its own.

The detector, the U-Net and the LSTM are seeded. Models that the folder has are left as they are.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

import exporting
import onnx
import torch
from exporting import export
from huggingface_hub import hf_hub_download
from torch import Tensor, nn
from torch.nn import functional


def fetch_piper(path: Path) -> None:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    shutil.copyfile(hf_hub_download("rhasspy/piper-voices", voice), path)


def fetch_kokoro(path: Path) -> None:
    """The model with its spectrum as a second output, and beside it one that takes a spectrum."""
    model = onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    (stft,) = (node for node in model.graph.node if node.op_type == "STFT")
    port = onnx.helper.make_tensor_value_info(stft.output[0], onnx.TensorProto.FLOAT, [None] * 4)
    model.graph.output.append(port)
    onnx.save(model, path)
    model.graph.node.remove(stft)
    model.graph.input.append(model.graph.output.pop())
    onnx.save(model, path.with_name("kokoro_rest.onnx"))


def export_dinov2(path: Path) -> None:
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small", attn_implementation="eager")
    export(model, path, image=(torch.randn(1, 3, 224, 224), [0, 2, 3]))


class Suppression(torch.autograd.Function):  # type: ignore[misc]
    """ONNX's op, which PyTorch has only through torchvision. Tracing needs no more than a shape."""

    @staticmethod
    def forward(_: object, *inputs: Tensor) -> Tensor:
        return torch.zeros(1, 3, dtype=torch.int64)

    @staticmethod
    def symbolic(graph: torch.Graph, *inputs: torch.Value) -> torch.Value:
        return graph.op("NonMaxSuppression", *inputs)


class Detector(nn.Module):  # type: ignore[misc]
    """One stage with three scales, then a threshold, the best candidates, and suppression."""

    CLASSES, WIDTHS, THRESHOLD, CANDIDATES = 20, (3, 16, 32, 64, 128, 256), 0.5, 1000

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 3, 2, 1), nn.SiLU(), nn.Conv2d(b, b, 3, 1, 1), nn.SiLU())
            for a, b in zip(self.WIDTHS, self.WIDTHS[1:], strict=False)
        )
        self.heads = nn.ModuleList(nn.Conv2d(a, 4 + self.CLASSES, 1) for a in self.WIDTHS[-3:])
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, rows = [], []
        for stage in self.stages:
            features.append(x := stage(x))
        for stride, head, feature in zip((8, 16, 32), self.heads, features[-3:], strict=True):
            y = head(feature)[0].permute(1, 2, 0)
            grid = torch.meshgrid(torch.arange(y.shape[0]), torch.arange(y.shape[1]), indexing="ij")
            centre, reach = torch.stack(grid, -1) * stride, y[..., :4].exp() * 3 * stride
            parts = centre - reach[..., :2], centre + reach[..., 2:], (y[..., 4:] - 2).sigmoid()
            rows.append(torch.cat(parts, -1).flatten(0, 1))
        table = torch.cat(rows)
        scores, labels = table[:, 4:].max(-1)
        found = (scores > self.THRESHOLD).nonzero()[:, 0]
        found = found[scores[found].argsort(descending=True)[: self.CANDIDATES]]
        boxes, scores, labels = table[found, :4], scores[found], labels[found]
        apart = boxes + labels[:, None] * 4096  # Classes do not suppress each other.
        limits = torch.tensor([100]), torch.tensor([0.45])
        kept = Suppression.apply(apart[None], scores[None, None], *limits)[:, 2]
        return boxes[kept], scores[kept], labels[kept]


class Block(nn.Module):  # type: ignore[misc]
    """A U-Net's residual block, which attends to itself and to the prompt if it is wide."""

    def __init__(self, given: int, width: int) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.GroupNorm(16, a), nn.SiLU(), nn.Conv2d(a, width, 3, 1, 1))
            for a in (given, width)
        )
        self.step, self.skip = nn.Linear(128, width), nn.Conv2d(given, width, 1)
        self.attention = None
        if width == 128:
            self.attention = nn.TransformerDecoderLayer(
                width, 4, 4 * width, activation="gelu", batch_first=True, norm_first=True
            )

    def forward(self, x: Tensor, step: Tensor, prompt: Tensor) -> Tensor:
        x = self.skip(x) + self.second(self.first(x) + self.step(step)[..., None, None])
        if self.attention is None:
            return x
        tokens: Tensor = self.attention(x.flatten(2).transpose(1, 2), prompt)
        return tokens.transpose(1, 2).reshape(x.shape)


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.step = nn.Sequential(nn.Linear(64, 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU())
        self.first = nn.Conv2d(4, 64, 3, 1, 1)
        self.down = nn.ModuleList([Block(64, 64), Block(64, 128)])
        self.halve = nn.ModuleList(nn.Conv2d(a, a, 3, 2, 1) for a in (64, 128))
        self.middle = Block(128, 128)
        self.up = nn.ModuleList([Block(256, 128), Block(192, 64)])
        self.last = nn.Sequential(nn.GroupNorm(16, 64), nn.SiLU(), nn.Conv2d(64, 4, 3, 1, 1))

    def forward(self, latent: Tensor, time: Tensor, prompt: Tensor) -> Tensor:
        angles = time[:, None] * 1e-4 ** (torch.arange(32) / 32)
        step, x, skips = (
            self.step(torch.cat([angles.cos(), angles.sin()], -1)),
            self.first(latent),
            [],
        )
        for block, halve in zip(self.down, self.halve, strict=True):
            skips.append(block(x, step, prompt))
            x = halve(skips[-1])
        x = self.middle(x, step, prompt)
        for block in self.up:
            doubled = functional.interpolate(x, scale_factor=2.0)
            x = block(torch.cat([doubled, skips.pop()], 1), step, prompt)
        noise: Tensor = self.last(x)
        return noise


class Tagger(nn.Module):  # type: ignore[misc]
    """Two bidirectional layers over a batch of sentences with lengths of their own."""

    def __init__(self) -> None:
        super().__init__()
        self.table, self.tags = nn.Embedding(5000, 128), nn.Linear(512, 17)
        self.layers = nn.LSTM(128, 256, 2, batch_first=True, bidirectional=True)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        packed = nn.utils.rnn.pack_padded_sequence(self.table(ids), lengths, True, False)
        tags: Tensor = self.tags(nn.utils.rnn.pad_packed_sequence(self.layers(packed)[0], True)[0])
        return tags


EXPORTS: dict[str, Callable[[Path], None]] = {
    "piper": fetch_piper,
    "kokoro": fetch_kokoro,
    "dinov2": export_dinov2,
    "detector": lambda path: export(Detector(), path, image=(torch.randn(1, 3, 320, 320), [2, 3])),
    "unet": lambda path: export(
        UNet(),
        path,
        latent=(torch.randn(2, 4, 32, 32), []),
        time=(torch.tensor([9, 9]), []),
        prompt=(torch.randn(2, 77, 128), []),
    ),
    "lstm": lambda path: export(
        Tagger(),
        path,
        ids=(torch.ones(4, 9, dtype=torch.int64), [1]),
        lengths=(torch.tensor([5, 9, 2, 7]), []),
    ),
}


def write(name: str, path: Path) -> None:
    EXPORTS[name](path)


if __name__ == "__main__":
    exporting.main(__doc__, EXPORTS, write)
