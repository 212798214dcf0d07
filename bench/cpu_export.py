"""Exports the models that cpu_models.py times, with seeded weights.

Models that the folder has are left as they are.
"""

import itertools
from collections.abc import Callable
from pathlib import Path

import exporting
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional
from varied_export import UNet

Example = tuple[nn.Module, dict[str, Tensor]]


class Segmenter(nn.Module):  # type: ignore[misc]
    """The first U-Net's shape. It grows by transposed convolutions, or by bilinear resizing."""

    WIDTHS = (16, 32, 64, 128, 256)

    def __init__(self, bilinear: bool) -> None:
        super().__init__()
        pairs = [*itertools.pairwise(self.WIDTHS)]
        self.first, self.last = self.twice(3, self.WIDTHS[0]), nn.Conv2d(self.WIDTHS[0], 2, 1)
        self.down = nn.ModuleList(self.twice(a, b) for a, b in pairs)
        self.up = nn.ModuleList(self.twice(a + (b if bilinear else a), a) for a, b in pairs[::-1])
        self.grow = nn.ModuleList(
            nn.UpsamplingBilinear2d(scale_factor=2) if bilinear else nn.ConvTranspose2d(b, a, 2, 2)
            for a, b in pairs[::-1]
        )

    @staticmethod
    def twice(given: int, width: int) -> nn.Module:
        layers = [
            (nn.Conv2d(a, width, 3, 1, 1), nn.BatchNorm2d(width), nn.ReLU()) for a in (given, width)
        ]
        return nn.Sequential(*itertools.chain(*layers))

    def forward(self, x: Tensor) -> Tensor:
        x, skips = self.first(x), []
        for layer in self.down:
            skips.append(x)
            x = layer(functional.max_pool2d(x, 2))
        for grow, layer in zip(self.grow, self.up, strict=True):
            x = layer(torch.cat([skips.pop(), grow(x)], 1))
        classes: Tensor = self.last(x)
        return classes


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, *layers: nn.Module, skip: nn.Module | None = None) -> None:
        super().__init__()
        self.layers, self.skip = nn.Sequential(*layers), skip or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.skip(x) + self.layers(x)
        return y


