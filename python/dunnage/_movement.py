"""Ops that move elements, bit for bit. Each can write into a view given as `out`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _dtypes, _native
from ._assignment import copy_into
from ._creation import Integers, as_tuple
from ._dtypes import DTypeLike, as_dtype
from ._errors import UnsupportedError, choose
from ._gather import take
from ._indexing import resolve_axis
from ._operands import first_tensor, operand
from ._parameters import checked, parameters, share_parameters
from ._tensor import LAYOUTS, Quantization, Tensor, handle, queue, result, target
from ._transfer import number_for
from ._views import reshape

_PAD_MODES = ("constant", "edge", "reflect", "wrap", "symmetric")
_BLOCK_ORDERS = ("DCR", "CRD")
_POLICIES = ("refuse", "per_axis")
_REQUANTIZE = len(_POLICIES)


def copy(x: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy; or, broadcast, into `out`."""
    if out is None:
        return result(x, _native.copy(queue(x), None, x._handle))
    copy_into(out, x)
    return out


def ascontiguousarray(x: Tensor, /) -> Tensor:
    """`x` itself if it is contiguous, and else a copy."""
    if _native.is_contiguous(handle(x)):
        return x
    if (found := _native.packing(x._handle)) and found[1] != x.ndim - 1:
        raise UnsupportedError(f"{x.packing} blocks along axis {found[1]} cannot lie contiguously")
    return copy(x)


def _join(
    parts: list[Tensor],
    axis: int,
    stacked: bool,
    quantization: Quantization | str,
    dtype: DTypeLike | None,
    out: Tensor | None,
) -> Tensor:
    if not parts:
        raise ValueError("there are no tensors to join")
    first, handles = parts[0], tuple(map(handle, parts))
    on, into = queue(first), target(out)
    if not isinstance(quantization, str):
        stored = stored_type(quantization, dtype, first.dtype if out is None else out.dtype)
        given = parameters(quantization, first.device, stored)
        return result(
            first,
            _native.join(on, into, handles, axis, stacked, _REQUANTIZE, given, stored.code),
            out,
        )

    policy = choose("quantization", quantization, _POLICIES)
    common = first.dtype if dtype is None else as_dtype(dtype)
    types = {part.dtype for part in parts}
    for each in types if dtype is None else ():
        common = _dtypes.promote(common, each)
    if types != {common}:
        handles = tuple(operand(part, first.device, common) for part in parts)
    try:
        joined = _native.join(on, into, handles, axis, stacked, policy, None, 0)
    except ValueError:
        if first.quantization is None:
            raise
        alike = tuple(
            share_parameters(part, first if out is None else out)._handle for part in parts
        )
        joined = _native.join(on, into, alike, axis, stacked, policy, None, 0)
    return result(first, joined, out)


def stored_type(
    quantization: Quantization, dtype: DTypeLike | None, default: _dtypes.DType
) -> _dtypes.DType:
    """The type asked for, or else the zero point's if it has one of its own."""
    if dtype is None:
        dtype = getattr(checked(quantization).zero_point, "dtype", default)
    return as_dtype(dtype)


