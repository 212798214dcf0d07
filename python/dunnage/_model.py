"""ONNX models."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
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


class Model:
    """An ONNX model, from a path or from its bytes. Threads may share it; their runs take turns."""

    def __init__(
        self, model: str | os.PathLike[str] | bytes, device: Device | str | None = "auto"
    ) -> None:
        if isinstance(model, bytes | bytearray | memoryview):
            self._data = bytes(model)  # The library reads the weights from here.
            parsed = _native.model_parse(self._data)
        else:
            os.stat(model)  # Raises the exact kind of OSError.
            parsed = _native.model_open(model)
        self.device = get_device(device)
        self.inputs = _ports(parsed, outputs=False)
        self.outputs = _ports(parsed, outputs=True)
        self.report: Report | None = None  # Of the last run.
        self._types = {port.name: port.dtype for port in self.inputs}
        self._runner = _native.runner_create(parsed, self.device._queue)
        self._lock = threading.Lock()

    def _input(self, name: str, value: Operand) -> tuple[bytes, int, tuple[int, ...], object]:
        declared = self._types.get(name)
        untyped = declared is not None and not hasattr(value, "dtype")
        array = np.asarray(value, declared if untyped else None)
        dtype, stored = _transfer.stored_form(array, packed=True)
        return name.encode(errors="surrogateescape"), dtype.code, array.shape, stored

    def run(self, inputs: Mapping[str, Operand] | None = None, /) -> dict[str, npt.NDArray[Any]]:
        """The outputs by name. The first run with these shapes compiles the model for them."""
        if inputs is not None and not isinstance(inputs, Mapping):
            raise TypeError(
                f"inputs is a {type(inputs).__name__}; expected a dict of arrays by name"
            )
        given = tuple(self._input(name, value) for name, value in (inputs or {}).items())
        with self._lock:
            outputs, report = _native.runner_run(self._runner, self.device._queue, given)
            self.report = Report(**report)
            return {
                port.name: _transfer.download(self.device, output)
                for port, output in zip(self.outputs, outputs, strict=True)
            }