class PictureAttention(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        heads = self.project(x.flatten(2).transpose(1, 2))[:, None].chunk(3, -1)
        tokens: Tensor = self.out(functional.scaled_dot_product_attention(*heads)[:, 0])
        return tokens.transpose(1, 2).reshape(x.shape)


def vae_decoder() -> nn.Module:
    """Stable Diffusion's, at half the width and with one block for each size."""

    def layer(given: int, width: int) -> list[nn.Module]:
        return [nn.GroupNorm(32, given), nn.SiLU(), nn.Conv2d(given, width, 3, 1, 1)]

    def block(given: int, width: int) -> nn.Module:
        skip = nn.Conv2d(given, width, 1) if given != width else None
        return Residual(*layer(given, width), *layer(width, width), skip=skip)

    attention = Residual(nn.GroupNorm(32, 256), PictureAttention(256))
    layers = [nn.Conv2d(4, 256, 3, 1, 1), block(256, 256), attention, block(256, 256)]
    for a, b in itertools.pairwise((256, 256, 128, 64)):
        layers += [nn.Upsample(scale_factor=2), nn.Conv2d(a, a, 3, 1, 1), block(a, b)]
    return nn.Sequential(*layers, *layer(64, 3))


def styliser() -> nn.Module:
    """Fast style transfer: wide windows on three channels, instance norms and reflected borders."""

    def layer(given: int, width: int, window: int, stride: int = 1) -> nn.Module:
        convolution = nn.Conv2d(given, width, window, stride, window // 2, padding_mode="reflect")
        return nn.Sequential(convolution, nn.InstanceNorm2d(width, affine=True), nn.ReLU())

    layers = [layer(3, 32, 9), layer(32, 64, 3, 2), layer(64, 128, 3, 2)]
    layers += [Residual(layer(128, 128, 3), layer(128, 128, 3)) for _ in range(3)]
    for a in (128, 64):
        layers += [nn.ConvTranspose2d(a, a // 2, 3, 2, 1, 1), nn.InstanceNorm2d(a // 2), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(32, 3, 9, 1, 4, padding_mode="reflect"), nn.Tanh())


def upscaler() -> nn.Module:
    layers = [(nn.Conv2d(a, 32, 3, 1, 1), nn.PReLU(32)) for a in (3, 32, 32, 32)]
    return nn.Sequential(*itertools.chain(*layers), nn.Conv2d(32, 12, 3, 1, 1), nn.PixelShuffle(2))


def generator() -> nn.Module:
    """DCGAN's."""
    layers = [nn.ConvTranspose2d(100, 512, 4)]
    for a, b in itertools.pairwise((512, 256, 128, 64, 3)):
        layers += [nn.BatchNorm2d(a), nn.ReLU(), nn.ConvTranspose2d(a, b, 4, 2, 1)]
    return nn.Sequential(*layers, nn.Tanh())


class FirstOutput(nn.Module):  # type: ignore[misc]
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.model(x)[0]
        return y


def published(name: str, **options: object) -> nn.Module:
    """A model of the transformers package."""
    kind = getattr(transformers, name)
    return FirstOutput(kind(kind.config_class(**options)))


def whisper_encoder() -> Example:
    config = transformers.WhisperConfig()  # Its defaults are Whisper-tiny's.
    encoder = FirstOutput(transformers.WhisperModel(config).encoder)
    return encoder, {"spectrum": torch.randn(1, 80, 3000)}


def picture(side: int) -> dict[str, Tensor]:
    return {"image": torch.randn(1, 3, side, side)}


EFFICIENTNET_B0 = {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280}
MINILM = {
    "hidden_size": 384,
    "num_hidden_layers": 6,
    "num_attention_heads": 12,
    "intermediate_size": 1536,
}

EXAMPLES: dict[str, Callable[[], Example]] = {
    "unet": lambda: (Segmenter(bilinear=False), picture(256)),
    "unet_bilinear": lambda: (Segmenter(bilinear=True), picture(256)),
    "unet_diffusion": lambda: (
        UNet(),
        {
            "latent": torch.randn(2, 4, 32, 32),
            "time": torch.tensor([9, 9]),
            "prompt": torch.randn(2, 77, 128),
        },
    ),
    "vae_decoder": lambda: (vae_decoder(), {"latent": torch.randn(1, 4, 16, 16)}),
    "styliser": lambda: (styliser(), picture(192)),
    "upscaler": lambda: (upscaler(), picture(256)),
    "dcgan": lambda: (generator(), {"noise": torch.randn(4, 100, 1, 1)}),
    "efficientnet_b0": lambda: (published("EfficientNetModel", **EFFICIENTNET_B0), picture(224)),
    "mobilenet_v2": lambda: (published("MobileNetV2Model", tf_padding=False), picture(224)),
    "resnet50": lambda: (published("ResNetModel"), picture(224)),
    "convnext_tiny": lambda: (published("ConvNextModel"), picture(224)),
    "swin_tiny": lambda: (published("SwinModel"), picture(224)),
    "segformer_b0": lambda: (published("SegformerForSemanticSegmentation"), picture(256)),
    "minilm": lambda: (published("BertModel", **MINILM), {"ids": torch.randint(999, (1, 128))}),
    "whisper_tiny_encoder": whisper_encoder,
}


def write(name: str, path: Path) -> None:
    model, inputs = EXAMPLES[name]()
    fixed = {port: (x, list[int]()) for port, x in inputs.items()}
    exporting.export(exporting.randomise(model), path, **fixed)


if __name__ == "__main__":
    exporting.main(__doc__, EXAMPLES, write)
