"""ONNX models."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import numpy.typing as npt

from . import _dtypes, _native, _transfer
from ._device import Device, get_device
from ._dtypes import DType
from ._fusion import Report
from ._tensor import Operand

if TYPE_CHECKING:
    from ._native import Handle


class Port(NamedTuple):
    """An input or an output of a model, as its file declares it."""

    name: str
    dtype: DType | None
    shape: tuple[int | str | None, ...] | None  # An extent that is not fixed has a name, or None.
    optional: bool  # An input with an initializer.


def _ports(model: Handle, *, outputs: bool) -> tuple[Port, ...]:
    return tuple(
        Port(name, _dtypes.BY_CODE.get(dtype), shape, optional)
        for name, dtype, shape, optional in _native.model_ports(model, outputs)
    )


def _by_name(what: str, values: Mapping[str, Any] | None) -> Iterable[tuple[str, Any]]:
    if values is not None and not isinstance(values, Mapping):
        raise TypeError(f"{what} is a {type(values).__name__}; expected a dict by name")
    return () if values is None else values.items()


def _encoded(name: str) -> bytes:
    if not isinstance(name, str):
        raise TypeError(f"the name {name!r} is no string")
    return name.encode(errors="surrogateescape")


class Model:
    """An ONNX model, from a path or from its bytes. Threads may share it; their runs take turns."""

    def __init__(
        self, model: str | os.PathLike[str] | bytes, device: Device | str | None = "auto"
    ) -> None:
        if isinstance(model, bytes | bytearray | memoryview):
            self._source: str | bytes = bytes(model)  # The library reads the weights from here.
            parsed = _native.model_parse(self._source)
        else:
            os.stat(os.fspath(model))  # Raises the exact kind of OSError.
            self._source = os.path.abspath(model)
            parsed = _native.model_open(model)
        self._parsed = parsed
        self.device = get_device(device)
        self.inputs = _ports(parsed, outputs=False)
        self.outputs = _ports(parsed, outputs=True)
        self.report: Report | None = None  # Of the last run.
        self._types = {port.name: port.dtype for port in self.inputs}
        self._runner = _native.runner_create(parsed, self.device._queue)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._source, self.device)

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in side] for side in (self.inputs, self.outputs))
        return f"<dunnage.Model from {inputs} to {outputs} on {self.device}>"

    def _input(self, name: str, value: Operand) -> tuple[bytes, int, tuple[int, ...], object]:
        declared = self._types.get(name)
        untyped = declared is not None and not hasattr(value, "dtype")
        array = np.asarray(value, declared if untyped else None)
        dtype, stored = _transfer.stored_form(array, packed=True)
        return _encoded(name), dtype.code, array.shape, stored

    def plan(
        self,
        inputs: Mapping[str, Operand] | None = None,
        /,
        *,
        dims: Mapping[str, int] | None = None,
    ) -> Report:
        """What a run would take, with nothing allocated or compiled.

        Inputs that are not given have the shapes of the file, whose named extents are in `dims`.
        """
        given = tuple(self._input(*item) for item in _by_name("inputs", inputs))
        extents = tuple((_encoded(name), extent) for name, extent in _by_name("dims", dims))
        return Report(**_native.model_plan(self._parsed, self.device._queue, given, extents))

    def run(self, inputs: Mapping[str, Operand] | None = None, /) -> dict[str, npt.NDArray[Any]]:
        """The outputs by name. The first run with these shapes compiles the model for them."""
        given = tuple(self._input(*item) for item in _by_name("inputs", inputs))
        with self._lock:
            outputs, report = _native.runner_run(self._runner, self.device._queue, given)
            self.report = Report(**report)
            return {
                port.name: _transfer.download(self.device, output)
                for port, output in zip(self.outputs, outputs, strict=True)
            }
