"""Element types."""

import builtins
import functools
import importlib
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _native


class DType:
    """An element type. It compares equal to its name and to NumPy's type of that name."""

    __slots__ = ("bits", "code", "kind", "name")

    def __init__(self, code: int, name: str, kind: str, bits: int) -> None:
        self.code = code
        self.name = name
        self.kind = kind  # As NumPy's: "b", "i", "u" or "f".
        self.bits = bits

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's type. bfloat16, float8 and the 4-bit integers need the ml_dtypes package."""
        return _numpy_type(self.name)

    def __eq__(self, other: object) -> builtins.bool:
        try:
            return self is as_dtype(other)  # type: ignore[arg-type]
        except TypeError:
            return False

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"dunnage.{self.name}"

    def __reduce__(self) -> str:
        return self.name


DTypeLike: TypeAlias = DType | npt.DTypeLike

BY_NAME = {row[1]: DType(*row) for row in _native.dtypes()}
BY_CODE = {value.code: value for value in BY_NAME.values()}

bool = BY_NAME["bool"]
int4 = BY_NAME["int4"]
uint4 = BY_NAME["uint4"]
int8 = BY_NAME["int8"]
uint8 = BY_NAME["uint8"]
int16 = BY_NAME["int16"]
uint16 = BY_NAME["uint16"]
int32 = BY_NAME["int32"]
uint32 = BY_NAME["uint32"]
int64 = BY_NAME["int64"]
uint64 = BY_NAME["uint64"]
float8_e4m3fn = BY_NAME["float8_e4m3fn"]
float8_e5m2 = BY_NAME["float8_e5m2"]
float16 = BY_NAME["float16"]
bfloat16 = BY_NAME["bfloat16"]
float32 = BY_NAME["float32"]
float64 = BY_NAME["float64"]


def in_numpy(dtype: DType) -> builtins.bool:
    """Whether NumPy has the type without ml_dtypes."""
    return dtype is bool or hasattr(np, dtype.name)  # NumPy 1 warns when asked for np.bool.


@functools.cache
def _numpy_type(name: str) -> np.dtype[Any]:
    if in_numpy(BY_NAME[name]):
        return np.dtype(name)
    try:
        extension: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), name)
    except ImportError:
        raise TypeError(f"NumPy has no {name}: install ml_dtypes, or use astype first") from None
    return np.dtype(extension)


@functools.cache
def _from_numpy(dtype: np.dtype[Any]) -> DType:
    if dtype.name not in BY_NAME:
        raise TypeError(f"there are no tensors of {dtype}")
    return BY_NAME[dtype.name]


def as_dtype(value: DTypeLike) -> DType:
    if isinstance(value, DType):
        return value
    if isinstance(value, str) and value in BY_NAME:
        return BY_NAME[value]
    if value is None:
        raise TypeError("dtype is None")
    return _from_numpy(np.dtype(value))


def precision_code(precision: DTypeLike | None, *others: DType) -> int:
    """The library's code for a `precision` argument, which may also be one of `others`."""
    if precision is None:
        return 0
    dtype, choices = as_dtype(precision), (float16, bfloat16, float32, *others)
    if dtype not in choices:
        raise ValueError(f"precision is {dtype}; expected {', '.join(map(str, choices))} or None")
    return dtype.code


def promote(a: DType, b: DType) -> DType:
    """The type in which two tensors combine: NumPy's, which only its own types have."""
    if a is b:
        return a
    if not (in_numpy(a) and in_numpy(b)):
        raise TypeError(f"{a} and {b} have no common type; use astype")
    return as_dtype(np.promote_types(a.dtype, b.dtype))


def promote_number(dtype: DType, number: float) -> DType:
    """As in NumPy, a Python number takes the tensor's type unless it is of a higher kind."""
    if isinstance(number, float):
        return dtype if dtype.kind == "f" else float64
    return int64 if dtype is bool and not isinstance(number, builtins.bool) else dtype


def float_for(dtype: DType) -> DType:
    """As in NumPy, the narrowest float for a function such as sqrt of this integer type."""
    return {16: float32, 32: float64, 64: float64}.get(dtype.bits, float16)


def converts(result: DType, out: DType) -> builtins.bool:
    """Whether a result is cast to fit `out`: as in NumPy, where that is of no lower kind."""
    return result is not out and "buif".index(result.kind) <= "buif".index(out.kind)


def fits(dtype: DType, value: object) -> builtins.bool:
    """False for a Python integer outside an integer type's range."""
    if dtype.kind not in "iu" or not isinstance(value, int):
        return True
    least = -(1 << dtype.bits - 1) if dtype.kind == "i" else 0
    return least <= value < least + (1 << dtype.bits)


def check_fits(dtype: DType, number: float) -> None:
    if not fits(dtype, number):
        raise OverflowError(f"Python integer {number} is out of bounds for {dtype}")


def check_all_fit(dtype: DType, array: npt.NDArray[Any]) -> None:
    if array.size and array.dtype.kind in "iu":
        check_fits(dtype, int(array.min()))
        check_fits(dtype, int(array.max()))
