"""The compute ops of inference. Shapes are [batch, channels, spatial...], whatever the strides."""

import math
from typing import TypeGuard

import numpy as np
import numpy.typing as npt

from . import _dtypes, _native
from ._creation import Integers, as_tuple, empty
from ._elementwise import exp
from ._errors import choose
from ._functions import converted, deliver
from ._movement import width_pairs
from ._operands import common_type, first_tensor, operand, type_of
from ._quantization import dequantize
from ._tensor import Operand, Tensor, queue, result, target

_PRODUCTS_AT_ONCE = 1 << 22
_HALF_FLOATS = _dtypes.float16, _dtypes.bfloat16
_KERNEL_FLOATS = _dtypes.float32, *_HALF_FLOATS


def _is_encoded(x: Operand) -> TypeGuard[Tensor]:
    return isinstance(x, Tensor) and (x.packing is not None or x.quantization is not None)


def _is_real(x: Tensor) -> bool:
    return x.dtype.kind == "f" and not _is_encoded(x)


def _spatial(x: Tensor, values: Integers) -> tuple[int, ...]:
    found = as_tuple(values)
    return found * (x.ndim - 2) if len(found) == 1 else found


def _window(
    x: Tensor, stride: Integers, dilation: Integers, padding: npt.ArrayLike
) -> tuple[tuple[int, ...], ...]:
    if x.ndim < 3:
        raise ValueError(f"x has rank {x.ndim}; expected [batch, channels, spatial...]")
    return _spatial(x, stride), _spatial(x, dilation), *width_pairs(padding, x.ndim - 2)


