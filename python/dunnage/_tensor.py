"""The tensor type. The modules that do its work import it, so it reaches them through `dunnage`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

import dunnage

from . import _dtypes, _native, _transfer
from ._device import Device, get_device, queue_of, tracing
from ._dtypes import DType
from ._errors import UnsupportedError, choose

if TYPE_CHECKING:
    from ._native import Handle

Operand: TypeAlias = "Tensor | npt.ArrayLike"
_Operator: TypeAlias = Callable[["Tensor", Operand], "Tensor"]

LAYOUTS = ("nchw", "nhwc", "blocked")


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


def _is_operand(value: object) -> bool:
    return isinstance(value, int | float | list | tuple | range) or hasattr(value, "__array__")


def _operator(name: str, *, reflected: bool = False, in_place: bool = False) -> _Operator:
    def apply(self: Tensor, other: Operand) -> Tensor:
        if not _is_operand(other):
            return NotImplemented  # type: ignore[no-any-return]
        function: Callable[..., Tensor] = getattr(dunnage, name)
        return (
            function(other, self)
            if reflected
            else function(self, other, out=self if in_place else None)
        )

    return apply


def _operators(name: str) -> tuple[_Operator, _Operator, _Operator]:
    return _operator(name), _operator(name, reflected=True), _operator(name, in_place=True)


def _method(name: str) -> Callable[..., Tensor]:
    def apply(self: Tensor, *arguments: object, **options: object) -> Tensor:
        function: Callable[..., Tensor] = getattr(dunnage, name)
        return function(self, *arguments, **options)

    apply.__name__, apply.__doc__ = name, f"As `dunnage.{name}`."
    return apply


def _one_or_many(values: tuple[Any, ...]) -> Any:  # noqa: ANN401
    """NumPy's methods take a shape as one argument or as several."""
    return values[0] if len(values) == 1 else values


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
    def packing(self) -> str | None:
        """The block format, such as "Q4_K". `shape` then counts elements, but `dtype`, `strides`
        and `offset` are those of the bytes."""
        found = _native.packing(self._handle)
        return None if found is None else found[0]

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
        if self.packing is not None:
            raise UnsupportedError(
                f"an array cannot hold {self.packing} blocks; "
                "use dequantize, or with_packing(x, None)"
            )
        return _transfer.download(self._device, self._handle)

    def clear_error(self) -> None:
        """Forgets a bad index behind the elements, so that they can be used as they are."""
        _native.clear_error(queue(self), self._handle)

    def tobytes(self) -> bytes:
        """The stored elements, packed in row-major order."""
        return _transfer.download_stored(self._device, self._handle).tobytes()

    def tolist(self) -> Any:  # noqa: ANN401
        return self.numpy().tolist()

    def item(self) -> Any:  # noqa: ANN401
        """The only element as a Python number; if quantized, its real value."""
        if self.size != 1:
            raise ValueError(f"a tensor of shape {self.shape} is not one number")
        x = dunnage.dequantize(self, "float32") if self.quantization else self
        if not _dtypes.in_numpy(x.dtype):
            x = dunnage.astype(x, "float32" if x.dtype.kind == "f" else "int8")
        return x.numpy().item()

    def to_device(self, device: Device | str, /, *, stream: None = None) -> Tensor:
        """The tensor itself if it is there; else a contiguous copy, by way of the host."""
        if stream is not None:
            raise ValueError(f"stream is {stream!r}; expected None")
        there = get_device(device)
        if there is self._device:
            return self
        if tracing.get() is not None:
            raise TypeError("a tensor's values cannot be read while a function is being fused")
        return Tensor(_native.send(self._device._queue, self._handle, there._queue), there)

    def reshape(self, *shape: int | Iterable[int], copy: bool | None = None) -> Tensor:
        return dunnage.reshape(self, _one_or_many(shape), copy=copy)

    def transpose(self, *axes: int | Iterable[int] | None) -> Tensor:
        """As NumPy's: `permute_dims`, by default with the axes reversed."""
        order = _one_or_many(axes) if axes else None
        return self.T if order is None else dunnage.permute_dims(self, order)

    def view(self, dtype: _dtypes.DTypeLike) -> Tensor:
        """The same bytes as another type, and bare. As in NumPy, the last axis is resized."""
        return Tensor(_native.bitcast(self._handle, _dtypes.as_dtype(dtype).code), self._device)

    def flatten(self) -> Tensor:
        """A copy of rank 1."""
        return dunnage.reshape(self, -1, copy=True)

    astype, copy, squeeze, clip = map(_method, ("astype", "copy", "squeeze", "clip"))
    ravel, swapaxes = map(_method, ("ravel", "swapaxes"))
    sum, mean, any, all = map(_method, ("sum", "mean", "any", "all"))
    cumsum, argsort = map(_method, ("cumsum", "argsort"))
    max, min, argmax, argmin = map(_method, ("max", "min", "argmax", "argmin"))

    def __array__(
        self, dtype: npt.DTypeLike | None = None, copy: bool | None = None
    ) -> npt.NDArray[Any]:
        if copy is not False or self.packing:
            return np.asarray(self.numpy(), dtype)
        on_cpu, same = self._device.info.kind == "cpu", dtype is None or self.dtype == dtype
        if not (on_cpu and same and _dtypes.in_numpy(self.dtype)) or self.quantization:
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
        return dunnage._dlpack.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dunnage._dlpack.device_of(self._device)

    def __copy__(self) -> Tensor:
        return dunnage.copy(self)

    def __deepcopy__(self, memo: object) -> Tensor:
        return dunnage.copy(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dunnage._host.put_together, (self._device, *dunnage._host.take_apart(self))

    def __repr__(self) -> str:
        return dunnage._host.text(self)

    def __format__(self, specification: str) -> str:
        if self.ndim == 0 and tracing.get() is None:
            return format(self.item(), specification)
        return super().__format__(specification)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Operand) -> bool:
        return bool(dunnage.any(dunnage.equal(self, value)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __round__(self, digits: int | None = None) -> Any:  # noqa: ANN401
        return round(self.item(), digits)

    def __index__(self) -> int:
        if self.shape:
            raise TypeError("only a tensor of rank 0 is an index")
        return operator.index(self.item())

    def __getitem__(self, key: object) -> Tensor:
        """A view, as in NumPy; with arrays or masks among the indices, a copy."""
        return dunnage._subscripts.read(self, key)

    def __setitem__(self, key: object, value: Operand) -> None:
        dunnage._subscripts.write(self, key, value)

    def __neg__(self) -> Tensor:
        return dunnage.negative(self)

    def __pos__(self) -> Tensor:
        return dunnage.positive(self)

    def __abs__(self) -> Tensor:
        return dunnage.abs(self)

    def __invert__(self) -> Tensor:
        return dunnage.bitwise_invert(self)

    def __divmod__(self, other: Operand) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self, other: Operand) -> tuple[Tensor, Tensor]:
        return dunnage.floor_divide(other, self), dunnage.remainder(other, self)

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")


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
