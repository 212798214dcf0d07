"""Reductions along axes, by default all of them."""

from __future__ import annotations

import math

from . import _dtypes, _native
from ._creation import Integers, arange, as_tuple, empty
from ._dtypes import DTypeLike, as_dtype
from ._elementwise import sqrt, where
from ._functions import converted, deliver
from ._indexing import resolve_axis
from ._operands import first_tensor
from ._tensor import Tensor, queue, result
from ._views import expand_dims, moveaxis, reshape

_SUM, _MEAN, _MAX, _VARIANCE = range(1, 5)


def _axes(x: Tensor, axis: Integers | None) -> tuple[int, ...]:
    rank = first_tensor(x).ndim
    return tuple(range(rank) if axis is None else (resolve_axis(a, rank) for a in as_tuple(axis)))


def _count(x: Tensor, axis: Integers | None) -> int:
    return math.prod(x.shape[a] for a in _axes(x, axis))


def _reduce(kind: int, x: Tensor, axis: Integers | None, keepdims: bool) -> Tensor:
    axes = _axes(x, axis)
    reduced = _native.reduce(queue(x), None, kind, x._handle, axes)
    return result(x, reduced if keepdims else _native.squeeze(reduced, axes))


def _real(x: Tensor) -> Tensor:
    return x if first_tensor(x).dtype.kind == "f" else converted(x, _dtypes.float64)


def _reversed(x: Tensor) -> Tensor:
    """Turns the order of the type's values round, exactly. Doing it twice gives `x`."""
    if x.dtype.kind in "bf":
        return ~x if x.dtype.kind == "b" else -x
    return (-1 if x.dtype.kind == "i" else (1 << x.dtype.bits) - 1) - x


def sum(
    x: Tensor,
    /,
    axis: Integers | None = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """As in NumPy, integers are added in 64 bits by default."""
    own = first_tensor(x).dtype
    if dtype is None:
        dtype = {"f": own, "u": _dtypes.uint64}.get(own.kind, _dtypes.int64)
    return deliver(_reduce(_SUM, converted(x, as_dtype(dtype)), axis, keepdims), out)


def mean(
    x: Tensor,
    /,
    axis: Integers | None = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """As in NumPy, that of integers is a float64 by default."""
    real = _real(x) if dtype is None else converted(first_tensor(x), as_dtype(dtype))
    return deliver(_reduce(_MEAN, real, axis, keepdims), out)


def _variance(real: Tensor, axis: Integers | None, correction: float, keepdims: bool) -> Tensor:
    """In float32 or float64, so that its callers round once."""
    axes, count = _axes(real, axis), _count(real, axis)
    if real.dtype is _dtypes.float64:
        distance = real - mean(real, axis, keepdims=True)
        variance = mean(distance * distance, axis, keepdims=True)
    else:
        shape = tuple(1 if a in axes else extent for a, extent in enumerate(real.shape))
        variance = empty(shape, dtype=_dtypes.float32, device=real.device)
        _native.reduce(queue(real), variance._handle, _VARIANCE, real._handle, axes)
    if correction:
        variance = variance * (count / (count - correction) if count > correction else math.inf)
    return variance if keepdims else variance.squeeze(axes)


def var(
    x: Tensor,
    /,
    axis: Integers | None = None,
    *,
    correction: float = 0,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The squared distances from the mean, summed, over their count less `correction`."""
    real = _real(x)
    return deliver(converted(_variance(real, axis, correction, keepdims), real.dtype), out)


def std(
    x: Tensor,
    /,
    axis: Integers | None = None,
    *,
    correction: float = 0,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    real = _real(x)
    return deliver(converted(sqrt(_variance(real, axis, correction, keepdims)), real.dtype), out)


def max(
    x: Tensor, /, axis: Integers | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """NaN wins, here and in `min`."""
    if _count(x, axis) == 0:
        raise ValueError(f"shape {x.shape} has no elements to choose from along axis {axis}")
    return deliver(_reduce(_MAX, x, axis, keepdims), out)


def min(
    x: Tensor, /, axis: Integers | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    return deliver(_reversed(max(_reversed(first_tensor(x)), axis, keepdims=keepdims)), out)


def any(
    x: Tensor, /, axis: Integers | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    return deliver(_reduce(_MAX, converted(first_tensor(x), _dtypes.bool), axis, keepdims), out)


def all(
    x: Tensor, /, axis: Integers | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    return deliver(~any(first_tensor(x) == 0, axis, keepdims=keepdims), out)


def count_nonzero(
    x: Tensor, /, axis: Integers | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    return sum(converted(first_tensor(x), _dtypes.bool), axis, keepdims=keepdims, out=out)


def argmax(
    x: Tensor, /, axis: int | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """The position of the first maximum, or NaN. With no axis, in row-major order."""
    rows = reshape(x, -1) if axis is None else moveaxis(x, axis, -1)
    wins = (rows == max(rows, -1, keepdims=True)) | (rows != rows)
    first = min(where(wins, arange(rows.shape[-1], device=x.device), rows.shape[-1]), -1)
    return deliver(expand_dims(first, _axes(x, axis)) if keepdims else first, out)


def argmin(
    x: Tensor, /, axis: int | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    return argmax(_reversed(first_tensor(x)), axis, keepdims=keepdims, out=out)
