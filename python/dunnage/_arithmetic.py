"""Arithmetic, with NumPy's broadcasting and its promotion of types."""

from __future__ import annotations

from . import _dtypes
from ._elementwise import where
from ._functions import Binary, Unary, binary, converted, deliver, unary
from ._operands import common_type, first_tensor, operand
from ._rounding import round
from ._tensor import Operand, Tensor, result


def add(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    return binary(Binary.ADD, x1, x2, out)


def subtract(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    return binary(Binary.SUBTRACT, x1, x2, out)


def multiply(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    return binary(Binary.MULTIPLY, x1, x2, out)


def divide(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """As in NumPy, integers are divided as float64."""
    dtype = common_type(x1, x2)
    return binary(Binary.DIVIDE, x1, x2, out, dtype if dtype.kind == "f" else _dtypes.float64)


def trunc_divide(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """As `divide`, but integers stay integers, rounded towards zero."""
    return binary(Binary.DIVIDE, x1, x2, out)


def floor_divide(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The quotient that goes with `remainder`, as Python's //."""
    x, dtype = first_tensor(x1, x2), common_type(x1, x2)
    a, b = (result(x, operand(each, x.device, dtype)) for each in (x1, x2))
    if dtype.kind in "bu":
        return trunc_divide(a, b, out=out)
    if dtype.kind == "f" and dtype.bits < 32:
        a, b = converted(a, _dtypes.float32), converted(b, _dtypes.float32)

    quotient, left = trunc_divide(a, b), fmod(a, b)
    below_zero = converted((left != 0) & ((left < 0) ^ (b < 0)), a.dtype)
    if dtype.kind == "i":
        return subtract(quotient, below_zero, out=out)
    # The floor of the rounded quotient could be one too high. This one is whole but for rounding.
    nearly = (a - left) / b - below_zero
    whole = round(nearly)
    whole -= converted(whole - nearly == 0.5, a.dtype)
    floored = where(b == 0, quotient, where(nearly == 0, quotient * 0, whole))
    return deliver(converted(floored, dtype), out)


def remainder(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """With the divisor's sign."""
    return binary(Binary.MOD, x1, x2, out)


def fmod(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """With the dividend's sign."""
    return binary(Binary.FMOD, x1, x2, out)


def minimum(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    return binary(Binary.MIN, x1, x2, out)


def maximum(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    return binary(Binary.MAX, x1, x2, out)


def pow(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    return binary(Binary.POW, x1, x2, out)


def negative(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    if first_tensor(x).dtype is _dtypes.bool:
        raise TypeError("bools cannot be negated; use ~")
    return unary(Unary.NEGATE, x, out)


def positive(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    return first_tensor(x).copy() if out is None else deliver(first_tensor(x), out)


def abs(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    kind = first_tensor(x).dtype.kind
    if kind in "bu":
        return maximum(x, x, out=out)
    if kind == "i":
        return maximum(x, -x, out=out)
    return add(maximum(x, -x), 0, out=out)  # −0 + 0 is +0.


def sign(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    ones = where(first_tensor(x) > 0, 1, x)
    return deliver(ones if x.dtype.kind in "bu" else where(x < 0, -1, ones + 0), out)


def square(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    return multiply(x, x, out=out)


def clip(
    x: Tensor,
    /,
    min: Operand | None = None,
    max: Operand | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """A Python integer past the type's range is no bound."""
    dtype = first_tensor(x).dtype
    if isinstance(min, int) and min < 0 and not _dtypes.fits(dtype, min):
        min = None
    if isinstance(max, int) and max > 0 and not _dtypes.fits(dtype, max):
        max = None
    if max is None:
        return maximum(x, x if min is None else min, out=out)
    return minimum(x if min is None else maximum(x, min), max, out=out)
