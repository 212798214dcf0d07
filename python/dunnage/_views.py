"""Views: tensors over the same memory, which move nothing."""

import itertools
from collections.abc import Iterable

import numpy as np

from . import _native
from ._creation import Integers, as_tuple, is_several
from ._indexing import resolve_axis, slice_axis
from ._operands import first_tensor
from ._tensor import Tensor, handle, queue, result


def reshape(x: Tensor, /, shape: Integers, *, copy: bool | None = None) -> Tensor:
    """A view where strides allow one, and else a copy. `copy` demands one or the other."""
    if copy is False:
        return result(x, _native.reshape(handle(x), as_tuple(shape)))
    source = _native.copy(queue(x), None, x._handle) if copy else handle(x)
    return result(x, _native.reshape_or_copy(queue(x), source, as_tuple(shape)))


def ravel(x: Tensor, /) -> Tensor:
    """Of rank 1: a view where strides allow one, and else a copy."""
    return reshape(x, -1)


def permute_dims(x: Tensor, /, axes: Iterable[int]) -> Tensor:
    return result(x, _native.permute(handle(x), as_tuple(axes)))


def matrix_transpose(x: Tensor, /) -> Tensor:
    return first_tensor(x).mT


def moveaxis(x: Tensor, source: Integers, destination: Integers, /) -> Tensor:
    rank = first_tensor(x).ndim
    moved, places = (
        [resolve_axis(a, rank) for a in as_tuple(axes)] for axes in (source, destination)
    )
    if len(moved) != len(places) or len(set(places)) != len(places):
        raise ValueError("source and destination must be as many axes, none of them repeated")
    order = [axis for axis in range(rank) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return permute_dims(x, order)


def swapaxes(x: Tensor, /, axis1: int, axis2: int) -> Tensor:
    order = list(range(first_tensor(x).ndim))
    a, b = resolve_axis(axis1, x.ndim), resolve_axis(axis2, x.ndim)
    order[a], order[b] = b, a
    return permute_dims(x, order)


def squeeze(x: Tensor, /, axis: Integers | None = None) -> Tensor:
    axes = (
        [a for a, extent in enumerate(first_tensor(x).shape) if extent == 1]
        if axis is None
        else as_tuple(axis)
    )
    return result(x, _native.squeeze(handle(x), axes))


def expand_dims(x: Tensor, /, axis: Integers = 0) -> Tensor:
    return result(x, _native.unsqueeze(handle(x), as_tuple(axis)))


def flip(x: Tensor, /, axis: Integers | None = None) -> Tensor:
    return result(x, _native.flip(handle(x), range(x.ndim) if axis is None else as_tuple(axis)))


def broadcast_to(x: Tensor, /, shape: Integers) -> Tensor:
    """A view that repeats elements, and so can be read but not written."""
    return result(x, _native.broadcast(handle(x), as_tuple(shape)))


def broadcast_arrays(*arrays: Tensor) -> tuple[Tensor, ...]:
    shape = np.broadcast_shapes(*(first_tensor(x).shape for x in arrays))
    return tuple(broadcast_to(x, shape) for x in arrays)


def split(x: Tensor, /, indices_or_sections: Integers, axis: int = 0) -> list[Tensor]:
    """Cuts before the given positions, or into a number of parts: 10 into 4 is 3, 3, 3, 1."""
    if not is_several(indices_or_sections):
        (count,) = as_tuple(indices_or_sections)
        return [result(x, part) for part in _native.split(handle(x), axis, count)]
    extent = first_tensor(x).shape[resolve_axis(axis, x.ndim)]
    bounds = itertools.pairwise([None, *as_tuple(indices_or_sections), None])
    return [result(x, slice_axis(handle(x), axis, extent, slice(*pair))) for pair in bounds]


def unstack(x: Tensor, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    extent = first_tensor(x).shape[resolve_axis(axis, x.ndim)]
    return tuple(result(x, _native.select(handle(x), axis, i)) for i in range(extent))


def as_strided(
    x: Tensor, /, shape: Integers, strides: Integers, offset: int | None = None
) -> Tensor:
    """Any view that stays within the storage. Strides and offset count elements."""
    start = first_tensor(x).offset if offset is None else offset
    return result(x, _native.restride(handle(x), as_tuple(shape), as_tuple(strides), start))


def with_channels(x: Tensor, /, channels: int | None) -> Tensor:
    """The same elements taken as blocked, with this many true channels, or as not blocked."""
    return result(x, _native.with_channels(handle(x), -1 if channels is None else channels))


def shares_memory(a: Tensor, b: Tensor, /) -> bool:
    return _native.can_overlap(handle(a), handle(b))
