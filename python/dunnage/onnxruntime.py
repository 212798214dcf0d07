"""Dunnage as an execution provider of the onnxruntime package."""

from __future__ import annotations

import ctypes
import operator
from pathlib import Path

import onnxruntime

from . import _dtypes
from ._forks import Guard
from ._session import PROVIDER

__all__ = [
    "PROVIDER",
    "VENDOR_ID",
    "add_provider",
    "bind_output",
    "counters",
    "library_path",
    "register",
]

VENDOR_ID = 0xD06E  # Of its memory, which is device 0 of the type "gpu".

_COUNTERS = [  # As in dunnage_counters.
    "allocations",
    "driver_allocations",
    "uploaded_bytes",
    "downloaded_bytes",
    "kernels",
    "barriers",
    "submissions",
    "staging_copies",
    "spills",
    "fallbacks",
    "spilled_bytes",
    "peak_device_bytes",
]
_registering = Guard()


def library_path() -> str:
    """The provider's shared library, which ONNX Runtime can load from any language."""
    path = Path(__file__).with_name("libdunnage_onnxruntime.so")
    if not path.exists():
        raise ImportError(
            "this dunnage was built without ONNX Runtime's headers, so it has no provider; "
            "in its repository, './dev wheel' builds one that has, "
            "and dunnage.InferenceSession needs none"
        )
    return str(path)


def _entries() -> list[onnxruntime.OrtEpDevice]:
    return [entry for entry in onnxruntime.get_ep_devices() if entry.ep_name == PROVIDER]


def register() -> str:
    """Makes the provider known to ONNX Runtime, and gives its name for `providers=`."""
    if not hasattr(onnxruntime, "register_execution_provider_library"):
        raise ImportError(f"onnxruntime is {onnxruntime.__version__}; expected 1.24 or later")
    with _registering.lock:
        if not _entries():
            onnxruntime.register_execution_provider_library(PROVIDER, library_path())
    return PROVIDER


def add_provider(
    options: onnxruntime.SessionOptions,
    device: str = "auto",
    memory_budget: int = 0,
    precision: _dtypes.DTypeLike | None = None,
) -> None:
    """Sessions made with `options`, and without `providers=`, run on Dunnage what it can run.

    A `memory_budget` is the most bytes of the device that each session takes. `precision` is as for
    `dunnage.Model`.
    """
    if not isinstance(options, onnxruntime.SessionOptions):
        raise TypeError(f"options is a {type(options).__name__}; expected a SessionOptions")
    if not isinstance(device, str):
        raise TypeError(f"device is a {type(device).__name__}; expected a name, as 'cpu'")
    if not 0 <= operator.index(memory_budget) < 2**64:
        raise ValueError(f"memory_budget is {memory_budget}; expected 0 to 2**64 - 1")
    settings = {"device": device, "memory_budget": str(int(memory_budget))}
    if code := _dtypes.precision_code(precision):
        settings["precision"] = str(_dtypes.BY_CODE[code])
    register()
    options.add_provider_for_devices(_entries()[:1], settings)


def bind_output(binding: onnxruntime.IOBinding, name: str) -> None:
    """Leaves an output of any shape on the device.

    `IOBinding.bind_output` cannot, since it takes no vendor.
    """
    memory = onnxruntime.OrtDevice.make("gpu", 0, VENDOR_ID)
    binding._iobinding.bind_output(name, memory._get_c_device())


def counters() -> dict[str, int]:
    """As `Device.counters`, for all that the provider has done in this process."""
    fields = (ctypes.c_uint64 * (1 + len(_COUNTERS)))()
    fields[0] = ctypes.sizeof(fields)
    ctypes.CDLL(library_path()).dunnage_provider_get_counters(fields)
    return dict(zip(_COUNTERS, fields[1:], strict=True))
