"""What the ops should give, in NumPy, and ways to tell whether they did."""

import dunnage
import ml_dtypes
import numpy as np

INTEGERS = [f"{sign}int{bits}" for bits in (4, 8, 16, 32, 64) for sign in ("", "u")]
FLOATS = ["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]


def numpy_type(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def is_float(array):
    return "float" in array.dtype.name


def bits_of(array):
    bits = np.asarray(array).view(f"u{array.itemsize}")
    return bits & 0xF if array.dtype.name.endswith("int4") else bits


def random_bits(rng, name, shape):
    """Any bit patterns of the type: NaNs with payloads and denormals too."""
    dtype = numpy_type(name)
    top = 2 if name == "bool" else 2 ** getattr(dunnage, name).bits
    return np.asarray(rng.integers(0, top, shape, f"u{dtype.itemsize}")).view(dtype)


def difference(found, expected, *, any_nan=False):
    """None if the arrays have the same bits, and else the first place where they do not."""
    if found.shape != expected.shape or found.dtype != expected.dtype:
        return f"got {found.dtype}{found.shape}; expected {expected.dtype}{expected.shape}"
    wrong = bits_of(found) != bits_of(expected)
    if any_nan and is_float(found):
        with np.errstate(all="ignore"):
            wrong &= ~(np.isnan(found) & np.isnan(expected))
    if not wrong.any():
        return None
    at = tuple(np.argwhere(wrong)[0].tolist())
    return f"{wrong.sum()} of {wrong.size} differ; at {at} got {found[at]}, not {expected[at]}"


def assert_same(tensor, expected, *, any_nan=False):
    if not isinstance(expected, np.ndarray | np.generic):
        expected = np.array(expected, tensor.dtype)
    assert difference(tensor.numpy(), np.asarray(expected), any_nan=any_nan) is None


def _to_odd_float32(wide):
    """Rounding to odd first makes a second rounding, to any narrower float, the correct one."""
    near = wide.astype(np.float32)
    even_and_inexact = (near != wide) & (near.view(np.uint32) & 1 == 0)
    towards = np.where(wide > near, np.float32(np.inf), np.float32(-np.inf))
    return np.where(even_and_inexact, np.nextafter(near, towards), near)


def cast(array, name):
    dtype = numpy_type(name)
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        plain = array if array.itemsize == 8 else array.astype("f8" if is_float(array) else "i8")
        if name == "bool":
            return np.asarray(plain != 0)
        if name in ("float32", "float64"):
            return plain.astype(dtype)
        if name in FLOATS:
            return _to_odd_float32(plain.astype(np.longdouble)).astype(dtype)
        if is_float(array):
            limits = ml_dtypes.iinfo(dtype)
            wide = np.nan_to_num(np.trunc(plain)).astype(np.longdouble)
            wide = np.clip(wide, np.longdouble(limits.min), np.longdouble(limits.max))
            plain = np.asarray(wide).astype("u8" if limits.min == 0 else "i8")
        low_bits = plain.astype(f"u{dtype.itemsize}")
        return np.asarray(low_bits & 0xF if name.endswith("int4") else low_bits).view(dtype)


def spread(parameter, shape, axis=0, block=0):
    """A scale or a zero point, with a value for each element of the shape."""
    parameter = np.asarray(parameter)
    if block:
        parameter = np.repeat(parameter, block, axis).take(range(shape[axis]), axis)
    elif parameter.ndim:
        parameter = parameter.reshape((-1,) + (1,) * (len(shape) - 1 - axis % len(shape)))
    return np.broadcast_to(parameter, shape)


def _scale_and_zero(quantization, shape):
    scale, zero_point, axis, block = quantization
    zero_point = np.zeros(np.shape(scale)) if zero_point is None else zero_point
    return (spread(each, shape, axis, block).astype(np.float32) for each in (scale, zero_point))


def dequantize(stored, quantization):
    scale, zero = _scale_and_zero(quantization, stored.shape)
    return np.asarray((stored.astype(np.float32) - zero) * scale)


def quantize(real, quantization, name):
    scale, zero = _scale_and_zero(quantization, real.shape)
    limits = ml_dtypes.iinfo(numpy_type(name))
    with np.errstate(all="ignore"):
        steps = np.nan_to_num(np.rint(real.astype(np.float32) / scale)).astype(np.float64)
    return cast(np.asarray(np.clip(steps + zero, limits.min, limits.max)).astype(np.int64), name)


def pad(array, widths, mode="constant", value=0):
    """As NumPy's, after cropping by the negative widths."""
    for axis, (before, after) in enumerate(widths):
        kept = np.arange(array.shape[axis])[max(-before, 0) : array.shape[axis] + min(after, 0)]
        growth = max(before, 0), max(after, 0)
        if mode == "constant":
            border = np.full((*array.shape[:axis], 1, *array.shape[axis + 1 :]), value, array.dtype)
            array = np.concatenate([array, border], axis)
            array = array.take(np.pad(kept, growth, constant_values=-1), axis)
        else:
            array = array.take(np.pad(kept, growth, mode) if any(growth) else kept, axis)
    return array


def depth_to_space(array, block, mode):
    n, c, h, w = array.shape
    c //= block * block
    if mode == "DCR":
        parts = array.reshape(n, block, block, c, h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        parts = array.reshape(n, c, block, block, h, w).transpose(0, 1, 4, 2, 5, 3)
    return parts.reshape(n, c, h * block, w * block)


def space_to_depth(array, block, mode):
    n, c, h, w = array.shape
    parts = array.reshape(n, c, h // block, block, w // block, block)
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return parts.transpose(order).reshape(n, c * block * block, h // block, w // block)


def to_blocked(array, block):
    n, c, *rest = array.shape
    padded = pad(array, [(0, 0), (0, -c % block)])
    return np.moveaxis(padded.reshape(n, -(-c // block), block, *rest), 2, -1)


def element_coordinates(indices, axis):
    """The NumPy index that GatherElements reads and ScatterElements writes."""
    coordinates = list(np.indices(indices.shape))
    coordinates[axis] = indices.astype(np.int64)
    return tuple(coordinates)


def tuple_coordinates(indices, batch_axes=0):
    """The same for GatherND and ScatterND."""
    batches = np.indices(indices.shape[:-1])[:batch_axes]
    return (*batches, *np.moveaxis(indices.astype(np.int64), -1, 0))
