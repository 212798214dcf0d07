"""A movement problem as `dunnage bench --json` describes it, and what is measured on it."""

from dataclasses import dataclass

HOT_POSITIONS = 256


@dataclass(frozen=True)
class Problem:
    """An op on a view: each axis cropped at both ends, then stepped, then all permuted."""

    name: str
    op: str  # copy, pad, concat, gather or pixel_shuffle
    dtype: str
    shape: list[int]
    input_offset: int
    output_offset: int
    crops: list[int]
    steps: list[int]
    order: list[int]
    margins: list[int]
    pad_mode: str
    axis: int
    parts: int
    later_extent: int
    indices: str  # shuffled, scattered, hot or consecutive
    picks: int  # The first so many of those indices; 0 for all.
    normalised: str | None

    @property
    def input_text(self) -> str:
        return f"{self.dtype} {'×'.join(map(str, self.shape))}"

    @property
    def input_shapes(self) -> list[list[int]]:
        later = [self.later_extent if i == self.axis else n for i, n in enumerate(self.shape)]
        return [self.shape] + [later] * max(self.parts - 1, 0)


@dataclass(frozen=True)
class Timings:
    """Seconds. Without a ceiling of its own, the one that `dunnage bench` measured is used."""

    peers: dict[str, float]
    ceiling: float | None = None


@dataclass(frozen=True)
class Row:
    problem: Problem
    shares: dict[str, float]  # Of the ceiling, Dunnage's first.

    @property
    def lead(self) -> float:
        ours, *peers = self.shares.values()
        return ours / max(peers)
