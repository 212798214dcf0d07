"""Axes and slices, as Python counts them."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from . import _native
from ._errors import OutOfRangeError

if TYPE_CHECKING:
    from ._native import Handle

_BEFORE_FIRST = -(2**63)


def resolve_axis(axis: int, rank: int) -> int:
    if not -rank <= operator.index(axis) < rank:
        raise OutOfRangeError(f"axis {axis} is out of range for rank {rank}")
    return operator.index(axis) % rank


def slice_axis(handle: Handle, axis: int, extent: int, item: slice) -> Handle:
    # The library clamps bounds as ONNX does, which is not quite as Python does.
    positions = range(extent)[item]
    if len(positions) <= 1:
        start = positions[0] if positions else 0
        return _native.slice(handle, axis, start, start + len(positions), 1)
    end = positions.stop if positions.stop >= 0 else _BEFORE_FIRST
    return _native.slice(handle, axis, positions.start, end, positions.step)