def conv(
    x: Tensor,
    weights: Operand,
    bias: "Operand | None" = None,
    /,
    *,
    stride: Integers = 1,
    dilation: Integers = 1,
    padding: npt.ArrayLike = 0,
    groups: int = 1,
    precision: _dtypes.DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`weights` is [output channels, input channels / groups, window...]; `padding` is as in `pad`,
    for the spatial axes. Quantized and 16-bit weights are read as they are stored.
    `precision` is as in `matmul`."""
    on, window = queue(x), _window(x, stride, dilation, padding)
    of_bytes = x.dtype in (_dtypes.int8, _dtypes.uint8)
    narrow = isinstance(weights, Tensor) and weights.dtype in _HALF_FLOATS
    as_stored = (
        _is_encoded(weights)
        or (narrow and x.dtype is _dtypes.float32)
        or (of_bytes and hasattr(weights, "dtype"))
    )
    kernel = operand(weights, x.device, type_of(weights) if as_stored else x.dtype)
    shift = (
        None if bias is None else operand(bias, x.device, _dtypes.int32 if of_bytes else x.dtype)
    )
    code = _dtypes.precision_code(precision, _dtypes.int8)
    made = _native.conv(on, target(out), x._handle, kernel, shift, window, groups, code)
    return result(x, made, out)


def pool(
    x: Tensor,
    /,
    reduction: str,
    window: Integers,
    *,
    stride: Integers = 1,
    dilation: Integers = 1,
    padding: npt.ArrayLike = 0,
    ceil_mode: bool = False,
    count_padding: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The "sum", "mean" or "max" of each window."""
    on, kind = queue(x), choose("reduction", reduction, ("sum", "mean", "max")) + 1
    sliding = _spatial(x, window), _window(x, stride, dilation, padding), ceil_mode, count_padding
    return result(x, _native.pool(on, target(out), kind, x._handle, *sliding), out)


def _product_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    if not (a and b) or a[-1] != b[max(len(b) - 2, 0)]:
        raise ValueError(f"shapes {a} and {b} cannot be multiplied as matrices")
    columns = b[-1:] if len(b) > 1 else ()
    return (*np.broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *columns)


def _sum_of_products(a: Tensor, b: Tensor) -> Tensor:
    """A matrix product from elementwise ops, a slab of the inner axis at a time."""
    count = math.prod(_product_shape(a.shape, b.shape))
    rows = (a if a.ndim > 1 else a[None])[..., :, None, :]
    columns = (b.mT if b.ndim > 1 else b[None])[..., None, :, :]
    step = max(_PRODUCTS_AT_ONCE // max(count, 1), 1)
    total = (rows[..., :step] * columns[..., :step]).sum(-1)
    for first in range(step, a.shape[-1], step):
        total += (rows[..., first : first + step] * columns[..., first : first + step]).sum(-1)
    added = [axis for axis, x in ((-2, a), (-1, b)) if x.ndim == 1]
    return converted(total.squeeze(added), a.dtype)


def _mixed_product(a: Tensor, b: Tensor, precision: int, out: Tensor | None) -> Tensor:
    """Of floats of two types, or of floats and quantized or packed weights. Neither is widened
    unless one is float64 or float8, which no kernel reads."""
    if _dtypes.float64 in (a.dtype, b.dtype):
        wide = (
            dequantize(x, _dtypes.float64) if _is_encoded(x) else converted(x, _dtypes.float64)
            for x in (a, b)
        )
        return deliver(_sum_of_products(*wide), out)
    a, b = (
        converted(x, _dtypes.float32) if x.dtype.bits == 8 and _is_real(x) else x for x in (a, b)
    )
    if out is None and a.dtype in _HALF_FLOATS and _is_real(b):
        # Otherwise the result would have the first operand's type.
        out = empty(_product_shape(a.shape, b.shape), _dtypes.float32, device=a.device)
    return result(a, _native.matmul(queue(a), target(out), a._handle, b._handle, precision), out)


def matmul(
    x1: Operand,
    x2: Operand,
    /,
    *,
    precision: _dtypes.DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Only float32, float16 and bfloat16 have a kernel. NumPy's other types are far slower.

    Either operand may be quantized or packed, and the result then has the other's float type. Two
    different ones of those floats give float32. Such operands are read as they are stored.

    A `precision` of float16 or bfloat16 rounds float32 operands to that type, for tensor cores; the
    sums and the result stay float32. int8 lets a device round what multiplies such weights.
    """
    code = _dtypes.precision_code(precision, _dtypes.int8)
    x, types = first_tensor(x1, x2), (type_of(x1), type_of(x2))
    mixed = types[0] is not types[1] and all(each.kind == "f" for each in types)
    if mixed or _is_encoded(x1) or _is_encoded(x2):
        a, b = (result(x, operand(each, x.device, type_of(each))) for each in (x1, x2))
        return _mixed_product(a, b, code, out)
    dtype = common_type(x1, x2)
    operands = operand(x1, x.device, dtype), operand(x2, x.device, dtype)
    if _dtypes.in_numpy(dtype) and dtype not in _KERNEL_FLOATS:
        return deliver(_sum_of_products(*(result(x, each) for each in operands)), out)
    return result(x, _native.matmul(queue(x), target(out), *operands, code), out)


def softmax(x: Tensor, /, axis: int = -1, *, out: Tensor | None = None) -> Tensor:
    if first_tensor(x).dtype is _dtypes.float64:
        powers = exp(x - x.max(axis, keepdims=True))
        return deliver(powers / powers.sum(axis, keepdims=True), out)
    return result(x, _native.softmax(queue(x), target(out), x._handle, axis), out)


def batch_norm(
    x: Tensor,
    /,
    scale: Operand,
    bias: Operand,
    mean: Operand,
    variance: Operand,
    *,
    epsilon: float = 1e-5,
    out: Tensor | None = None,
) -> Tensor:
    """(x − mean) / √(variance + epsilon) × scale + bias, with a value of each for every channel."""
    on = queue(x)
    a, b, c, d = (
        operand(each, x.device, _dtypes.float32) for each in (scale, bias, mean, variance)
    )
    return result(x, _native.batch_norm(on, target(out), x._handle, a, b, c, d, epsilon), out)


def layer_norm(
    x: Tensor,
    /,
    scale: "Operand | None" = None,
    bias: "Operand | None" = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    out: Tensor | None = None,
) -> Tensor:
    """As `batch_norm`, with the mean and variance of the axes from `axis` on."""
    on = queue(x)
    a, b = (None if each is None else operand(each, x.device, x.dtype) for each in (scale, bias))
    return result(x, _native.layer_norm(on, target(out), x._handle, a, b, axis, epsilon), out)


def _kernel_float(value: Operand, x: Tensor) -> "_native.Handle":
    """As it is stored, if kernels can read that."""
    own = getattr(value, "dtype", None) is not None and type_of(value) in _KERNEL_FLOATS
    return operand(value, x.device, type_of(value) if own else _dtypes.float32)


def rms_norm(
    x: Tensor,
    /,
    scale: "Operand | None" = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    out: Tensor | None = None,
) -> Tensor:
    """x / √(mean(x²) + epsilon) × scale, over the axes from `axis` on. The result has the type of
    `x`, or of `out`."""
    on, factor = queue(x), None if scale is None else _kernel_float(scale, x)
    return result(x, _native.rms_norm(on, target(out), x._handle, factor, axis, epsilon), out)


def rotary(
    x: Tensor,
    /,
    cos: Operand,
    sin: Operand,
    *,
    interleaved: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Rotary embedding. With P on the last axis of `cos` and `sin`, turns the pairs of elements i
    and i + P of the last axis, or 2i and 2i + 1 if `interleaved`, and copies those after 2P."""
    on, tables = queue(x), (_kernel_float(cos, x), _kernel_float(sin, x))
    return result(x, _native.rotary(on, target(out), x._handle, *tables, interleaved), out)
