"""Writing a value into a view."""

from __future__ import annotations

import numpy as np

from . import _dtypes, _native, _transfer
from ._operands import operand
from ._parameters import share_parameters
from ._tensor import Operand, Tensor, handle, queue, result


def copy_into(destination: Tensor, source: Tensor) -> None:
    try:
        _native.copy(queue(destination), destination._handle, handle(source))
    except ValueError:
        alike = share_parameters(source, destination)
        if alike is source:
            raise
        _native.copy(queue(destination), destination._handle, alike._handle)


def at_most_rank(value: Tensor, rank: int) -> Tensor:
    """As in NumPy, a value may have leading axes of extent 1 to spare."""
    if value.ndim <= rank:
        return value
    return result(value, _native.squeeze(value._handle, range(value.ndim - rank)))


def assign(destination: Tensor, value: Operand) -> None:
    """As NumPy's assignment. Real values are rounded to a quantized destination's parameters."""
    on, into, shape = queue(destination), destination._handle, destination.shape
    quantized = destination.quantization is not None
    dtype = _dtypes.float32 if quantized else destination.dtype
    if isinstance(value, int | float | np.generic):
        _native.fill(on, into, _transfer.number_for(dtype, value))
        return
    if not isinstance(value, Tensor):
        value = result(destination, operand(value, destination._device, dtype))
    value = at_most_rank(value, len(shape))

    if value.quantization is not None or (not quantized and value.dtype is dtype):
        copy_into(destination, value)
    elif quantized:
        _native.quantize(
            on, into, _native.broadcast(value._handle, shape), destination.dtype.code, None
        )
    else:
        _native.cast(on, into, _native.broadcast(value._handle, shape), dtype.code, False)
