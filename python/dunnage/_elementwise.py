"""Casts, choices and the functions of floats, which take integers as NumPy's sqrt does."""

from __future__ import annotations

from typing import Protocol

from . import _dtypes, _native
from ._device import Device
from ._dtypes import DTypeLike, as_dtype
from ._functions import FLOAT_FUNCTIONS, Binary, Unary, binary, unary
from ._operands import common_type, first_tensor, operand
from ._tensor import Operand, Tensor, queue, result, target


def astype(
    x: Tensor,
    dtype: DTypeLike,
    /,
    *,
    copy: bool = True,
    device: Device | str | None = None,
    saturate: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Floats round to nearest even; to integers they truncate and saturate, and NaN gives 0.

    With `saturate`, overflow of a float8 type gives its largest value.
    """
    if device is not None:
        x = first_tensor(x).to_device(device)
    on, wanted = queue(x), as_dtype(dtype)
    if not copy and out is None and wanted is x.dtype:
        return x
    return result(x, _native.cast(on, target(out), x._handle, wanted.code, saturate), out)


def rescale(
    x: Tensor,
    /,
    scale: Operand,
    bias: Operand | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """x × scale + bias as one contiguous pass, in float32 unless `scale` is a tensor of another
    type, and then cast to `dtype`."""
    on = queue(x)
    inner = scale.dtype if isinstance(scale, Tensor) else _dtypes.float32
    wanted = (
        as_dtype(dtype) if dtype is not None else inner if out is None else first_tensor(out).dtype
    )
    factor = operand(scale, x.device, inner)
    shift = None if bias is None else operand(bias, x.device, inner)
    return result(x, _native.rescale(on, target(out), x._handle, factor, shift, wanted.code), out)


def where(condition: Operand, x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    x, dtype = first_tensor(condition, x1, x2), common_type(x1, x2)
    chosen = operand(condition, x.device, _dtypes.bool)
    operands = operand(x1, x.device, dtype), operand(x2, x.device, dtype)
    return result(x, _native.where(queue(x), target(out), chosen, *operands), out)


def relu(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    return unary(Unary.RELU, x, out)


class FloatFunction(Protocol):
    def __call__(self, x: Tensor, /, *, out: Tensor | None = None) -> Tensor: ...


def _float_function(name: str, code: int) -> FloatFunction:
    def function(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
        return unary(code, x, out)

    function.__name__ = function.__qualname__ = name
    function.__module__ = "dunnage"
    return function


# sqrt, exp and the like: a function for each such row of the library's table. gelu covers two.
float_functions = {
    name: _float_function(name, code)
    for name, code in FLOAT_FUNCTIONS.items()
    if not name.startswith("gelu")
}
float_functions["arctan"] = float_functions["atan"]  # NumPy has both names.
exp, sqrt = float_functions["exp"], float_functions["sqrt"]


def gelu(x: Tensor, /, *, approximate: bool = False, out: Tensor | None = None) -> Tensor:
    return unary(Unary.GELU_TANH if approximate else Unary.GELU, x, out)


def leaky_relu(x: Tensor, /, alpha: float = 0.01, *, out: Tensor | None = None) -> Tensor:
    return unary(Unary.LEAKY_RELU, x, out, alpha)


def prelu(x: Tensor, slope: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """A leaky Relu whose slopes are broadcast against x."""
    return binary(Binary.PRELU, x, slope, out)


def hard_sigmoid(
    x: Tensor, /, alpha: float = 0.2, beta: float = 0.5, *, out: Tensor | None = None
) -> Tensor:
    return unary(Unary.HARD_SIGMOID, x, out, alpha, beta)
