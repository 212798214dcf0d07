"""Making tensors."""

from collections.abc import Iterable
from typing import SupportsIndex, TypeAlias, TypeGuard

import numpy as np

from . import _native, _transfer
from ._device import Device, default_device, tracing
from ._dtypes import DTypeLike, as_dtype
from ._tensor import Operand, Tensor, assign, queue, result

Integers: TypeAlias = int | Iterable[int]


def is_several(values: Integers) -> TypeGuard[Iterable[int]]:
    return isinstance(values, Iterable) and getattr(values, "ndim", None) != 0


def as_tuple(values: Integers) -> tuple[int, ...]:
    if is_several(values):
        return tuple(values)
    if not isinstance(values, SupportsIndex):
        raise TypeError(f"expected an integer or several, not {type(values).__name__}")
    return (values.__index__(),)


def asarray(
    obj: Operand,
    /,
    *,
    dtype: DTypeLike | None = None,
    device: Device | str | None = None,
    copy: bool | None = None,
) -> Tensor:
    """A tensor of the object's elements. An array is the caller's again on return."""
    wanted = None if dtype is None else as_dtype(dtype)
    if not isinstance(obj, Tensor):
        if copy is False:
            raise ValueError("an array becomes a tensor only by a copy")
        target = default_device(device)
        array = np.asarray(obj) if wanted is None else _transfer.array_for(wanted, obj)
        return Tensor(_transfer.upload(target, array, wanted), target)

    x = obj if device is None else obj.to_device(device)
    if wanted is not None and wanted is not x.dtype:
        x = result(x, _native.cast(queue(x), None, x._handle, wanted.code, False))
    if copy is False and x is not obj:
        raise ValueError("another type or device takes a copy")
    return result(x, _native.copy(queue(x), None, x._handle)) if copy and x is obj else x


def frombuffer(
    buffer: bytes | bytearray | memoryview,
    /,
    *,
    dtype: DTypeLike,
    shape: Integers,
    device: Device | str | None = None,
) -> Tensor:
    """A tensor of packed row-major elements, as `Tensor.tobytes` gives them."""
    target = default_device(device)
    return Tensor(_transfer.upload_stored(target, as_dtype(dtype), as_tuple(shape), buffer), target)


def empty(
    shape: Integers, *, dtype: DTypeLike | None = None, device: Device | str | None = None
) -> Tensor:
    """A tensor whose elements are undefined. The default type is float32."""
    target, kind = default_device(device), as_dtype("float32" if dtype is None else dtype)
    if (trace := tracing.get()) is not None:
        return Tensor(_native.graph_tensor(trace.graph, kind.code, as_tuple(shape)), target)
    return Tensor(_native.create(target._queue, kind.code, as_tuple(shape)), target)


def full(
    shape: Integers,
    fill_value: Operand,
    *,
    dtype: DTypeLike | None = None,
    device: Device | str | None = None,
) -> Tensor:
    """The default type is the value's, and float32 for a Python float."""
    if dtype is None and type(fill_value) is not float:
        dtype = (fill_value if isinstance(fill_value, Tensor) else np.asarray(fill_value)).dtype
    x = empty(shape, dtype=dtype, device=device)
    assign(x, fill_value)
    return x


def zeros(
    shape: Integers, *, dtype: DTypeLike | None = None, device: Device | str | None = None
) -> Tensor:
    return full(shape, 0.0, dtype=dtype, device=device)


def ones(
    shape: Integers, *, dtype: DTypeLike | None = None, device: Device | str | None = None
) -> Tensor:
    return full(shape, 1.0, dtype=dtype, device=device)


def empty_like(
    x: Tensor, /, *, dtype: DTypeLike | None = None, device: Device | str | None = None
) -> Tensor:
    return empty(x.shape, dtype=x.dtype if dtype is None else dtype, device=device or x.device)


def full_like(
    x: Tensor,
    /,
    fill_value: Operand,
    *,
    dtype: DTypeLike | None = None,
    device: Device | str | None = None,
) -> Tensor:
    made = empty_like(x, dtype=dtype, device=device)
    assign(made, fill_value)
    return made


def zeros_like(
    x: Tensor, /, *, dtype: DTypeLike | None = None, device: Device | str | None = None
) -> Tensor:
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(
    x: Tensor, /, *, dtype: DTypeLike | None = None, device: Device | str | None = None
) -> Tensor:
    return full_like(x, 1, dtype=dtype, device=device)
