"""Devices, and the queue that an op goes to."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import weakref
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

from . import _native
from ._errors import DeviceError
from ._forks import Guard

if TYPE_CHECKING:
    from ._cache import Cache
    from ._native import Handle

_KINDS = ("cpu", "discrete", "integrated", "software")


class DeviceInfo(NamedTuple):
    id: str
    name: str
    driver: str
    unusable: str  # Why the device cannot be opened; empty if it can.
    kind: str  # "cpu", "discrete", "integrated" or "software".
    largest_allocation: int


def _info(fields: tuple[str, str, str, str, int, int, bool]) -> DeviceInfo:
    return DeviceInfo(*fields[:4], _KINDS[fields[4]], fields[5])


class Device:
    """A device opened with options of its own.

    Wherever a device is wanted, its name will do: "cpu", "vulkan", "vulkan:N" or "auto". Those are
    opened once and shared. Tensors on two Device objects do not mix, whatever their names.
    """

    __slots__ = ("__weakref__", "_constants", "_inherited", "_opened", "info", "tensor_cores")

    def __init__(
        self,
        id: str = "auto",
        *,
        threads: int = 0,
        memory_budget: int = 0,
        tensor_cores: bool = True,
    ) -> None:
        if memory_budget < 0:
            raise ValueError(f"memory_budget is {memory_budget}; expected 0 or more")
        self._opened = _native.open_device(id, threads, memory_budget, tensor_cores)
        self._inherited = False
        self._constants: dict[tuple[int, str], Handle] = {}
        fields = _native.describe_device(self._queue)
        self.info = _info(fields)
        self.tensor_cores: bool = fields[6]  # Products of float16 run on them.
        _open.add(self)

    @property
    def _queue(self) -> Handle:
        if self._inherited:
            raise DeviceError(
                f"{self} was opened before this process was forked; "
                "pass its tensors as pickles, or use the start method 'spawn'"
            )
        return self._opened

    def counters(self) -> dict[str, int]:
        """Totals since the device was opened: kernels, allocations, uploaded_bytes and more."""
        return _native.counters(self._queue)

    def trim(self) -> None:
        """Gives back the memory that freed tensors and transfers left for reuse.

        It waits for the queued work that still uses that memory.
        """
        _native.trim(self._queue)

    def __eq__(self, other: object) -> bool:
        return self is (_shared.get(other) if isinstance(other, str) else other)

    def __hash__(self) -> int:
        return hash(self.info.id)

    def __reduce__(self) -> tuple[object, ...]:
        return get_device, (self.info.id,)

    def __copy__(self) -> Device:
        return self

    def __deepcopy__(self, memo: object) -> Device:
        return self

    def __str__(self) -> str:
        return self.info.id

    def __repr__(self) -> str:
        return f"<dunnage.Device {self.info.id}: {self.info.name}>"


_shared: dict[str, Device] = {}
_opening = Guard()
_open: weakref.WeakSet[Device] = weakref.WeakSet()


def _keep_open(device: Device) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(device))


def _disown_devices() -> None:
    """A forked child has none of their threads, so it could neither use them nor close them."""
    for device in _open:
        device._inherited = True
        _keep_open(device)
    _shared.clear()


os.register_at_fork(after_in_child=_disown_devices)


@atexit.register
def _abandon_work() -> None:
    """Nothing can read a result now. A driver's work is still waited for, except after Ctrl-C."""
    for device in _open:
        if device.info.kind == "cpu":
            _keep_open(device)
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        _native.note_interruption()


def get_device(device: Device | str | None = None, /) -> Device:
    """The shared device of this name. The default is "auto": a real GPU, or else the CPU."""
    if isinstance(device, Device):
        return device
    name = "auto" if device is None else device
    if not isinstance(name, str):
        raise TypeError(f"device is a {type(name).__name__}; expected a Device or a name, as 'cpu'")
    if name not in _shared:
        with _opening.lock:
            if name not in _shared:
                opened = Device(name)
                _shared[name] = _shared.setdefault(opened.info.id, opened)
    return _shared[name]


def devices() -> list[DeviceInfo]:
    """All devices, the CPU first."""
    return [_info(fields) for fields in _native.list_devices()]


def synchronize(device: Device | str | None = None) -> None:
    """Waits for the work queued on a device; by default, on every shared one that is open."""
    for each in list(_shared.values()) if device is None else [get_device(device)]:
        _native.synchronize(each._queue)


class Trace(NamedTuple):
    """The graph that is taking this thread's ops, while a function is being fused."""

    device: Device
    graph: Handle
    queue: Handle
    kept: list[object]  # The owners of the memory that its constants lie in.
    caches: dict[Cache, Handle]  # Those that it has made its states, in that order.


tracing: ContextVar[Trace | None] = ContextVar("tracing", default=None)


def queue_of(device: Device) -> Handle:
    trace = tracing.get()
    return device._queue if trace is None else trace.queue


def default_device(device: Device | str | None) -> Device:
    trace = tracing.get()
    return trace.device if trace is not None and device is None else get_device(device)
