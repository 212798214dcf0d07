"""Users' own kernels."""

from __future__ import annotations

import ctypes
import operator
import os
import struct
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _native
from ._creation import Integers, as_tuple
from ._device import Device, default_device, queue_of
from ._errors import choose
from ._forks import Guard
from ._operands import first_tensor
from ._tensor import Tensor, handle, target

if TYPE_CHECKING:
    import numpy.typing as npt

    from ._native import Handle

_MODES = ("read", "write", "read_write", "discard")
_PASSINGS = ("view", "address", "storage_buffer", "uniform_buffer")


class Parameter(NamedTuple):
    """What a kernel does with a tensor, and how its shader is given it.

    `mode` is "read", "write", "read_write", or "discard" if it writes every element. A "view" or an
    "address" takes 8 bytes of the push constants, at `offset`. A "storage_buffer" or a
    "uniform_buffer" is at `set` and `binding`. Only a view may have any strides. If the kernel
    splits, each tile reads all of a `whole` parameter, as it does weights.
    """

    mode: str
    passing: str = "view"
    offset: int = 0
    set: int = 0
    binding: int = 0
    whole: bool = False


class Split(NamedTuple):
    """An axis of its tensors along which a fused function may cut a kernel, to meet a budget.

    The count of groups on `grid_axis` shrinks in proportion, and a group takes `group_extent`
    positions. A result reads as far as `before` and `after` its own position.
    """

    axis: int
    grid_axis: int = 0
    group_extent: int = 1
    before: int = 0
    after: int = 0


def _word(name: str, value: int, least: int = 0) -> int:
    if not least <= operator.index(value) < 2**32:
        raise ValueError(f"{name} is {value}; expected {least} to 2^32 - 1")
    return operator.index(value) % 2**32


def _fields(parameter: Parameter) -> tuple[int, ...]:
    if not isinstance(parameter, Parameter):
        raise TypeError(f"expected a dunnage.Parameter, not {type(parameter).__name__}")
    return (
        choose("mode", parameter.mode, _MODES) + 1,
        choose("passing", parameter.passing, _PASSINGS),
        *(_word(name, getattr(parameter, name)) for name in ("offset", "set", "binding")),
    )


def _specialization(id: int, value: float) -> tuple[int, int]:
    number = value.item() if isinstance(value, np.generic) else value
    if isinstance(number, float):
        number = int.from_bytes(struct.pack("<f", number), "little")
    return _word("a specialization's id", id), _word(f"specialization {id}", number, -(2**31))


def _constant_bytes(constants: object) -> bytes:
    try:
        return memoryview(constants).tobytes()  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(
            f"constants is a {type(constants).__name__}; "
            "expected bytes, as from struct.pack, or NumPy's array or scalar"
        ) from None


class Kernel:
    """A compute shader, which is launched on tensors and ordered like any op.

    `spirv` is the code or its file's path, and `parameters` has one entry for each tensor.
    `specializations` maps constants' ids to bools, integers or floats of 32 bits. On the CPU,
    `function` runs instead: a compiled `dunnage_kernel_function`, from ctypes or as its address.
    It must stay loaded, and must not call Python.
    """

    def __init__(
        self,
        spirv: bytes | str | os.PathLike[str] | None,
        parameters: Iterable[Parameter],
        *,
        name: str = "kernel",
        entry: str = "main",
        specializations: Mapping[int, float] | None = None,
        splits: Iterable[Split] = (),
        function: Any = None,  # noqa: ANN401
    ) -> None:
        if isinstance(spirv, str | os.PathLike):
            spirv = Path(spirv).read_bytes()
        self.name, self.parameters = name, tuple(parameters)
        self._description = (
            None if spirv is None else memoryview(spirv).tobytes(),
            entry,
            self._address_of(function),
            tuple(map(_fields, self.parameters)),
            tuple(_specialization(*each) for each in (specializations or {}).items()),
            tuple(Split(*split) for split in splits),
            sum(1 << i for i, parameter in enumerate(self.parameters) if parameter.whole),
        )
        self._function = function  # It may own the code.
        self._compiled: weakref.WeakKeyDictionary[Device, Handle] = weakref.WeakKeyDictionary()
        self._guard = Guard()

    @staticmethod
    def _address_of(function: Any) -> int:  # noqa: ANN401
        if not (function is None or isinstance(function, int) or hasattr(function, "argtypes")):
            raise TypeError(
                f"function is a {type(function).__name__}; expected one of ctypes, or its address"
            )
        return ctypes.cast(function, ctypes.c_void_p).value or 0

    def _handle(self, device: Device) -> Handle:
        with self._guard.lock:
            if device not in self._compiled:
                made = _native.kernel_create(device._queue, self.name, *self._description)
                self._compiled[device] = made
            return self._compiled[device]

    def compile(self, device: Device | str | None = None) -> None:
        """Checks and compiles the shader now, which its first launch on a device does otherwise."""
        self._handle(default_device(device))

    def __call__(
        self,
        *tensors: Tensor,
        groups: Integers,
        constants: bytes | npt.NDArray[Any] | np.generic = b"",
        counts: Tensor | None = None,
    ) -> None:
        """Queues a grid of workgroups, of 1 to 3 axes with x first, or adds it to a fused function.

        `constants` are the push constants from offset 0, over which views and addresses are then
        written. With `counts`, the grid is read from that tensor when the launch runs, and `groups`
        is the largest.
        """
        device = first_tensor(*tensors).device
        _native.kernel_launch(
            queue_of(device),
            self._handle(device),
            as_tuple(groups),
            tuple(map(handle, tensors)),
            _constant_bytes(constants),
            target(counts),
        )

    def __repr__(self) -> str:
        return f"<dunnage.Kernel {self.name}>"
