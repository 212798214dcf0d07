"""Exportable tensors as CUDA's memory. The CUDA driver is loaded when it is first wanted."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import weakref
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_uint, c_uint64, c_void_p
from typing import TYPE_CHECKING

from . import _dtypes, _native
from ._device import Device
from ._errors import UnsupportedError

if TYPE_CHECKING:
    from ._native import Handle

_OPAQUE_FILE_DESCRIPTOR = 1
_OUT_OF_MEMORY = 2


class _Import(ctypes.Structure):
    """CUDA_EXTERNAL_MEMORY_HANDLE_DESC"""

    _fields_ = (
        ("type", c_int),
        ("_before_union", c_int),
        ("descriptor", c_int),
        ("_rest_of_union", c_int * 3),
        ("size", c_uint64),
        ("dedicated", c_uint),
        ("_reserved", c_uint * 16),
    )


class _Range(ctypes.Structure):
    """CUDA_EXTERNAL_MEMORY_BUFFER_DESC"""

    _fields_ = (
        ("offset", c_uint64),
        ("size", c_uint64),
        ("flags", c_uint),
        ("_reserved", c_uint * 16),
    )


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_driver(), name)(*arguments):
        text = c_char_p()
        _driver().cuGetErrorString(status, byref(text))
        reason = (text.value or b"error %d" % status).decode(errors="replace")
        raise (MemoryError if status == _OUT_OF_MEMORY else BufferError)(f"{name}: {reason}")


def _uuid_of(device: Device) -> bytes:
    probe = _native.create(device._queue, _dtypes.uint8.code, (1,), True)
    descriptor, *_, uuid = _native.export_memory(probe)
    os.close(descriptor)
    return uuid


def _search(device: Device) -> int:
    _call("cuInit", 0)
    count, handle, found = c_int(), c_int(), ctypes.create_string_buffer(16)
    _call("cuDeviceGetCount", byref(count))
    wanted = _uuid_of(device)
    for ordinal in range(count.value):
        _call("cuDeviceGet", byref(handle), ordinal)
        _call("cuDeviceGetUuid_v2", found, handle)
        if found.raw == wanted:
            return ordinal
    raise BufferError(f"it is none of CUDA's {count.value} devices")


_searched: dict[str, int | str] = {}


def find(device: Device) -> int | str:
    """CUDA's number for the same card, or else why it has none."""
    name = device.info.id
    if name not in _searched:
        try:
            _searched[name] = _search(device)
        except (OSError, AttributeError, BufferError, UnsupportedError) as error:
            _searched[name] = str(error)
    return _searched[name]


@functools.cache
def _primary_context(ordinal: int) -> c_void_p:
    """The context that PyTorch and its like use. It is kept for good, as they keep it."""
    handle, context = c_int(), c_void_p()
    _call("cuDeviceGet", byref(handle), ordinal)
    _call("cuDevicePrimaryCtxRetain", byref(context), handle)
    return context


@contextlib.contextmanager
def _current(ordinal: int) -> Iterator[None]:
    _call("cuCtxPushCurrent_v2", _primary_context(ordinal))
    try:
        yield
    finally:
        _driver().cuCtxPopCurrent_v2(byref(c_void_p()))


def _unmap(ordinal: int, memory: c_void_p, address: c_uint64, tensor: Handle) -> None:
    """Holds the tensor until CUDA's kernels are done with its memory."""
    with contextlib.suppress(BufferError), _current(ordinal):
        driver = _driver()
        driver.cuCtxSynchronize()
        driver.cuMemFree_v2(address)
        driver.cuDestroyExternalMemory(memory)


class Mapping:
    """An exportable tensor's storage at `address` of a CUDA device, for as long as this lives."""

    def __init__(self, tensor: Handle, ordinal: int) -> None:
        memory, address = c_void_p(), c_uint64()
        with _current(ordinal), contextlib.ExitStack() as undo:
            descriptor, size, offset, dedicated, _ = _native.export_memory(tensor)
            undo.callback(os.close, descriptor)
            given = _Import(
                _OPAQUE_FILE_DESCRIPTOR, descriptor=descriptor, size=size, dedicated=dedicated
            )
            _call("cuImportExternalMemory", byref(memory), byref(given))
            undo.pop_all()  # The descriptor is now the driver's.
            undo.callback(_driver().cuDestroyExternalMemory, memory)
            _call("cuExternalMemoryGetMappedBuffer", byref(address), memory, byref(_Range(0, size)))
            undo.pop_all()
        self.address = address.value + offset
        weakref.finalize(self, _unmap, ordinal, memory, address, tensor).atexit = False