def concat(
    arrays: Iterable[Tensor],
    /,
    axis: int | None = 0,
    *,
    quantization: Quantization | str = "refuse",
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Joins along an axis.

    Tensors whose quantizations differ are refused, unless `quantization` is "per_axis", where each
    keeps its own parameters, or a Quantization, to which all are rounded.
    """
    if axis is None:
        return _join([reshape(x, -1) for x in arrays], 0, False, quantization, dtype, out)
    return _join(list(arrays), axis, False, quantization, dtype, out)


def stack(
    arrays: Iterable[Tensor],
    /,
    axis: int = 0,
    *,
    quantization: Quantization | str = "refuse",
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Joins along a new axis; otherwise as `concat`."""
    return _join(list(arrays), axis, True, quantization, dtype, out)


def _for_each_side(what: str, given: npt.NDArray[Any], rank: int) -> npt.NDArray[Any]:
    """A pair for each axis, from any of the forms that NumPy's pad takes."""
    try:
        return np.broadcast_to(given if given.size else given.reshape(0, 2), (rank, 2))
    except ValueError:
        message = f"the {what} have shape {given.shape}; expected a pair for each of {rank} axes"
        raise ValueError(message) from None


def width_pairs(given: npt.ArrayLike, rank: int) -> list[tuple[int, ...]]:
    """The widths before and the widths after."""
    widths = np.asarray(given)
    if widths.size and widths.dtype.kind not in "iu":
        raise TypeError(f"the widths are {widths.dtype}; expected integers")
    return [tuple(side) for side in _for_each_side("widths", widths, rank).T.tolist()]


def _pad_symmetric(x: Tensor, before: tuple[int, ...], after: tuple[int, ...]) -> Tensor:
    """A gather for each axis, as the library's own reflection does not repeat the edge."""
    if min((*before, *after), default=0) < 0:
        x = pad(x, np.minimum(np.transpose([before, after]), 0))
    for axis, widths in enumerate(np.maximum(np.transpose([before, after]), 0)):
        if widths.any():
            if x.shape[axis] == 0:
                raise ValueError(f"pad: mode symmetric cannot extend axis {axis}, which is empty")
            x = take(x, np.pad(np.arange(x.shape[axis]), widths, "symmetric"), axis)
    return x


def _pad_by_sides(
    x: Tensor, before: tuple[int, ...], after: tuple[int, ...], constants: npt.ArrayLike
) -> Tensor:
    """As in NumPy, a corner takes the constant of the later axis."""
    pairs = _for_each_side("constants", np.array(constants, object), x.ndim)
    for axis, (first, last) in enumerate(pairs):
        for side, width, constant in (0, before[axis], first), (1, after[axis], last):
            if width:
                widths = np.zeros((x.ndim, 2), np.int64)
                widths[axis, side] = width
                x = pad(x, widths, constant_values=constant)
    return x


def pad(
    x: Tensor,
    /,
    pad_width: npt.ArrayLike,
    mode: str = "constant",
    *,
    constant_values: npt.ArrayLike = 0,
    out: Tensor | None = None,
) -> Tensor:
    """As NumPy's, in the modes constant, edge, reflect, wrap and symmetric.

    Negative widths crop first. For a quantized tensor, a constant is a real value. Mode symmetric,
    and a constant for each side, take several kernels.
    """
    on, (before, after) = queue(x), width_pairs(pad_width, x.ndim)
    kind = choose("mode", mode, _PAD_MODES)
    if mode == "symmetric":
        padded = _pad_symmetric(x, before, after)
    elif np.ndim(constant_values):
        if mode != "constant":
            raise ValueError(f"mode {mode} takes no constants")
        padded = _pad_by_sides(x, before, after, constant_values)
    else:
        value = number_for(_dtypes.float32 if x.quantization else x.dtype, constant_values)
        return result(x, _native.pad(on, target(out), x._handle, before, after, kind, value), out)
    return copy(padded, out=out) if padded is x or out is not None else padded


def tile(x: Tensor, repetitions: Integers, /, *, out: Tensor | None = None) -> Tensor:
    on, repeats = queue(x), as_tuple(repetitions)
    source = (
        _native.unsqueeze(handle(x), range(len(repeats) - x.ndim))
        if len(repeats) > x.ndim
        else handle(x)
    )
    repeats = (1,) * (x.ndim - len(repeats)) + repeats
    return result(x, _native.tile(on, target(out), source, repeats), out)


def roll(
    x: Tensor, /, shift: Integers, axis: Integers | None = None, *, out: Tensor | None = None
) -> Tensor:
    """With no axis, rolls the elements in row-major order."""
    if axis is None:
        rolled = reshape(roll(reshape(x, -1), sum(as_tuple(shift)), 0), x.shape)
        return rolled if out is None else copy(rolled, out=out)
    amounts, axes = as_tuple(shift), as_tuple(axis)
    if len(amounts) == 1:
        amounts *= len(axes)
    elif len(axes) == 1:
        axes *= len(amounts)
    if len(amounts) != len(axes):
        raise ValueError(f"there are {len(amounts)} shifts for {len(axes)} axes")
    shifts = [0] * first_tensor(x).ndim
    for amount, each in zip(amounts, axes, strict=True):
        shifts[resolve_axis(each, x.ndim)] += int(amount) % max(x.shape[each], 1)
    return result(x, _native.roll(queue(x), target(out), x._handle, shifts), out)


def depth_to_space(
    x: Tensor, /, block: int, *, mode: str = "DCR", out: Tensor | None = None
) -> Tensor:
    """[N, C·block², H, W] to [N, C, H·block, W·block]. Mode "CRD" is PyTorch's pixel shuffle."""
    order = choose("mode", mode, _BLOCK_ORDERS)
    return result(x, _native.shuffle(queue(x), target(out), x._handle, block, order, True), out)


def space_to_depth(
    x: Tensor, /, block: int, *, mode: str = "DCR", out: Tensor | None = None
) -> Tensor:
    order = choose("mode", mode, _BLOCK_ORDERS)
    return result(x, _native.shuffle(queue(x), target(out), x._handle, block, order, False), out)


def to_layout(x: Tensor, /, layout: str, *, block: int = 4, out: Tensor | None = None) -> Tensor:
    """A copy as "nchw" or "nhwc", whose shapes are both [N, C, H, W], or as "blocked", whose shape
    is [N, ⌈C / block⌉, H, W, block]."""
    kind = choose("layout", layout, LAYOUTS) + 1
    return result(x, _native.convert_layout(queue(x), target(out), x._handle, kind, block), out)
