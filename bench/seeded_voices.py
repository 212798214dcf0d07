"""Small voices with the ops of Piper's and of Kokoro, whose phonemes decide how long they last."""

import math

import torch
from seeded_transformers import Layer, padding_of
from torch import Tensor, nn
from torch.nn import functional

WIDTH = 64


def stretch(x: Tensor, durations: Tensor) -> Tensor:
    """Repeats each column of x as often as its duration says."""
    ends = durations.cumsum(0)[:, None]
    frames = torch.arange(durations.sum().long())
    return x @ ((frames < ends) & (frames >= ends - durations[:, None])).float()


class Vits(nn.Module):  # type: ignore[misc]
    """A text encoder, noisy durations, a flow, and a vocoder of transposed convolutions."""

    def __init__(self) -> None:
        super().__init__()
        self.table, self.encoder = nn.Embedding(256, WIDTH), Layer(WIDTH, 2)
        depthwise = nn.Conv1d(WIDTH, WIDTH, 3, padding=3, dilation=3, groups=WIDTH)
        self.timing = nn.Sequential(depthwise, nn.GELU(), nn.Conv1d(WIDTH, 1, 1))
        self.prior = nn.Conv1d(WIDTH, 2 * WIDTH, 1)
        self.flows = nn.ModuleList(nn.Conv1d(WIDTH // 2, WIDTH, 5, padding=2) for _ in range(2))
        self.grow = nn.ModuleList(nn.ConvTranspose1d(a, a // 2, 16, 8, 4) for a in (WIDTH, 32))
        self.refine = nn.ModuleList(nn.Conv1d(a, a, 7, padding=9, dilation=3) for a in (32, 16))
        self.last = nn.Conv1d(16, 1, 7, padding=3)

    def forward(self, ids: Tensor, lengths: Tensor, scales: Tensor) -> Tensor:
        mask = torch.arange(ids.shape[1]) < lengths[:, None]
        x = self.encoder(self.table(ids) * math.sqrt(WIDTH), padding_of(mask)).transpose(1, 2)
        timing = self.timing(x)[0, 0]
        timing = timing + torch.randn_like(timing) * scales[2]
        inside = timing.abs() < 1  # VITS's spline picks its values out in this way.
        timing[inside] = functional.softplus(timing[inside])
        durations = (timing.exp() * mask[0] * scales[1]).ceil()
        mean, spread = stretch(self.prior(x), durations).chunk(2, 1)
        x = mean + torch.randn_like(mean) * spread.exp() * scales[0]
        for flow in self.flows:
            kept, moved = x.flip(1).chunk(2, 1)
            signal, gate = flow(kept).chunk(2, 1)
            x = torch.cat([kept, moved - signal.tanh() * gate.sigmoid()], 1)
        for grow, refine in zip(self.grow, self.refine, strict=True):
            x = grow(functional.leaky_relu(x, 0.1))
            x = x + refine(functional.leaky_relu(x, 0.1))
        return self.last(x).tanh()


class Kokoro(nn.Module):  # type: ignore[misc]
    """LSTMs give the durations and the pitch, and the spectrum of a sine at that pitch is shaped.

    Its spectrum stays in real and imaginary parts, whose rounding does no harm, unlike a phase's.
    """

    WINDOW, HOP, SAMPLES = 20, 5, 60  # The last of a frame.

    def __init__(self) -> None:
        super().__init__()
        self.table, self.style = nn.Embedding(178, WIDTH), nn.Linear(256, 2 * WIDTH)
        self.text, self.prosody = (
            nn.LSTM(WIDTH, WIDTH // 2, batch_first=True, bidirectional=True) for _ in range(2)
        )
        self.timing, self.pitch = nn.Linear(WIDTH, 10), nn.Linear(WIDTH, 1)
        steps, parts = self.SAMPLES // self.HOP, self.WINDOW + 2
        self.grow = nn.ConvTranspose1d(WIDTH, WIDTH, 2 * steps, steps, steps // 2)
        self.source, self.norm = nn.Conv1d(parts, WIDTH, 1), nn.InstanceNorm1d(WIDTH, affine=True)
        self.last = nn.Conv1d(WIDTH, parts, 7, padding=3)
        self.inverse = nn.ConvTranspose1d(parts, 1, self.WINDOW, self.HOP)

    def forward(self, ids: Tensor, style: Tensor, speed: Tensor) -> Tensor:
        x = self.text(self.table(ids) * math.sqrt(WIDTH))[0]
        durations = ((4 * self.timing(x)).sigmoid().sum(-1) / speed).round().clamp(min=1)[0]
        x = self.prosody(stretch(x.transpose(1, 2), durations).transpose(1, 2))[0]
        turns = (self.pitch(x).sigmoid().cumsum(1) * 2 * math.pi).transpose(1, 2)
        sine = functional.interpolate(turns, scale_factor=self.SAMPLES, mode="linear").sin()
        sine = functional.pad(sine, [self.WINDOW // 2] * 2, "reflect").view(1, -1)
        window = torch.hann_window(self.WINDOW)
        spectrum = torch.stft(
            sine, self.WINDOW, self.HOP, window=window, center=False, return_complex=False
        )
        x = functional.pad(self.grow(x.transpose(1, 2)), [1, 0], "reflect")
        x = x + self.source(torch.cat(spectrum.unbind(-1), 1))
        gain, shift = self.style(style)[..., None].chunk(2, 1)
        x = (1 + gain) * self.norm(x) + shift
        size, phase = self.last(x + x.sin() ** 2).chunk(2, 1)
        parts = size.exp() * phase.cos(), size.exp() * phase.sin()
        return self.inverse(torch.cat(parts, 1))[:, 0]
