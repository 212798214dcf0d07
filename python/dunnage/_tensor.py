"""The tensor type, and how other values become its operands."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _dtypes, _native, _transfer
from ._device import Device, get_device, queue_of, tracing
from ._dtypes import DType
from ._errors import UnsupportedError, choose
from ._indexing import subscript

if TYPE_CHECKING:
    from ._native import Handle

Operand: TypeAlias = "Tensor | npt.ArrayLike"

LAYOUTS = ("nchw", "nhwc", "blocked")

# In the order of dunnage_unary and dunnage_binary.
Unary = enum.IntEnum(
    "Unary",
    "NEGATE RELU NOT SQRT EXP ERF TANH SIGMOID GELU GELU_TANH HARD_SWISH LEAKY_RELU HARD_SIGMOID",
)
Binary = enum.IntEnum(
    "Binary", "ADD SUBTRACT MULTIPLY DIVIDE MOD FMOD MIN MAX POW EQUAL LESS GREATER AND OR"
)


class Quantization(NamedTuple):
    """real = scale × (stored − zero_point).

    A scale of rank 0 is for the whole tensor, and one of rank 1 has a value for each position of
    `axis`. With a `block`, it has the tensor's shape but one value for each block of `axis`.
    Numbers and arrays will do in place of tensors.
    """

    scale: Any
    zero_point: Any = None
    axis: int = 0
    block: int = 0


class Tensor:
    """A view of memory on a device. Make one with `asarray`."""

    __slots__ = ("__weakref__", "_device", "_handle")
    __array_priority__ = 100  # So that `array * tensor` stays on the device.

    def __init__(self, handle: Handle, device: Device) -> None:
        self._handle = handle
        self._device = device

    @property
    def device(self) -> Device:
        return self._device

    @property
    def dtype(self) -> DType:
        return _dtypes.BY_CODE[_native.dtype(self._handle)]

    @property
    def shape(self) -> tuple[int, ...]:
        return _native.shape(self._handle)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of the elements when packed."""
        return _native.byte_count(self._handle)

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements, not in bytes as NumPy's are."""
        return _native.strides(self._handle)

    @property
    def offset(self) -> int:
        """Of the first element, in elements from the start of the storage."""
        return _native.offset(self._handle)

    @property
    def is_contiguous(self) -> bool:
        return _native.is_contiguous(self._handle)

    @property
    def channels(self) -> int | None:
        """The true channel count in a blocked layout; None in any other."""
        count = _native.channels(self._handle)
        return count if count >= 0 else None

    @property
    def quantization(self) -> Quantization | None:
        found = _native.quantization(self._handle)
        if found is None:
            return None
        (scale, zero_point), axis, block = found
        device = self._device
        return Quantization(
            Tensor(scale, device),
            None if zero_point is None else Tensor(zero_point, device),
            axis,
            block,
        )

    @property
    def T(self) -> Tensor:
        return Tensor(_native.permute(self._handle, range(self.ndim)[::-1]), self._device)

    @property
    def mT(self) -> Tensor:
        if self.ndim < 2:
            raise ValueError(f"the tensor has rank {self.ndim}; a matrix has 2 or more")
        return Tensor(_native.permute(self._handle, (*range(self.ndim - 2), -1, -2)), self._device)

    def has_layout(self, layout: str) -> bool:
        """Whether the elements lie without gaps as "nchw", "nhwc" or "blocked"."""
        return _native.has_layout(self._handle, choose("layout", layout, LAYOUTS) + 1)

    def byte_offset(self, *coordinate: int) -> int:
        """Where an element lies in the storage."""
        return _native.byte_offset(self._handle, coordinate)

    def numpy(self) -> npt.NDArray[Any]:
        """A copy of the stored elements. Waits for them, and raises for a bad index behind them."""
        return _transfer.download(self._device, self._handle)

    def tobytes(self) -> bytes:
        """The stored elements, packed in row-major order."""
        return _transfer.download_stored(self._device, self._handle).tobytes()

    def tolist(self) -> Any:  # noqa: ANN401
        return self.numpy().tolist()

    def to_device(self, device: Device | str, /) -> Tensor:
        """The tensor itself if it is there; else a copy, by way of the host."""
        target = get_device(device)
        if target is self._device:
            return self
        stored = _transfer.download_stored(self._device, self._handle)
        moved = _transfer.upload_stored(target, self.dtype, self.shape, stored)
        if (found := self.quantization) is not None:
            scale, zero_point = (p if p is None else p.to_device(target) for p in found[:2])
            there = found._replace(scale=scale, zero_point=zero_point)
            moved = _native.with_quantization(moved, parameters(there, target, self.dtype))
        return Tensor(_native.with_channels(moved, _native.channels(self._handle)), target)

    def __array__(
        self, dtype: npt.DTypeLike | None = None, copy: bool | None = None
    ) -> npt.NDArray[Any]:
        if copy is not False:
            return np.asarray(self.numpy(), dtype)
        on_cpu, same = self._device.info.kind == "cpu", dtype is None or self.dtype == dtype
        if not (on_cpu and same and _dtypes.in_numpy(self.dtype)):
            raise ValueError("this tensor becomes such an array only by a copy")
        return np.from_dlpack(self, copy=False)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:  # noqa: ANN401
        """For another library's `from_dlpack`. Waits for the work on the tensor."""
        return _dlpack.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.device_of(self._device)

    def __copy__(self) -> Tensor:
        return result(self, _native.copy(queue(self), None, self._handle))

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.__copy__()

    def __repr__(self) -> str:
        quantized = ", quantized" if self.quantization else ""
        return f"<dunnage.Tensor {self.dtype}{list(self.shape)}{quantized} on {self._device}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Operand) -> bool:
        return bool((self == value).numpy().any())

    def _item(self) -> Any:  # noqa: ANN401
        if self.size != 1:
            raise ValueError(f"a tensor of shape {self.shape} is not one number")
        if self.quantization:
            return result(
                self, _native.dequantize(queue(self), None, self._handle, _dtypes.float32.code)
            )._item()
        return self.numpy().item()

    def __bool__(self) -> bool:
        return bool(self._item())

    def __int__(self) -> int:
        return int(self._item())

    def __float__(self) -> float:
        return float(self._item())

    def __index__(self) -> int:
        if self.shape:
            raise TypeError("only a tensor of rank 0 is an index")
        return operator.index(self._item())

    def __getitem__(self, key: object) -> Tensor:
        """A view, as in NumPy; with an array among the indices, a gather."""
        view, array = subscript(self._handle, key)
        if array is not None:
            indices = index_handle(array[1], self._device)
            view = _native.gather(queue(self), None, view, indices, array[0], 0, False)
        return Tensor(view, self._device)

    def __setitem__(self, key: object, value: Operand) -> None:
        view, array = subscript(self._handle, key)
        if array is not None:
            raise UnsupportedError("assigning through an array of indices takes scatter_nd")
        assign(Tensor(view, self._device), value)

    def __neg__(self) -> Tensor:
        return unary(Unary.NEGATE, self)

    def __invert__(self) -> Tensor:
        return unary(Unary.NOT, self)

    def __add__(self, other: Operand) -> Tensor:
        return binary(Binary.ADD, self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return binary(Binary.ADD, other, self)

    def __iadd__(self, other: Operand) -> Tensor:
        return binary(Binary.ADD, self, other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return binary(Binary.SUBTRACT, self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return binary(Binary.SUBTRACT, other, self)

    def __isub__(self, other: Operand) -> Tensor:
        return binary(Binary.SUBTRACT, self, other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return binary(Binary.MULTIPLY, self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return binary(Binary.MULTIPLY, other, self)

    def __imul__(self, other: Operand) -> Tensor:
        return binary(Binary.MULTIPLY, self, other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        return true_divide(self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return true_divide(other, self)

    def __itruediv__(self, other: Operand) -> Tensor:
        return true_divide(self, other, self)

    def __mod__(self, other: Operand) -> Tensor:
        return binary(Binary.MOD, self, other)

    def __rmod__(self, other: Operand) -> Tensor:
        return binary(Binary.MOD, other, self)

    def __imod__(self, other: Operand) -> Tensor:
        return binary(Binary.MOD, self, other, self)

    def __pow__(self, other: Operand) -> Tensor:
        return binary(Binary.POW, self, other)

    def __rpow__(self, other: Operand) -> Tensor:
        return binary(Binary.POW, other, self)

    def __ipow__(self, other: Operand) -> Tensor:
        return binary(Binary.POW, self, other, self)

    def __matmul__(self, other: Operand) -> Tensor:
        return matrix_product(self, other)

    def __rmatmul__(self, other: Operand) -> Tensor:
        return matrix_product(other, self)

    def __and__(self, other: Operand) -> Tensor:
        return binary(Binary.AND, self, other)

    def __or__(self, other: Operand) -> Tensor:
        return binary(Binary.OR, self, other)

    __rand__, __ror__ = __and__, __or__

    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return NotImplemented if other is None else binary(Binary.EQUAL, self, other)

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return NotImplemented if other is None else ~(self == other)

    def __lt__(self, other: Operand) -> Tensor:
        return binary(Binary.LESS, self, other)

    def __gt__(self, other: Operand) -> Tensor:
        return binary(Binary.GREATER, self, other)

    def __le__(self, other: Operand) -> Tensor:
        return (self < other) | (self == other)

    def __ge__(self, other: Operand) -> Tensor:
        return (self > other) | (self == other)


def handle(x: Tensor) -> Handle:
    if not isinstance(x, Tensor):
        raise TypeError(f"expected a dunnage.Tensor, not {type(x).__name__}; use dunnage.asarray")
    return x._handle


def queue(x: Tensor) -> Handle:
    handle(x)
    return queue_of(x._device)


def target(out: Tensor | None) -> Handle | None:
    return None if out is None else handle(out)


def result(x: Tensor, made: Handle, out: Tensor | None = None) -> Tensor:
    """What an op on `x` returns."""
    return Tensor(made, x._device) if out is None else out


def is_number(value: object) -> bool:
    """NumPy's float64 is a Python float too, but has a type of its own."""
    return isinstance(value, int | float) and not isinstance(value, np.generic)


def operand(value: Operand, device: Device, dtype: DType) -> Handle:
    """A value to be read, as a tensor of this type."""
    if isinstance(value, Tensor):
        if value.dtype is dtype:
            return value._handle
        return _native.cast(queue_of(device), None, value._handle, dtype.code, False)
    if isinstance(value, int | float | np.generic):
        return _transfer.constant(device, dtype, value)
    return _transfer.upload(device, _transfer.array_for(dtype, value), dtype)


def index_handle(indices: Operand, device: Device) -> Handle:
    if isinstance(indices, Tensor):
        return indices._handle
    array = np.asarray(indices)
    if array.size == 0:
        array = array.astype(np.int64)
    if array.dtype.kind not in "iu":
        raise IndexError(f"indices are {array.dtype}; expected integers")
    return _transfer.upload(device, array)


def parameters(
    quantization: Quantization | None, device: Device, stored: DType
) -> tuple[Handle, Handle | None, int, int] | None:
    """A quantization as the library takes it. A scale given as numbers becomes float32."""
    if quantization is None:
        return None
    scale, zero_point, axis, block = quantization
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


def copy_into(destination: Tensor, source: Tensor) -> None:
    try:
        _native.copy(queue(destination), destination._handle, handle(source))
    except ValueError:
        alike = share_parameters(source, destination)
        if alike is source:
            raise
        _native.copy(queue(destination), destination._handle, alike._handle)


def assign(destination: Tensor, value: Operand) -> None:
    """As NumPy's assignment. Real values are rounded to a quantized destination's parameters."""
    on, into, shape = queue(destination), destination._handle, destination.shape
    quantized = destination.quantization is not None
    dtype = _dtypes.float32 if quantized else destination.dtype
    if isinstance(value, int | float | np.generic):
        _native.fill(on, into, _transfer.number_for(dtype, value))
        return
    if not isinstance(value, Tensor):
        value = result(destination, operand(value, destination._device, dtype))
    if value.ndim > len(shape):
        value = result(value, _native.squeeze(value._handle, range(value.ndim - len(shape))))

    if value.quantization is not None or (not quantized and value.dtype is dtype):
        copy_into(destination, value)
    elif quantized:
        _native.quantize(
            on, into, _native.broadcast(value._handle, shape), destination.dtype.code, None
        )
    else:
        _native.cast(on, into, _native.broadcast(value._handle, shape), dtype.code, False)


def common_type(a: Operand, b: Operand) -> DType:
    if is_number(a) and not is_number(b):
        a, b = b, a
    first = a.dtype if isinstance(a, Tensor) else _dtypes.as_dtype(np.asarray(a).dtype)
    if is_number(b):
        return _dtypes.promote_number(first, b)  # type: ignore[arg-type]
    return _dtypes.promote(
        first, b.dtype if isinstance(b, Tensor) else _dtypes.as_dtype(np.asarray(b).dtype)
    )


def first_tensor(*values: object) -> Tensor:
    for value in values:
        if isinstance(value, Tensor):
            return value
    raise TypeError("expected a dunnage.Tensor among the operands; use dunnage.asarray")


def unary(function: Unary, x: Tensor, out: Tensor | None = None, *constants: float) -> Tensor:
    return result(x, _native.unary(queue(x), target(out), function, x._handle, *constants), out)


def binary(
    function: Binary, a: Operand, b: Operand, out: Tensor | None = None, dtype: DType | None = None
) -> Tensor:
    x = first_tensor(a, b)
    on, into, dtype = queue(x), target(out), dtype or common_type(a, b)
    compares = function in (Binary.EQUAL, Binary.LESS, Binary.GREATER)
    if compares and not (_dtypes.fits(dtype, a) and _dtypes.fits(dtype, b)):
        # Every element is on the same side of such a number, as of an infinity.
        a, b = ((math.inf if v > 0 else -math.inf) if isinstance(v, int) else v for v in (a, b))
        dtype = _dtypes.float32
    operands = operand(a, x._device, dtype), operand(b, x._device, dtype)
    if out is not None and _dtypes.converts(_dtypes.bool if compares else dtype, out.dtype):
        _native.cast(on, into, _native.binary(on, None, function, *operands), out.dtype.code, False)
        return out
    return result(x, _native.binary(on, into, function, *operands), out)


def true_divide(a: Operand, b: Operand, out: Tensor | None = None) -> Tensor:
    dtype = common_type(a, b)
    return binary(Binary.DIVIDE, a, b, out, dtype if dtype.kind == "f" else _dtypes.float64)


def matrix_product(a: Operand, b: Operand, out: Tensor | None = None) -> Tensor:
    x, dtype = first_tensor(a, b), common_type(a, b)
    operands = operand(a, x._device, dtype), operand(b, x._device, dtype)
    return result(x, _native.matmul(queue(x), target(out), *operands), out)


from . import _dlpack  # noqa: E402
