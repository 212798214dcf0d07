"""Quantization. Every view and movement op carries it along."""

from . import _dtypes, _native
from ._dtypes import DTypeLike, as_dtype
from ._movement import stored_type
from ._operands import first_tensor
from ._parameters import parameters
from ._tensor import Quantization, Tensor, handle, queue, result, target


def with_quantization(x: Tensor, /, quantization: Quantization | None) -> Tensor:
    """A view of the same stored values under this quantization, or bare."""
    return result(
        x, _native.with_quantization(handle(x), parameters(quantization, x.device, x.dtype))
    )


def with_packing(x: Tensor, /, format: str | None) -> Tensor:
    """A view of uint8 rows as the elements that they hold in a block format, such as "Q4_K".

    With None, a view of a packed tensor's bytes.
    """
    if format is None and first_tensor(x).packing is None:
        return x
    return result(x, _native.with_packing(handle(x), format))


def quantize(
    x: Tensor,
    /,
    quantization: Quantization | None = None,
    dtype: DTypeLike | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Divides, rounds half to even, adds the zero point and saturates. Requantizes a quantized `x`.

    The type defaults to the zero point's, or else int8. A quantized `out` brings both arguments.
    """
    on, stored = queue(x), _dtypes.int8 if out is None else first_tensor(out).dtype
    if quantization is not None:
        stored = stored_type(quantization, dtype, stored)
    elif dtype is not None:
        stored = as_dtype(dtype)
    given = parameters(quantization, x.device, stored)
    return result(x, _native.quantize(on, target(out), x._handle, stored.code, given), out)


def dequantize(
    x: Tensor, /, dtype: DTypeLike | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The real values, by default in the scale's type, or float32 for a block format."""
    if dtype is None and out is not None:
        dtype = first_tensor(out).dtype
    code = 0 if dtype is None else as_dtype(dtype).code
    return result(x, _native.dequantize(queue(x), target(out), x._handle, code), out)
