"""Python's subscripts as views."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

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


def _is_array(item: object) -> bool:
    if isinstance(item, bool | np.bool_):
        raise IndexError("a bool is not an index")
    return not isinstance(item, int | np.integer)


def _picks_lie_apart(items: tuple[object, ...]) -> bool:
    """Whether anything parts a key's integers and array. NumPy then puts the array's axes first."""
    places = [
        place
        for place, item in enumerate(items)
        if item is not None and item is not Ellipsis and not isinstance(item, slice)
    ]
    return places[-1] - places[0] >= len(places)


def subscript(handle: Handle, key: object) -> tuple[Handle, tuple[int, Any] | None]:
    """The view that a key selects, and the axis and the item of an array among its indices."""
    items = key if isinstance(key, tuple) else (key,)
    shape = _native.shape(handle)
    given = sum(item is not None and item is not Ellipsis for item in items)
    if given > len(shape):
        raise IndexError(f"{given} indices are too many for rank {len(shape)}")
    if sum(item is Ellipsis for item in items) > 1:
        raise IndexError("an index can have only one ellipsis")

    axis = old = 0
    array = None
    for item in items:
        if item is Ellipsis:
            axis, old = axis + len(shape) - given, old + len(shape) - given
        elif item is None:
            handle, axis = _native.unsqueeze(handle, (axis,)), axis + 1
        elif isinstance(item, slice):
            if item != slice(None):
                handle = slice_axis(handle, axis, shape[old], item)
            axis, old = axis + 1, old + 1
        elif not _is_array(item):
            if not -shape[old] <= item < shape[old]:
                raise OutOfRangeError(
                    f"index {item} is out of range for axis {old}, of extent {shape[old]}"
                )
            handle, old = _native.select(handle, axis, item), old + 1
        elif array is None:
            array, axis, old = (axis, item), axis + 1, old + 1
        else:
            raise IndexError("only one index can be an array; use gather_nd for more")
    if array is not None and _picks_lie_apart(items):
        others = (a for a in range(len(_native.shape(handle))) if a != array[0])
        return _native.permute(handle, (array[0], *others)), (0, array[1])
    return handle, array
