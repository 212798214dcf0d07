"""Tensors as a program's ports, which hold only stored values in runs of memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from . import _native
from ._packing import Packing, from_rows, to_rows

if TYPE_CHECKING:
    from ._native import Handle


class Meaning(NamedTuple):
    """What a tensor has besides its stored values. A graph's inputs and outputs have only those."""

    pieces: int  # The stored values, then any scale, then any zero point.
    axis: int
    block: int
    channels: int
    packing: Packing = None


def take_apart(x: Handle) -> tuple[list[Handle], Meaning]:
    channels, found = _native.channels(x), _native.quantization(x)
    if found is None:
        rows, packing = to_rows(x)
        return [rows], Meaning(1, 0, 0, channels, packing)
    both, axis, block = found
    pieces = [_native.with_quantization(x, None), *(p for p in both if p is not None)]
    return pieces, Meaning(len(pieces), axis, block, channels)


def put_together(pieces: list[Handle], meaning: Meaning) -> Handle:
    """Takes its pieces off the front of the list."""
    x, *found = (pieces.pop(0) for _ in range(meaning.pieces))
    if found:
        zero_point = found[1] if len(found) > 1 else None
        x = _native.with_quantization(x, (found[0], zero_point, meaning.axis, meaning.block))
    x = from_rows(x, meaning.packing)
    return x if meaning.channels < 0 else _native.with_channels(x, meaning.channels)


class Layout(NamedTuple):
    """A view within the run of elements that it spans, which is what a program is given."""

    dtype: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    span: int


def flatten(x: Handle) -> tuple[Handle, Layout]:
    shape, strides = _native.shape(x), _native.strides(x)
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    offset = -sum(reach for reach in reaches if reach < 0)
    span = 0 if 0 in shape else 1 + sum(map(abs, reaches))
    flat = _native.restride(x, (span,), (1,), _native.offset(x) - offset)
    return flat, Layout(_native.dtype(x), shape, strides, offset, span)
