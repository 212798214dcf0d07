"""The scales and zero points of a quantization, as the library takes them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from . import _dtypes, _native, _transfer
from ._device import Device, tracing
from ._dtypes import DType
from ._tensor import Quantization, Tensor, result, target

if TYPE_CHECKING:
    from ._native import Handle


def checked(quantization: Quantization) -> Quantization:
    if not isinstance(quantization, Quantization):
        raise TypeError(f"expected a dunnage.Quantization, not {type(quantization).__name__}")
    return quantization


def parameters(
    quantization: Quantization | None, device: Device, stored: DType
) -> tuple[Handle, Handle | None, int, int] | None:
    """A quantization as the library takes it. A scale given as numbers becomes float32."""
    if quantization is None:
        return None
    scale, zero_point, axis, block = checked(quantization)
    if not isinstance(scale, Tensor):
        array = np.asarray(scale)
        narrow = array.dtype.name in ("float16", "bfloat16")
        scale = Tensor(_transfer.upload(device, array, None if narrow else _dtypes.float32), device)
    if zero_point is None or isinstance(zero_point, Tensor):
        return scale._handle, target(zero_point), axis, block
    array = np.asarray(zero_point)
    if stored.kind != "f" and array.dtype.kind == "f":
        if not np.all(np.isfinite(array) & (array == np.trunc(array))):
            raise ValueError(f"a zero point is not a whole number, as those of {stored} must be")
        array = array.astype(np.int64)
    _dtypes.check_all_fit(stored, array)
    zeros = _transfer.upload(device, array, stored)
    return (
        scale._handle,
        zeros if array.ndim else _native.broadcast(zeros, scale.shape),
        axis,
        block,
    )


def share_parameters(x: Tensor, model: Tensor) -> Tensor:
    """`x` under the model's parameters if their values are its own, which it waits to compare.

    The library knows quantizations to be the same only when they share their tensors.
    """
    ours, theirs = x.quantization, model.quantization
    if ours is None or theirs is None or ours[2:] != theirs[2:] or tracing.get() is not None:
        return x
    for a, b in zip(ours[:2], theirs[:2], strict=True):
        if a is None or b is None:
            if a is not b and any((b if a is None else a).tobytes()):
                return x
        elif a.dtype is not b.dtype or a.shape != b.shape or a.tobytes() != b.tobytes():
            return x
    return result(x, _native.with_quantization(x._handle, parameters(theirs, x._device, x.dtype)))
