"""Comparisons, and the logic of their results. Any value but zero is true."""

from __future__ import annotations

from . import _dtypes
from ._functions import Binary, Unary, binary, converted, unary
from ._operands import first_tensor
from ._tensor import Operand, Tensor


def equal(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    return binary(Binary.EQUAL, x1, x2, out)


def less(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    return binary(Binary.LESS, x1, x2, out)


def greater(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    return binary(Binary.GREATER, x1, x2, out)


def not_equal(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    return logical_not(equal(x1, x2), out=out)


def less_equal(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    return logical_or(less(x1, x2), equal(x1, x2), out=out)


def greater_equal(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    return less_equal(x2, x1, out=out)


def isnan(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    return not_equal(x, x, out=out)


def isfinite(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    return equal(binary(Binary.MULTIPLY, x, 0), 0, out=out)


def isinf(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    return logical_xor(equal(x, x), isfinite(x), out=out)


def logical_and(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    return binary(Binary.AND, x1, x2, out, _dtypes.bool)


def logical_or(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    return binary(Binary.OR, x1, x2, out, _dtypes.bool)


def logical_xor(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    return logical_not(binary(Binary.EQUAL, x1, x2, None, _dtypes.bool), out=out)


def logical_not(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    return unary(Unary.NOT, converted(first_tensor(x), _dtypes.bool), out)
