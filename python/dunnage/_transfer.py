"""Between NumPy's arrays and tensor handles."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from . import _dtypes, _native
from ._device import Device, queue_of, tracing
from ._dtypes import DType

if TYPE_CHECKING:
    from ._native import Handle

_CONSTANTS_KEPT = 256


def stored_form(array: npt.NDArray[Any], *, packed: bool) -> tuple[DType, npt.NDArray[Any]]:
    """An array's type, and its elements as the library takes them, which is seldom a copy."""
    if not (array.dtype.isnative and array.flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    dtype = _dtypes.as_dtype(array.dtype)
    # Python's buffers know none of ml_dtypes' types.
    bits = array.view(f"u{array.itemsize}")
    if dtype.bits != 4:
        return dtype, np.ascontiguousarray(bits) if packed else bits
    nibbles = bits.reshape(-1)
    pairs = nibbles[0::2] & 0xF
    pairs[: nibbles.size // 2] |= nibbles[1::2] << 4
    return dtype, pairs


def array_for(dtype: DType, value: object) -> npt.NDArray[Any]:
    """A value as an array to be converted to this type. As in NumPy, Python's integers must fit."""
    if hasattr(value, "dtype"):
        return np.asarray(value)
    if _dtypes.in_numpy(dtype):
        return np.asarray(value, dtype)
    array = np.asarray(value)
    _dtypes.check_all_fit(dtype, array)
    return array


def create(
    device: Device, dtype: DType, shape: tuple[int, ...], *, exportable: bool = False
) -> Handle:
    if (trace := tracing.get()) is not None:
        return _native.graph_tensor(trace.graph, dtype.code, shape)
    # The CPU's memory is shared by its address.
    return _native.create(
        device._queue, dtype.code, shape, exportable and device.info.kind != "cpu"
    )


def upload_stored(device: Device, dtype: DType, shape: tuple[int, ...], buffer: object) -> Handle:
    if (trace := tracing.get()) is not None:
        return _native.graph_constant(trace.graph, dtype.code, shape, buffer)
    handle = _native.create(device._queue, dtype.code, shape)
    _native.write(device._queue, handle, buffer)
    return handle


def upload(device: Device, array: npt.NDArray[Any], dtype: DType | None = None) -> Handle:
    """The array on the device. Only a type that NumPy lacks is converted there."""
    if dtype is not None and _dtypes.in_numpy(dtype):
        array = array.astype(dtype.dtype, copy=False)
    found, stored = stored_form(array, packed=tracing.get() is not None)
    handle = upload_stored(device, found, array.shape, stored)
    if dtype is None or dtype is found:
        return handle
    return _native.cast(queue_of(device), None, handle, dtype.code, False)


def download_stored(device: Device, handle: Handle) -> npt.NDArray[np.uint8]:
    if tracing.get() is not None:
        raise TypeError("a tensor's values cannot be read while a function is being fused")
    stored = np.empty(_native.byte_count(handle), np.uint8)
    _native.read(device._queue, handle, stored)
    return stored


def download(device: Device, handle: Handle) -> npt.NDArray[Any]:
    dtype, shape = _dtypes.BY_CODE[_native.dtype(handle)], _native.shape(handle)
    numpy_type = dtype.dtype
    stored = download_stored(device, handle)
    if dtype.bits == 4:
        stored = np.stack([stored & 0xF, stored >> 4], axis=1).reshape(-1)[: math.prod(shape)]
    return stored.view(numpy_type).reshape(shape)


def number_for(dtype: DType, value: object) -> float:
    """A Python or NumPy number as the library takes it for an element of this type."""
    number = value.item() if isinstance(value, np.generic | np.ndarray) else value
    if not isinstance(number, int | float):
        raise TypeError(f"expected a number, not {type(value).__name__}")
    _dtypes.check_fits(dtype, number)
    return float(number) if dtype.kind == "f" else number


def constant(device: Device, dtype: DType, value: object) -> Handle:
    """A number as a tensor of rank 0, which must not be written or handed to the user."""
    number = number_for(dtype, value)
    if tracing.get() is not None:
        return upload(device, np.asarray(number), dtype)

    # An operand that comes again and again, as in `x * 2`, goes to the device once.
    kept, key = device._constants, (dtype.code, repr(number))
    if (handle := kept.get(key)) is None:
        if len(kept) >= _CONSTANTS_KEPT:
            kept.clear()
        handle = _native.create(device._queue, dtype.code, ())
        kept[key] = _native.fill(device._queue, handle, number)
    return handle
