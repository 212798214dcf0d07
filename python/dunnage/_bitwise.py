"""Functions of the bits of integers and bools."""

from __future__ import annotations

from ._comparison import logical_and, logical_not, logical_or, logical_xor
from ._dtypes import DType
from ._functions import Binary, Unary, binary, unary
from ._operands import common_type, first_tensor
from ._tensor import Operand, Tensor


def _checked(dtype: DType) -> DType:
    if dtype.kind == "f":
        raise TypeError(f"bitwise functions and shifts take integers and bools, not {dtype}")
    return dtype


def _are_bools(x1: Operand, x2: Operand) -> bool:
    return _checked(common_type(x1, x2)).kind == "b"


def bitwise_and(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    if _are_bools(x1, x2):
        return logical_and(x1, x2, out=out)
    return binary(Binary.BITWISE_AND, x1, x2, out)


def bitwise_or(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    if _are_bools(x1, x2):
        return logical_or(x1, x2, out=out)
    return binary(Binary.BITWISE_OR, x1, x2, out)


def bitwise_xor(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    if _are_bools(x1, x2):
        return logical_xor(x1, x2, out=out)
    return binary(Binary.BITWISE_XOR, x1, x2, out)


def bitwise_invert(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    if _checked(first_tensor(x).dtype).kind == "b":
        return logical_not(x, out=out)
    return unary(Unary.BITWISE_NOT, x, out)


def bitwise_left_shift(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """A negative count, or one of the type's width or more, gives 0."""
    return binary(Binary.SHIFT_LEFT, x1, x2, out, _checked(common_type(x1, x2)))


def bitwise_right_shift(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The sign moves in. A negative count, or one of the type's width or more, leaves only that."""
    return binary(Binary.SHIFT_RIGHT, x1, x2, out, _checked(common_type(x1, x2)))
