"""Rounding to whole numbers. The type stays, and so does the sign of a zero."""

from __future__ import annotations

from collections.abc import Callable

from . import _dtypes
from ._elementwise import where
from ._functions import Binary, binary, converted, deliver
from ._operands import first_tensor
from ._tensor import Tensor


def _whole(x: Tensor, out: Tensor | None, step: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """`step` is given the values and the nearest whole numbers, and gives those that are wanted."""
    if first_tensor(x).dtype.kind != "f":
        return binary(Binary.MAX, x, x, out)
    double = x.dtype is _dtypes.float64
    real = converted(x, x.dtype if double else _dtypes.float32)
    # From this size on all floats are whole, so adding it rounds a smaller one, half to even.
    limit = 2.0 ** (52 if double else 23)
    size = binary(Binary.MAX, real, -real)
    nearest = (size + limit) - limit
    whole = step(real, where(real < 0, -nearest, nearest))
    whole = where(size < limit, where(whole == 0, real * 0, whole), real)
    return deliver(converted(whole, x.dtype), out)


def round(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    """Halves go to the even neighbour."""
    return _whole(x, out, lambda real, near: near)


def floor(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    return _whole(x, out, lambda real, near: near - (near > real))


def ceil(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    return _whole(x, out, lambda real, near: near + (near < real))


def trunc(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    return _whole(
        x, out, lambda real, near: where(real < 0, near + (near < real), near - (near > real))
    )
