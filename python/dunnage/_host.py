"""Tensors by way of the host: into a pickle, and as text."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from . import _dtypes, _native, _transfer
from ._device import Device, tracing
from ._dtypes import DType
from ._functions import converted
from ._movement import concat
from ._packing import Packing, from_rows, to_rows
from ._parameters import parameters
from ._quantization import dequantize
from ._tensor import Quantization, Tensor, result


def take_apart(x: Tensor) -> tuple[Any, ...]:
    """What `put_together` takes after the device. Pickles hold these, and that function's name."""
    rows, packing = to_rows(x._handle)
    stored = _transfer.download_stored(x._device, rows)
    parts = x.dtype, _native.shape(rows), stored, x.quantization, _native.channels(rows)
    return parts if packing is None else (*parts, packing)


def put_together(
    device: Device,
    dtype: DType,
    shape: tuple[int, ...],
    stored: npt.NDArray[np.uint8],
    quantization: Quantization | None,
    channels: int,
    packing: Packing = None,
) -> Tensor:
    made = _transfer.upload_stored(device, dtype, shape, stored)
    if quantization is not None:
        scale, zero_point = (p if p is None else p.to_device(device) for p in quantization[:2])
        there = quantization._replace(scale=scale, zero_point=zero_point)
        made = _native.with_quantization(made, parameters(there, device, dtype))
    return Tensor(from_rows(_native.with_channels(made, channels), packing), device)


def _values_text(x: Tensor, prefix: str) -> str:
    """Of a large tensor, only the edges that NumPy would show are read."""
    options = np.get_printoptions()
    edge, large = options["edgeitems"], x.size > options["threshold"]
    packing, packed_axis, block = _native.packing(x._handle) or (None, None, 1)
    if packing is None:
        x = result(x, _native.with_channels(_native.with_quantization(x._handle, None), -1))
    for axis, extent in enumerate(x.shape):
        kept = (edge // block + 1) * block if axis == packed_axis else edge + 1
        if large and extent > 2 * kept:
            before = (slice(None),) * axis
            x = concat([x[*before, :kept], x[*before, extent - kept :]], axis)
    if packing is not None:
        x = dequantize(x)
    if not _dtypes.in_numpy(x.dtype):
        x = converted(x, _dtypes.float32 if x.dtype.kind == "f" else _dtypes.int8)
    threshold = 0 if large else None
    return np.array2string(x.numpy(), separator=", ", prefix=prefix, threshold=threshold)


def text(x: Tensor) -> str:
    kind = f"dtype={x.dtype}" if x.packing is None else f"packing={x.packing!r}"
    facts = f"shape={x.shape}, {kind}, device={str(x.device)!r}"
    facts += ", quantized" if x.quantization else ""
    if tracing.get() is not None:
        return f"Tensor({facts})"
    try:
        return f"Tensor({_values_text(x, 'Tensor(')}, {facts})"
    except (ValueError, RuntimeError, MemoryError) as error:
        return f"Tensor(<{error}>, {facts})"
