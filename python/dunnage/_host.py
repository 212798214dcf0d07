"""Tensors by way of the host: to another device, into a pickle, and as text."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from . import _dtypes, _native, _transfer
from ._device import Device, tracing
from ._dtypes import DType
from ._functions import converted
from ._movement import concat
from ._parameters import parameters
from ._tensor import Quantization, Tensor, result


def take_apart(x: Tensor) -> tuple[Any, ...]:
    """What `put_together` takes after the device. Pickles hold these, and that function's name."""
    stored = _transfer.download_stored(x._device, x._handle)
    return x.dtype, x.shape, stored, x.quantization, _native.channels(x._handle)


def put_together(
    device: Device,
    dtype: DType,
    shape: tuple[int, ...],
    stored: npt.NDArray[np.uint8],
    quantization: Quantization | None,
    channels: int,
) -> Tensor:
    made = _transfer.upload_stored(device, dtype, shape, stored)
    if quantization is not None:
        scale, zero_point = (p if p is None else p.to_device(device) for p in quantization[:2])
        there = quantization._replace(scale=scale, zero_point=zero_point)
        made = _native.with_quantization(made, parameters(there, device, dtype))
    return Tensor(_native.with_channels(made, channels), device)


def _values_text(x: Tensor, prefix: str) -> str:
    """Of a large tensor, only the edges that NumPy would show are read."""
    options = np.get_printoptions()
    edge, large = options["edgeitems"], x.size > options["threshold"]
    x = result(x, _native.with_channels(_native.with_quantization(x._handle, None), -1))
    for axis, extent in enumerate(x.shape):
        if large and extent > 2 * edge + 1:
            before = (slice(None),) * axis
            x = concat([x[*before, : edge + 1], x[*before, extent - edge :]], axis)
    if not _dtypes.in_numpy(x.dtype):
        x = converted(x, _dtypes.float32 if x.dtype.kind == "f" else _dtypes.int8)
    threshold = 0 if large else None
    return np.array2string(x.numpy(), separator=", ", prefix=prefix, threshold=threshold)


def text(x: Tensor) -> str:
    facts = f"shape={x.shape}, dtype={x.dtype}, device={str(x.device)!r}"
    facts += ", quantized" if x.quantization else ""
    if tracing.get() is not None:
        return f"Tensor({facts})"
    try:
        return f"Tensor({_values_text(x, 'Tensor(')}, {facts})"
    except (ValueError, RuntimeError, MemoryError) as error:
        return f"Tensor(<{error}>, {facts})"
