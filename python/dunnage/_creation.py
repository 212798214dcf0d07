"""Making tensors."""

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias, TypeGuard

import numpy as np
import numpy.typing as npt

from . import _native, _transfer
from ._assignment import assign
from ._device import Device, default_device
from ._dlpack import exportable_copy, from_dlpack, is_exportable
from ._dtypes import DType, DTypeLike, as_dtype
from ._errors import CopyNeededError
from ._tensor import Operand, Tensor, handle, queue, result

Integers: TypeAlias = int | Iterable[int]


def is_several(values: Integers) -> TypeGuard[Iterable[int]]:
    return isinstance(values, Iterable) and getattr(values, "ndim", None) != 0


def as_tuple(values: Integers) -> tuple[int, ...]:
    if is_several(values):
        return tuple(map(operator.index, values))
    if not isinstance(values, SupportsIndex):
        raise TypeError(f"expected an integer or several, not {type(values).__name__}")
    return (values.__index__(),)


def _copied(obj: object, dtype: DType | None, device: Device) -> Tensor:
    """By NumPy where it can: DLPack is for the types and the devices that it lacks."""
    has_dlpack = hasattr(obj, "__dlpack__")
    if has_dlpack and not hasattr(obj, "__array__"):
        return from_dlpack(obj, device=device, copy=True)
    try:
        array = np.asarray(obj) if dtype is None else _transfer.array_for(dtype, obj)
    except TypeError:
        if not has_dlpack:
            raise
        return from_dlpack(obj, device=device, copy=True)
    return Tensor(_transfer.upload(device, array, dtype), device)


def asarray(
    obj: Operand,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: Device | str | None = None,
    copy: bool | None = None,
    exportable: bool = False,
) -> Tensor:
    """A tensor of the object's elements.

    An array is the caller's again on return, unless `copy` is False: then the two share memory.
    """
    wanted = None if dtype is None else as_dtype(dtype)
    if isinstance(obj, Tensor):
        x = obj
    elif copy is not False:
        x = _copied(obj, wanted, default_device(device))
    elif hasattr(obj, "__dlpack__"):
        x = from_dlpack(obj, device=device, copy=False)
    else:
        raise CopyNeededError(f"a {type(obj).__name__} becomes a tensor only by a copy")

    made = x if device is None else x.to_device(device)
    if wanted is not None and wanted is not made.dtype:
        made = result(made, _native.cast(queue(made), None, made._handle, wanted.code, False))
    if exportable and (not is_exportable(made) or (copy and made is obj)):
        made = exportable_copy(made, made.device)
    if copy is False and made is not x:
        raise CopyNeededError("another type, device or kind of memory takes a copy")
    return made.__copy__() if copy and made is obj else made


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
    shape: Integers,
    dtype: DTypeLike | None = None,
    *,
    device: Device | str | None = None,
    exportable: bool = False,
) -> Tensor:
    """A tensor whose elements are undefined. The default type is float32.

    On a GPU, only an `exportable` one can be shared through DLPack without a copy. It has an
    allocation of its own.
    """
    target, kind = default_device(device), as_dtype("float32" if dtype is None else dtype)
    return Tensor(_transfer.create(target, kind, as_tuple(shape), exportable=exportable), target)


def full(
    shape: Integers,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    *,
    device: Device | str | None = None,
    exportable: bool = False,
) -> Tensor:
    """The default type is the value's, and float32 for a Python float."""
    if dtype is None and type(fill_value) is not float:
        dtype = (fill_value if isinstance(fill_value, Tensor) else np.asarray(fill_value)).dtype
    x = empty(shape, dtype=dtype, device=device, exportable=exportable)
    assign(x, fill_value)
    return x


def zeros(
    shape: Integers,
    dtype: DTypeLike | None = None,
    *,
    device: Device | str | None = None,
    exportable: bool = False,
) -> Tensor:
    return full(shape, 0.0, dtype=dtype, device=device, exportable=exportable)


def ones(
    shape: Integers,
    dtype: DTypeLike | None = None,
    *,
    device: Device | str | None = None,
    exportable: bool = False,
) -> Tensor:
    return full(shape, 1.0, dtype=dtype, device=device, exportable=exportable)


def empty_like(
    x: Tensor,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: Device | str | None = None,
    exportable: bool = False,
) -> Tensor:
    shape, kind = _native.shape(handle(x)), x.dtype if dtype is None else dtype
    return empty(shape, dtype=kind, device=device or x.device, exportable=exportable)


def full_like(
    x: Tensor,
    /,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    *,
    device: Device | str | None = None,
    exportable: bool = False,
) -> Tensor:
    made = empty_like(x, dtype=dtype, device=device, exportable=exportable)
    assign(made, fill_value)
    return made


def zeros_like(
    x: Tensor,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: Device | str | None = None,
    exportable: bool = False,
) -> Tensor:
    return full_like(x, 0, dtype=dtype, device=device, exportable=exportable)


def ones_like(
    x: Tensor,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: Device | str | None = None,
    exportable: bool = False,
) -> Tensor:
    return full_like(x, 1, dtype=dtype, device=device, exportable=exportable)


def _uploaded(
    array: npt.NDArray[Any], dtype: DTypeLike | None, device: Device | str | None
) -> Tensor:
    default = "float32" if array.dtype.kind == "f" else None
    return asarray(array, dtype=default if dtype is None else dtype, device=device)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: Device | str | None = None,
) -> Tensor:
    """The default type is int64 if all three are integers, and else float32."""
    if stop is None:
        start, stop = 0, start
    return _uploaded(np.arange(start, stop, step), dtype, device)


def linspace(
    start: float,
    stop: float,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: Device | str | None = None,
    endpoint: bool = True,
) -> Tensor:
    return _uploaded(np.linspace(start, stop, num, endpoint), dtype, device)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: Device | str | None = None,
) -> Tensor:
    return _uploaded(np.eye(n_rows, n_cols, k, np.float32), dtype, device)
