"""Element types."""

import builtins
import functools
import importlib
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt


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

bool = DType(1, "bool", "b", 8)
int4 = DType(2, "int4", "i", 4)
uint4 = DType(3, "uint4", "u", 4)
int8 = DType(4, "int8", "i", 8)
uint8 = DType(5, "uint8", "u", 8)
int16 = DType(6, "int16", "i", 16)
uint16 = DType(7, "uint16", "u", 16)
int32 = DType(8, "int32", "i", 32)
uint32 = DType(9, "uint32", "u", 32)
int64 = DType(10, "int64", "i", 64)
uint64 = DType(11, "uint64", "u", 64)
float8_e4m3fn = DType(12, "float8_e4m3fn", "f", 8)
float8_e5m2 = DType(13, "float8_e5m2", "f", 8)
float16 = DType(14, "float16", "f", 16)
bfloat16 = DType(15, "bfloat16", "f", 16)
float32 = DType(16, "float32", "f", 32)
float64 = DType(17, "float64", "f", 64)

BY_NAME = {value.name: value for value in tuple(globals().values()) if isinstance(value, DType)}
BY_CODE = {value.code: value for value in BY_NAME.values()}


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
