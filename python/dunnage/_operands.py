"""How numbers, arrays and tensors of other types become an op's operands."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from . import _dtypes, _native, _transfer
from ._device import Device, queue_of
from ._dtypes import DType
from ._tensor import Operand, Tensor

if TYPE_CHECKING:
    from ._native import Handle


def is_number(value: object) -> bool:
    """NumPy's float64 is a Python float too, but has a type of its own."""
    return isinstance(value, int | float) and not isinstance(value, np.generic)


def operand(value: Operand, device: Device, dtype: DType) -> Handle:
    """A value to be read, as a tensor of this type."""
    if isinstance(value, Tensor):
        if value.dtype is dtype:
            return value._handle
        return _native.cast(queue_of(device), None, value._handle, dtype.code, False)
    if isinstance(value, int | float | np.generic):
        return _transfer.constant(device, dtype, value)
    return _transfer.upload(device, _transfer.array_for(dtype, value), dtype)


def index_handle(indices: Operand, device: Device) -> Handle:
    if isinstance(indices, Tensor):
        return indices._handle
    array = np.asarray(indices)
    if array.size == 0:
        array = array.astype(np.int64)
    if array.dtype.kind not in "iu":
        raise IndexError(f"indices are {array.dtype}; expected integers")
    return _transfer.upload(device, array)


def type_of(value: Operand) -> DType:
    return value.dtype if isinstance(value, Tensor) else _dtypes.as_dtype(np.asarray(value).dtype)


def floats(x: Operand, like: Tensor) -> Handle:
    """A tensor keeps its type, and an array's float64 becomes float32."""
    dtype = type_of(x)
    if dtype is _dtypes.float64 and not isinstance(x, Tensor):
        dtype = _dtypes.float32
    return operand(x, like.device, dtype)


def integers(name: str, x: Operand, like: Tensor) -> Handle:
    """As int32. Those that do not fit stay out of range, where a cast would wrap them into it."""
    dtype, most = type_of(x), 2**31 - 1
    if dtype.kind not in "iu":
        raise TypeError(f"{name} is {dtype.name}; expected integers")
    if dtype.bits >= 32 and dtype is not _dtypes.int32:
        x = (x if isinstance(x, Tensor) else np.asarray(x, np.float64)).clip(-1, most)
        x = x if isinstance(x, Tensor) else x.astype(np.int32)
    return operand(x, like.device, _dtypes.int32)


def common_type(a: Operand, b: Operand) -> DType:
    if is_number(a) and not is_number(b):
        a, b = b, a
    if is_number(b):
        return _dtypes.promote_number(type_of(a), b)  # type: ignore[arg-type]
    return _dtypes.promote(type_of(a), type_of(b))


def first_tensor(*values: object) -> Tensor:
    for value in values:
        if isinstance(value, Tensor):
            return value
    found = " or ".join(dict.fromkeys(type(value).__name__ for value in values)) or "nothing"
    raise TypeError(f"expected a dunnage.Tensor, not {found}; use dunnage.asarray")
