"""Ops whose indices are a tensor.

Indices from -n to n-1 are valid. With mode "raise", any other raises IndexError when the result is
read; "clip" and "wrap" are as in NumPy. With "drop" only 0 to n-1 count: for any other a scatter
writes nothing, and a gather gives zero.
"""

import numpy as np

from . import _dtypes, _native
from ._errors import choose
from ._indexing import resolve_axis
from ._operands import first_tensor, index_handle, operand
from ._parameters import share_parameters
from ._tensor import Operand, Tensor, queue, result, target
from ._views import broadcast_to, reshape

_MODES = ("raise", "clip", "wrap", "drop")
_REDUCTIONS = ("none", "add", "mul", "min", "max")


def _gather(
    x: Tensor, indices: Operand, axis: int, mode: str, elements: bool, out: Tensor | None
) -> Tensor:
    on, kind = queue(x), choose("mode", mode, _MODES)
    picks = index_handle(indices, x.device)
    return result(x, _native.gather(on, target(out), x._handle, picks, axis, kind, elements), out)


def take(
    x: Tensor,
    indices: Operand,
    /,
    axis: int | None = None,
    *,
    mode: str = "raise",
    out: Tensor | None = None,
) -> Tensor:
    """As NumPy's take and ONNX's Gather. With no axis, from the elements in row-major order."""
    return _gather(reshape(x, -1) if axis is None else x, indices, axis or 0, mode, False, out)


def gather_elements(
    x: Tensor, indices: Operand, /, axis: int = 0, *, mode: str = "raise", out: Tensor | None = None
) -> Tensor:
    """As ONNX's GatherElements: the result has the indices' shape."""
    return _gather(x, indices, axis, mode, True, out)


def take_along_axis(
    x: Tensor,
    indices: Operand,
    /,
    axis: int = -1,
    *,
    mode: str = "raise",
    out: Tensor | None = None,
) -> Tensor:
    """As `gather_elements`, after broadcasting `x` and the indices on the other axes."""
    picks = result(x, index_handle(indices, first_tensor(x).device))
    axis = resolve_axis(axis, x.ndim)
    if picks.ndim != x.ndim:
        raise ValueError(f"indices has rank {picks.ndim}; expected {x.ndim}")
    others = np.broadcast_shapes(*(t.shape[:axis] + t.shape[axis + 1 :] for t in (x, picks)))
    x, picks = (
        broadcast_to(t, (*others[:axis], t.shape[axis], *others[axis:])) for t in (x, picks)
    )
    return _gather(x, picks, axis, mode, True, out)


def gather_nd(
    x: Tensor,
    indices: Operand,
    /,
    *,
    batch_axes: int = 0,
    mode: str = "raise",
    out: Tensor | None = None,
) -> Tensor:
    """As ONNX's GatherND: the indices' last axis holds coordinates."""
    on, kind = queue(x), choose("mode", mode, _MODES)
    picks = index_handle(indices, x.device)
    return result(x, _native.gather_nd(on, target(out), x._handle, picks, batch_axes, kind), out)


def _scatter(
    x: Tensor,
    indices: Operand,
    updates: Operand,
    reduction: str,
    mode: str,
    out: Tensor | None,
    *axis: int,
) -> Tensor:
    on, picks = queue(x), index_handle(indices, x.device)
    options = choose("mode", mode, _MODES), choose("reduction", reduction, _REDUCTIONS)
    if not isinstance(updates, Tensor) or x.quantization is None:
        updates = result(
            x, operand(updates, x.device, _dtypes.float32 if x.quantization else x.dtype)
        )
    try:
        made = _native.scatter(on, target(out), x._handle, picks, updates._handle, *options, *axis)
    except ValueError:
        alike = share_parameters(updates, x)
        if alike is updates:
            raise
        made = _native.scatter(on, target(out), x._handle, picks, alike._handle, *options, *axis)
    return result(x, made, out)


def scatter_elements(
    x: Tensor,
    indices: Operand,
    updates: Operand,
    /,
    axis: int = 0,
    *,
    reduction: str = "none",
    mode: str = "raise",
    out: Tensor | None = None,
) -> Tensor:
    """As ONNX's ScatterElements. The reduction is "none", "add", "mul", "min" or "max".

    With `out=x`, only the updates are written.
    """
    return _scatter(
        x, indices, updates, reduction, mode, out, resolve_axis(axis, first_tensor(x).ndim)
    )


def scatter_nd(
    x: Tensor,
    indices: Operand,
    updates: Operand,
    /,
    *,
    reduction: str = "none",
    mode: str = "raise",
    out: Tensor | None = None,
) -> Tensor:
    """As ONNX's ScatterND; otherwise as `scatter_elements`."""
    return _scatter(x, indices, updates, reduction, mode, out)


def repeat(x: Tensor, repeats: Operand, /, axis: int | None = None) -> Tensor:
    """As NumPy's. A tensor of repeats is read, since it decides the shape."""
    source = reshape(x, -1) if axis is None else first_tensor(x)
    extent = source.shape[resolve_axis(axis or 0, source.ndim)]
    counts = np.asarray(repeats)
    if counts.size and counts.dtype.kind not in "iu":
        raise TypeError(f"the repeats are {counts.dtype}; expected integers")
    return take(source, np.arange(extent).repeat(counts.astype(np.int64)), axis or 0)
