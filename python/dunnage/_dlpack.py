"""DLPack: sharing memory with NumPy, PyTorch and others, as the array API standard has it."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _cuda, _dtypes, _native, _transfer
from ._device import Device, default_device, get_device, tracing
from ._errors import CopyNeededError
from ._packing import from_rows, to_rows
from ._parameters import parameters
from ._tensor import Tensor, queue

if TYPE_CHECKING:
    from ._native import Handle

_VERSION = (1, 1)
_READ_ONLY, _IS_COPIED, _IS_PADDED = 1, 2, 4


class DeviceType(enum.IntEnum):
    CPU = 1
    CUDA = 2
    CUDA_HOST = 3
    VULKAN = 7
    ROCM_HOST = 11


_HOST = (DeviceType.CPU, 0)
_HOST_TYPES = (DeviceType.CPU, DeviceType.CUDA_HOST, DeviceType.ROCM_HOST)

_KIND_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}
_OWN_CODES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}


def _code(dtype: _dtypes.DType) -> int:
    """DLPack's plain float is IEEE's, so any other float needs a code of its own."""
    plain = dtype.kind != "f" or _dtypes.in_numpy(dtype)
    return _KIND_CODES[dtype.kind] if plain else _OWN_CODES[dtype.name]


_CODES = {dtype: (_code(dtype), dtype.bits, 1) for dtype in _dtypes.BY_NAME.values()}
_BY_CODE = {code: dtype for dtype, code in _CODES.items()}


class _Elements(NamedTuple):
    """What a capsule describes."""

    address: int
    device: tuple[int, int]
    dtype: tuple[int, int, int]  # Code, bits and lanes.
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    flags: int


def device_of(device: Device) -> tuple[int, int]:
    """No consumer takes Vulkan's memory, so a card that CUDA knows goes by CUDA's number."""
    if device.info.kind == "cpu":
        return _HOST
    if isinstance(ordinal := _cuda.find(device), int):
        return DeviceType.CUDA, ordinal
    return DeviceType.VULKAN, int(device.info.id.partition(":")[2])


def is_exportable(x: Tensor) -> bool:
    return x.device.info.kind == "cpu" or _native.lending(x._handle)[1]


def exportable_copy(x: Tensor, device: Device) -> Tensor:
    if device is not x.device:
        return x.to_device(device)
    rows, packing = to_rows(x._handle)
    made = _transfer.create(device, x.dtype, _native.shape(rows), exportable=True)
    made = _native.with_quantization(made, parameters(x.quantization, device, x.dtype))
    made = from_rows(_native.with_channels(made, _native.channels(rows)), packing)
    return Tensor(_native.copy(queue(x), made, x._handle), device)


def _reason_to_copy(x: Tensor, versioned: bool) -> str | None:
    if x.size == 0:
        return None
    if not is_exportable(x):
        return "it was not made with exportable=True"
    if any(stride < 0 and extent > 1 for extent, stride in zip(x.shape, x.strides, strict=True)):
        return "it has a negative stride, on which PyTorch aborts"
    if x.dtype.bits == 4 and (x.offset % 2 or not x.is_contiguous):
        return "its 4-bit elements are not packed from the start of a byte"
    if not versioned and _native.lending(x._handle)[2]:
        return "it is read-only, which DLPack before version 1 cannot say"
    return None


def _destination(x: Tensor, dl_device: tuple[int, int] | None) -> tuple[int, int]:
    if dl_device is not None and tuple(dl_device) == _HOST:
        return _HOST
    own = device_of(x.device)
    if dl_device is not None and tuple(dl_device) != own:
        raise BufferError(f"a tensor on {x.device} cannot go to DLPack's device {dl_device}")
    if own[0] == DeviceType.VULKAN:
        raise BufferError(
            f"a tensor on {x.device} can be shared only through CUDA ({_cuda.find(x.device)}); "
            "ask from_dlpack for device='cpu', or use to_device('cpu')"
        )
    return own


def _check_stream(stream: int | None, place: tuple[int, int]) -> None:
    """The tensor's work is finished on return, which is in time for any stream."""
    if stream is not None and not isinstance(stream, int):
        raise TypeError(f"stream is a {type(stream).__name__}; expected an integer or None")
    if stream not in (None, -1) and (place == _HOST or (stream or 0) < 1):
        expected = "None on the CPU" if place == _HOST else "None, -1 or a CUDA stream from 1 up"
        raise ValueError(f"stream is {stream}; expected {expected}")


