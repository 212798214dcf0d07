"""Reductions along axes, by default all of them."""

from __future__ import annotations

import math

from . import _dtypes, _native
from ._creation import Integers, as_tuple, empty
from ._dtypes import DType, DTypeLike, as_dtype
from ._elementwise import sqrt
from ._functions import converted, deliver
from ._indexing import resolve_axis
from ._movement import pad
from ._operands import first_tensor
from ._tensor import Tensor, queue, result, target
from ._views import reshape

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


def _sum_type(x: Tensor, dtype: DTypeLike | None) -> DType:
    own = first_tensor(x).dtype
    if dtype is None:
        return {"f": own, "u": _dtypes.uint64}.get(own.kind, _dtypes.int64)
    return as_dtype(dtype)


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
    return deliver(_reduce(_SUM, converted(x, _sum_type(x, dtype)), axis, keepdims), out)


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


def cumsum(
    x: Tensor,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    exclusive: bool = False,
    reverse: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Running sums, of the type that `sum` gives. With no axis, in row-major order. An `exclusive`
    sum leaves out its own element, and `reverse` starts from the end."""
    summed = _sum_type(x, dtype)
    rows = reshape(x, -1) if axis is None else x
    # The kernel widens integers as it reads them.
    if not (x.dtype.kind in "biu" and summed.kind in "iu" and x.dtype.bits >= 8):
        rows = converted(rows, summed)
    sums = empty(rows.shape, summed, device=x.device) if rows.dtype is not summed else None
    made = _native.cumsum(queue(x), target(sums), rows._handle, axis or 0, exclusive, reverse)
    return deliver(converted(result(x, made), summed), out)


def cumulative_sum(
    x: Tensor,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The array API's form of `cumsum`. With `include_initial` the sums start with a zero."""
    if axis is None and first_tensor(x).ndim > 1:
        raise ValueError(f"x has rank {x.ndim}; expected an axis")
    sums = cumsum(x, axis, dtype=dtype)
    if include_initial:
        along = resolve_axis(axis or 0, sums.ndim)
        sums = pad(sums, [(int(a == along), 0) for a in range(sums.ndim)])
    return deliver(sums, out)
