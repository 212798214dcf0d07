"""Running a function of tensors as one compiled graph."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, Unpack, cast, overload

from . import _native
from ._device import Device, get_device, tracing
from ._forks import Guard
from ._options import GraphKeywords, graph_options
from ._report import Report, report_of, warn_if_unasked
from ._tensor import Tensor
from ._tracing import Call, Program, compile_call

if TYPE_CHECKING:
    from ._native import Handle

Result = TypeVar("Result")

_PROGRAMS_KEPT = 32


class Fused(Generic[Result]):
    """A function whose ops run as a graph, in the fewest passes. See `fuse`."""

    def __init__(
        self,
        function: Callable[..., Result],
        *,
        device: Device | str | None = None,
        **options: Unpack[GraphKeywords],
    ) -> None:
        functools.update_wrapper(self, function)
        self._options = graph_options(options)
        self._function, self._device = function, device
        self._programs: dict[tuple[Any, ...], Program] = {}  # The most recently used is last.
        self._workspaces: dict[Device, Handle] = {}  # The programs share weights and an arena.
        self._guard = Guard()

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Result]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Result]:
        """As a method it gets its object, which is a constant like any other that has a hash."""
        return self if instance is None else types.MethodType(self, instance)

    def _workspace(self, device: Device) -> Handle:
        if device not in self._workspaces:
            self._workspaces[device] = _native.workspace_create(device._queue)
        return self._workspaces[device]

    def _drop_oldest(self) -> None:
        # Released here, under the lock that guards the workspace, whoever else holds the record.
        del self._programs.pop(next(iter(self._programs))).handle
        used = {key[0] for key in self._programs}
        self._workspaces = {device: w for device, w in self._workspaces.items() if device in used}

    def _compile(self, call: Call, device: Device) -> Program:
        """Under a budget, the programs of other shapes may hold the room that this one needs."""
        while True:
            workspace = self._workspace(device)
            try:
                return compile_call(self._function, call, device, workspace, self._options)
            except MemoryError:
                if not self._programs:
                    raise
            while self._programs:
                self._drop_oldest()

    def _device_for(self, call: Call) -> Device:
        device = call.device()
        if device is None and self._device is None:
            raise TypeError(
                "no argument is a dunnage.Tensor; use dunnage.asarray, or give fuse a device"
            )
        if self._device is None or device is None:
            return device or get_device(self._device)
        if device is not get_device(self._device):
            raise ValueError(f"an argument is on {device}; expected {self._device}")
        return device

    def _prepare(self, call: Call) -> tuple[Program, Device]:
        device = self._device_for(call)
        key = (device, *call.signature)
        program = self._programs.pop(key, None)
        if program is None or program.is_stale():
            if program is not None:
                del program.handle  # Its memory is room for the next.
            program = self._compile(call, device)
            warn_if_unasked(report_of(_native.program_report(program.handle)), 3)
        self._programs[key] = program
        if len(self._programs) > _PROGRAMS_KEPT:
            self._drop_oldest()
        return program, device

    def report(self, /, *arguments: object, **keywords: object) -> Report:
        """The passes and the memory that a call with these arguments takes. Runs nothing."""
        call = Call(arguments, keywords)
        with self._guard.lock:
            return report_of(_native.program_report(self._prepare(call)[0].handle))

    def __call__(
        self, /, *arguments: object, out: Tensor | None = None, **keywords: object
    ) -> Result:
        """`out` takes the result, if that is one tensor. It is contiguous, and not quantized."""
        if tracing.get() is not None:
            returned = self._function(*arguments, **keywords)
            if out is None:
                return returned
            out[...] = cast("Tensor", returned)
            return cast("Result", out)

        call = Call(arguments, keywords)
        with self._guard.lock:
            program, device = self._prepare(call)
            return cast("Result", program.run(call, device, out))


@overload
def fuse(
    function: Callable[..., Result],
    /,
    *,
    device: Device | str | None = None,
    **options: Unpack[GraphKeywords],
) -> Fused[Result]: ...
@overload
def fuse(
    *,
    device: Device | str | None = None,
    **options: Unpack[GraphKeywords],
) -> Callable[[Callable[..., Result]], Fused[Result]]: ...
def fuse(
    function: Callable[..., Result] | None = None,
    /,
    *,
    device: Device | str | None = None,
    **options: Unpack[GraphKeywords],
) -> Fused[Result] | Callable[[Callable[..., Result]], Fused[Result]]:
    """Decorates a function of tensors, so that its chains of ops run as single passes.

    The function is traced once for each combination of its tensors' types, shapes and strides and
    of its other arguments' values. Arguments and results may be nested in dicts, lists and tuples,
    and it need return nothing. Its results come back contiguous. Tensors that it captures are read
    on each call; arrays and numbers only once. What it writes to a tensor or a `Cache`, or stores
    in a dict or a list that it is given, is there after each call.
    All its shapes share one copy of each weight, and one arena.

    `device` is needed only if no argument is on one. The other options are as in `Model`. They
    cover the models and the fused functions that this one calls, whose own are not used.
    """
    decorate = functools.partial(Fused, device=device, **options)
    return decorate if function is None else decorate(function)