def export(
    x: Tensor,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    if tracing.get() is not None:
        raise BufferError("a tensor cannot be shared while a function is being fused")
    if x.quantization is not None:
        raise BufferError(
            "DLPack cannot carry a quantization; use dequantize, or with_quantization(x, None)"
        )
    if x.packing is not None:
        raise BufferError(
            f"DLPack cannot carry {x.packing} blocks; use dequantize, or with_packing(x, None)"
        )
    place, versioned = _destination(x, dl_device), max_version is not None and max_version[0] >= 1
    _check_stream(stream, place)

    leaves = place == _HOST and x.device.info.kind != "cpu"
    reason = f"it is on {x.device}" if leaves else _reason_to_copy(x, versioned)
    if reason and copy is False:
        raise CopyNeededError(f"the tensor can be exported only as a copy: {reason}")
    if copied := bool(reason or copy):
        x = exportable_copy(x, get_device("cpu") if leaves else x.device)
    _native.await_tensor(x.device._queue, x._handle)

    owner: object = x._handle
    start, _, read_only = _native.lending(x._handle)
    if place != _HOST and x.size:
        owner = mapping = _cuda.Mapping(x._handle, place[1])
        start = mapping.address
    elements = _Elements(
        address=start + x.offset * x.dtype.bits // 8 if x.size else 0,
        device=place,
        dtype=_CODES[x.dtype],
        shape=x.shape,
        strides=tuple(map(abs, x.strides)),  # Those that are still negative are never used.
        flags=read_only * _READ_ONLY | copied * _IS_COPIED,
    )
    shared = place == _HOST and not copied
    return _native.pack(x.device._queue if shared else None, owner, elements, versioned)


def _capsule_of(x: Any, copy: bool | None) -> object:  # noqa: ANN401
    if type(x).__name__ == "PyCapsule":
        return x
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"a {type(x).__name__} has no __dlpack__; use dunnage.asarray")
    if x.__dlpack_device__()[0] not in _HOST_TYPES:
        if copy is False:
            raise CopyNeededError("only the host's memory can be imported without a copy")
        return x.__dlpack__(max_version=_VERSION, dl_device=_HOST)
    try:
        return x.__dlpack__(max_version=_VERSION, copy=False if copy is False else None)
    except TypeError:  # A producer from before version 1.
        return x.__dlpack__()


def _borrow(device: Device, owner: object, elements: _Elements) -> tuple[Handle, bool]:
    """A tensor of the elements, and whether it had to be a copy."""
    address, place, code, shape, strides, flags = elements
    if place[0] not in _HOST_TYPES:
        raise BufferError(f"the capsule is on DLPack's device {place}; expected the host")
    dtype = _BY_CODE.get(code)
    if dtype is None or (dtype.bits < 8 and flags & _IS_PADDED):
        raise BufferError(f"there are no tensors of DLPack's type (code, bits, lanes) {code}")
    on, size = device._queue, max(dtype.bits // 8, 1)
    if address % size == 0:
        read_only = bool(flags & _READ_ONLY)
        return _native.borrow(on, owner, address, dtype.code, shape, strides, read_only), False

    strides = None if strides is None else (*(size * stride for stride in strides), 1)
    raw = _native.borrow(on, owner, address, _dtypes.uint8.code, (*shape, size), strides, True)
    stored = _transfer.download_stored(device, raw)
    return _transfer.upload_stored(device, dtype, shape, stored), True


def from_dlpack(
    x: object, /, *, device: Device | str | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor over another library's array, with no copy if both are on the CPU.

    The default device is "cpu" for an array on the host. Any other is copied, by way of the host,
    and by default to "auto". `copy` demands or forbids a copy.
    """
    if isinstance(x, Tensor):
        source, target, copied = x, x.device if device is None else get_device(device), False
    else:
        capsule = _capsule_of(x, copy)
        on_host = capsule is x or x.__dlpack_device__()[0] in _HOST_TYPES  # type: ignore[attr-defined]
        target = default_device("cpu" if device is None and on_host else device)
        host = target if target.info.kind == "cpu" else get_device("cpu")
        owner, elements = _native.unpack(capsule)
        borrowed, copied = _borrow(host, owner, _Elements(*elements))
        if copied and copy is False:
            raise CopyNeededError("the elements are not aligned, so importing them takes a copy")
        source = Tensor(borrowed, host)
    if target is not source.device and copy is False:
        raise CopyNeededError(f"going from {source.device} to {target} takes a copy")
    return (
        source.__copy__()
        if copy and not copied and target is source.device
        else source.to_device(target)
    )
