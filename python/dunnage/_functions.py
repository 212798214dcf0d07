"""The library's functions of one and of two elements, with NumPy's promotion of types."""

from __future__ import annotations

import enum
import math

from . import _dtypes, _native
from ._assignment import copy_into
from ._dtypes import DType
from ._operands import common_type, first_tensor, operand
from ._tensor import Operand, Tensor, handle, queue, result, target

# In the order of dunnage_unary and dunnage_binary.
Unary = enum.IntEnum(
    "Unary",
    "NEGATE RELU NOT SQRT EXP ERF TANH SIGMOID GELU GELU_TANH HARD_SWISH LEAKY_RELU HARD_SIGMOID",
)
Binary = enum.IntEnum(
    "Binary", "ADD SUBTRACT MULTIPLY DIVIDE MOD FMOD MIN MAX POW EQUAL LESS GREATER AND OR"
)


_COMPARISONS = (Binary.EQUAL, Binary.LESS, Binary.GREATER)
_OF_BOOLS = {
    Binary.ADD: Binary.OR,
    Binary.MAX: Binary.OR,
    Binary.MULTIPLY: Binary.AND,
    Binary.MIN: Binary.AND,
}


def converted(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype is dtype else result(x, operand(x, x._device, dtype))


def deliver(made: Tensor, out: Tensor | None) -> Tensor:
    """The end of an op that took several of the library's."""
    if out is None:
        return made
    if _native.shape(handle(out)) != made.shape:
        raise ValueError(f"out has shape {out.shape}; expected {made.shape}")
    if _dtypes.converts(made.dtype, out.dtype):
        _native.cast(queue(made), out._handle, made._handle, out.dtype.code, False)
    else:
        copy_into(out, made)
    return out


def unary(function: Unary, x: Tensor, out: Tensor | None = None, *constants: float) -> Tensor:
    on, into = queue(x), target(out)
    if function >= Unary.SQRT and x.dtype.kind != "f" and x.quantization is None:
        x = converted(x, _dtypes.float_for(x.dtype))
    if out is not None and _dtypes.converts(x.dtype, out.dtype):
        return deliver(unary(function, x, None, *constants), out)
    return result(x, _native.unary(on, into, function, x._handle, *constants), out)


def binary(
    function: Binary, a: Operand, b: Operand, out: Tensor | None = None, dtype: DType | None = None
) -> Tensor:
    x = first_tensor(a, b)
    on, into, dtype = queue(x), target(out), dtype or common_type(a, b)
    if dtype is _dtypes.bool:
        function = _OF_BOOLS.get(function, function)
        if function is Binary.SUBTRACT:
            raise TypeError("bools cannot be subtracted; use ^, or astype")
        if function not in (Binary.EQUAL, Binary.AND, Binary.OR):
            dtype = _dtypes.int8
    compares = function in _COMPARISONS
    if compares and not (_dtypes.fits(dtype, a) and _dtypes.fits(dtype, b)):
        # Every element is on the same side of such a number, as of an infinity.
        a, b = ((math.inf if v > 0 else -math.inf) if isinstance(v, int) else v for v in (a, b))
        dtype = _dtypes.float32
    operands = operand(a, x._device, dtype), operand(b, x._device, dtype)
    if out is not None and _dtypes.converts(_dtypes.bool if compares else dtype, out.dtype):
        return deliver(result(x, _native.binary(on, None, function, *operands)), out)
    return result(x, _native.binary(on, into, function, *operands), out)
