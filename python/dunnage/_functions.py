"""The library's functions of one and of two elements, with NumPy's promotion of types."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

from . import _dtypes, _native
from ._assignment import copy_into
from ._dtypes import DType
from ._operands import common_type, first_tensor, operand
from ._tensor import Operand, Tensor, handle, queue, result, target

_UNARY_ROWS, _BINARY_ROWS = _native.functions()


class _Codes:
    """The values of a C enum, as attributes in capitals."""

    def __init__(self, rows: Iterable[tuple[int, str, int, int, int]]) -> None:
        self.__dict__.update((name.upper(), code) for code, name, *_ in rows)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> int: ...


Unary, Binary = _Codes(_UNARY_ROWS), _Codes(_BINARY_ROWS)

# The functions of one float that have no parameters, by name.
FLOAT_FUNCTIONS = {
    name: code for code, name, parameters, floats, _ in _UNARY_ROWS if floats and not parameters
}
_OF_FLOATS = {code for code, _, _, floats, _ in _UNARY_ROWS if floats}
_COMPARISONS = {code for code, *_, gives_bool in _BINARY_ROWS if gives_bool}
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


def unary(function: int, x: Tensor, out: Tensor | None = None, *constants: float) -> Tensor:
    on, into = queue(x), target(out)
    if function in _OF_FLOATS and x.dtype.kind != "f" and x.quantization is None:
        x = converted(x, _dtypes.float_for(x.dtype))
    if out is not None and _dtypes.converts(x.dtype, out.dtype):
        return deliver(unary(function, x, None, *constants), out)
    return result(x, _native.unary(on, into, function, x._handle, *constants), out)


def binary(
    function: int, a: Operand, b: Operand, out: Tensor | None = None, dtype: DType | None = None
) -> Tensor:
    x = first_tensor(a, b)
    on, into, dtype = queue(x), target(out), dtype or common_type(a, b)
    if dtype is _dtypes.bool:
        function = _OF_BOOLS.get(function, function)
        if function == Binary.SUBTRACT:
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
