"""`x[key]`, as in NumPy: a view, and then a gather or a scatter if the key has arrays."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _dtypes, _native
from ._assignment import assign, at_most_rank
from ._elementwise import where
from ._errors import OutOfRangeError
from ._functions import converted
from ._gather import gather_nd, scatter_nd, take
from ._indexing import slice_axis
from ._movement import stack
from ._operands import first_tensor, index_handle, operand
from ._tensor import Operand, Tensor, result
from ._views import broadcast_to, expand_dims, moveaxis

Indices: TypeAlias = Tensor | npt.NDArray[Any]


class _Selection(NamedTuple):
    view: Tensor  # What the key's slices and integers leave.
    picks: dict[int, Indices]  # By axis of the view.
    place: int  # Where the axes that the picks broadcast to go in the result.


def _as_item(item: Any) -> Any:  # noqa: ANN401
    """None, an ellipsis, a slice, an int, or an array or tensor of integers or of bools."""
    if item is None or item is Ellipsis or isinstance(item, slice) or type(item) is int:
        return item
    if not isinstance(item, Tensor):
        if (
            hasattr(item, "__index__")
            and not isinstance(item, bool | np.bool_ | np.ndarray)
            and not hasattr(item, "__len__")
        ):
            return operator.index(item)
        listed, item = not hasattr(item, "dtype"), np.asarray(item)
        item = item.astype(np.int64) if listed and item.size == 0 else item
    if item.dtype.kind not in "biu":
        raise IndexError(
            f"an index is {item.dtype}; expected integers, bools, a slice, ... or None"
        )
    return item


def _is_mask(item: object) -> bool:
    return isinstance(item, Tensor | np.ndarray) and item.dtype.kind == "b"


def _axes_taken(item: Any) -> int:  # noqa: ANN401
    return 0 if item is None or item is Ellipsis else item.ndim if _is_mask(item) else 1


def _check_index(index: int, axis: int, extent: int) -> None:
    if not -extent <= index < extent:
        raise OutOfRangeError(f"index {index} is out of range for axis {axis}, of extent {extent}")


def _check_mask(mask: Indices, axis: int, shape: tuple[int, ...]) -> None:
    if mask.shape != (covered := shape[axis : axis + mask.ndim]):
        raise IndexError(f"the mask at axis {axis} has shape {mask.shape}; expected {covered}")


def _lie_apart(items: list[Any]) -> bool:
    """Whether anything parts a key's integers and arrays. NumPy then puts their axes first."""
    places = [p for p, item in enumerate(items) if isinstance(item, int | Tensor | np.ndarray)]
    return places[-1] - places[0] >= len(places)


def _items(key: object) -> list[Any]:
    return [_as_item(item) for item in (key if isinstance(key, tuple) else (key,))]


def _select(x: Tensor, items: list[Any]) -> _Selection:
    view, shape, given = x._handle, x.shape, sum(map(_axes_taken, items))
    if given > len(shape):
        raise IndexError(f"{given} indices are too many for rank {len(shape)}")
    if sum(item is Ellipsis for item in items) > 1:
        raise IndexError("an index can have only one ellipsis")

    axis = old = 0  # In the view, and in `x`.
    picks: dict[int, Indices] = {}
    for item in items:
        if item is Ellipsis:
            axis, old = axis + len(shape) - given, old + len(shape) - given
        elif item is None:
            view, axis = _native.unsqueeze(view, (axis,)), axis + 1
        elif isinstance(item, slice):
            if item != slice(None):
                view = slice_axis(view, axis, shape[old], item)
            axis, old = axis + 1, old + 1
        elif isinstance(item, int):
            _check_index(item, old, shape[old])
            view, old = _native.select(view, axis, item), old + 1
        elif _is_mask(item):
            _check_mask(item, old, shape)
            if item.ndim == 0:
                view = _native.unsqueeze(view, (axis,))
            # The result's shape depends on the mask, so a tensor's is read here.
            picks |= enumerate(np.atleast_1d(np.asarray(item)).nonzero(), axis)
            axis, old = axis + max(item.ndim, 1), old + item.ndim
        else:
            if isinstance(item, np.ndarray) and item.size:
                _check_index(int(item.min()), old, shape[old])
                _check_index(int(item.max()), old, shape[old])
            picks[axis], axis, old = item, axis + 1, old + 1
    return _Selection(result(x, view), picks, 0 if not picks or _lie_apart(items) else min(picks))


def _by_coordinates(selection: _Selection) -> tuple[Tensor, Tensor]:
    """The view with the picked axes first, and the coordinates on those axes."""
    view, picks, _ = selection
    shapes = [each.shape for each in picks.values()]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError(f"indices of shapes {shapes} do not broadcast together") from None
    columns = [result(view, operand(each, view.device, _dtypes.int64)) for each in picks.values()]
    coordinates = stack([broadcast_to(column, shape) for column in columns], -1)
    return moveaxis(view, picks, range(len(picks))), coordinates


def read(x: Tensor, key: object) -> Tensor:
    view, picks, place = selection = _select(x, _items(key))
    if not picks:
        return view
    if len(picks) == 1:
        ((axis, indices),) = picks.items()
        return take(moveaxis(view, axis, place), indices, place)
    source, coordinates = _by_coordinates(selection)
    rank = coordinates.ndim - 1
    return moveaxis(gather_nd(source, coordinates), range(rank), range(place, place + rank))


def _fill_where(x: Tensor, mask: Indices, value: Operand) -> None:
    """Needs no count of the mask's elements, and so no wait."""
    _check_mask(mask, 0, x.shape)
    chosen = result(x, operand(mask, x.device, _dtypes.bool))
    filling = result(x, operand(value, x.device, x.dtype))
    where(expand_dims(chosen, range(mask.ndim, x.ndim)), filling, x, out=x)


def write(x: Tensor, key: object, value: Operand) -> None:
    items = _items(key)
    if len(items) == 1 and _is_mask(items[0]) and np.ndim(value) == 0 and not x.quantization:
        _fill_where(x, items[0], value)
        return
    view, picks, place = selection = _select(x, items)
    if not picks:
        assign(view, value)
        return

    destination, coordinates = _by_coordinates(selection)
    picked, rest = coordinates.shape[:-1], destination.shape[len(picks) :]
    if not isinstance(value, Tensor):
        value = result(x, operand(value, x.device, _dtypes.float32 if x.quantization else x.dtype))
    shape = (*rest[:place], *picked, *rest[place:])
    spread = broadcast_to(at_most_rank(value, len(shape)), shape)
    updates = moveaxis(spread, range(place, place + len(picked)), range(len(picked)))
    scatter_nd(destination, coordinates, updates, out=destination)


def nonzero(x: Tensor, /) -> tuple[Tensor, ...]:
    """The coordinates of the true elements, a tensor for each axis. Reads `x` to find them."""
    if first_tensor(x).ndim == 0:
        raise ValueError("a tensor of rank 0 has no coordinates")
    found = converted(x, _dtypes.bool).numpy().nonzero()
    return tuple(result(x, index_handle(each, x.device)) for each in found)
