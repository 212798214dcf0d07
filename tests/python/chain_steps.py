"""The ops that chains are made of.

Each takes the tensor so far and the array that it should equal, which for a quantized tensor holds
its real values. So for those, agreeing with NumPy is the quantization law. Each gives a Step, or
None where it does not apply.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import dunnage
import numpy as np
import reference
from chain_inputs import STORED_TYPES


class Step(NamedTuple):
    details: object
    run: Callable  # Of the tensor, and if `takes_out` of an `out` too.
    expected: np.ndarray
    takes_out: bool = False
    may_refuse: bool = False
    makes_nans: bool = False  # Their payloads are not NumPy's.


def call(function, expected, *arguments, **options):
    def run(x, **out):
        return function(x, *arguments, **options, **out)

    return Step((arguments, options), run, expected, takes_out=True)


def has_blocks(x):
    return x.quantization is not None and x.quantization.block > 1


def varies(x):
    return x.quantization is not None and x.quantization.scale.ndim > 0


def permute(draw, x, a):
    axes = draw.sample(range(a.ndim), a.ndim)
    return Step(axes, lambda x: dunnage.permute_dims(x, axes), a.transpose(axes))


def subscript(draw, x, a):
    key = []
    for n in a.shape:
        if n and draw.chance(0.12):
            key.append(draw.randrange(-n, n))
        elif draw.chance(0.5):
            step = draw.choice([1, 1, 2, 3, -1, -1, -2])
            bounds = [
                draw.choice([None, draw.randint(0, n // 2)]),
                draw.choice([None, draw.randint(n // 2, n + 1), -1]),
            ]
            key.append(slice(*bounds[:: 1 if step > 0 else -1], step))
        else:
            key.append(slice(None))
        if a.ndim + key.count(None) < 9 and draw.chance(0.05):
            key.append(None)
    key = (*key, ...)
    return Step(key, lambda x: x[key], a[key], may_refuse=has_blocks(x))


def flip(draw, x, a):
    axes = tuple(axis for axis in range(a.ndim) if draw.chance(0.5))
    return Step(axes, lambda x: dunnage.flip(x, axes), np.flip(a, axes), may_refuse=has_blocks(x))


def reshape(draw, x, a):
    factors = []
    for n in a.shape:
        divisor = draw.choice([d for d in range(1, 9) if n % d == 0])
        factors += [n // divisor, divisor] if draw.chance(0.4) else [n]
    if draw.chance(0.2):
        draw.shuffle(factors)
    shape = []
    for factor in factors:
        if len(shape) >= 9 or (shape and draw.chance(0.4)):
            shape[-1] *= factor
        else:
            shape.append(factor)
    return Step(shape, lambda x: dunnage.reshape(x, shape), a.reshape(shape), may_refuse=varies(x))


def broadcast(draw, x, a):
    shape = [draw.choice([1, 2, 3]) if n == 1 else n for n in a.shape]
    shape = [2, *shape] if a.ndim < 9 and draw.chance(0.3) else shape
    return Step(shape, lambda x: dunnage.broadcast_to(x, shape), np.broadcast_to(a, shape))


def split(draw, x, a):
    if not a.ndim:
        return None
    axis, count = draw.axis(a.ndim), draw.randint(1, 3)
    part, each = draw.randrange(count), -(-a.shape[axis] // count)
    expected = np.split(a, [each * i for i in range(1, count)], axis)[part]
    return Step(
        (axis, count, part),
        lambda x: dunnage.split(x, count, axis)[part],
        expected,
        may_refuse=has_blocks(x),
    )


def copy(draw, x, a):
    return call(dunnage.copy, a)


def overwrite(draw, x, a):
    """Assigns one part of a copy to another that overlaps it."""
    if not a.ndim or varies(x):
        return None
    to, source = draw.choice([np.s_[1:, :-1], np.s_[:-1, 1:], np.s_[:, ::-1], np.s_[1::2, :-1:2]])
    before = (slice(None),) * draw.randrange(a.ndim)

    def run(x):
        y = dunnage.copy(x)
        y[(*before, to)] = y[(*before, source)]
        return y

    expected = a.copy()
    expected[(*before, to)] = a[(*before, source)]
    return Step((len(before), to, source), run, expected)


def pad(draw, x, a):
    mode = draw.choice(["constant", "constant", "edge", "reflect", "wrap"])
    widths = []
    for n in a.shape:
        pair = [draw.randint(-1, 4) if draw.chance(1.5 / a.ndim) else 0 for _ in range(2)]
        kept = n + sum(min(width, 0) for width in pair)
        widths.append(tuple(pair) if kept >= (mode != "constant") else (0, 0))
    value = 0 if x.quantization else draw.choice([0, 1])
    return call(
        dunnage.pad, reference.pad(a, widths, mode, value), widths, mode, constant_values=value
    )


def tile(draw, x, a):
    repeats = [
        draw.choice([2, 2, 3, 0 if draw.chance(0.1) else 1]) if draw.chance(0.4) else 1
        for _ in a.shape
    ]
    return call(dunnage.tile, np.tile(a, repeats), repeats)


def roll(draw, x, a):
    axes = [axis for axis in range(a.ndim) if draw.chance(0.6)]
    shifts = [draw.randint(-9, 9) for _ in axes]
    return call(dunnage.roll, np.roll(a, shifts, axes) if axes else a, shifts, axes)


def _partner(draw, x, shape):
    if x.quantization:
        return draw.quantized(x.dtype.name, shape, x.quantization.scale.dtype.name)
    values = draw.values(x.dtype.name, shape)
    return draw.tensor(values), values


def join(draw, x, a):
    stacked = a.ndim == 0 or (a.ndim < 9 and draw.chance(0.3))
    axis = draw.axis(a.ndim + stacked)
    parts = [(None, a)]
    for _ in range(draw.randint(0, 3)):
        shape = list(a.shape)
        if not stacked:
            shape[axis] = draw.choice([0, 1, 2, 4, shape[axis]])
        parts.append((None, a) if draw.chance(0.3) else _partner(draw, x, tuple(shape)))
    draw.shuffle(parts)
    ours, theirs = (dunnage.stack, np.stack) if stacked else (dunnage.concat, np.concatenate)

    def run(x, **out):
        return ours(
            [x if part is None else part for part, _ in parts], axis, quantization="per_axis", **out
        )

    arrays = [array for _, array in parts]
    return Step(
        (ours.__name__, axis, [part for part, _ in parts]),
        run,
        theirs(arrays, axis),
        takes_out=True,
    )


def _positions(draw, extent, shape):
    """(mode, indices for it, the positions that they mean)."""
    mode = draw.choice(["raise", "raise", "clip", "wrap"])
    reach = np.asarray(extent) * (1 if mode == "raise" else 3)
    indices = np.asarray(draw.arrays.integers(-reach * draw.chance(0.7), reach, shape))
    return mode, indices, np.clip(indices, 0, extent - 1) if mode == "clip" else indices % extent


def take(draw, x, a):
    if not a.ndim or not a.shape[axis := draw.axis(a.ndim)]:
        return None
    shape = draw.choice([(), (0,), (1,), (3,), (a.shape[axis],), (2, 3)][: 5 + (a.ndim < 9)])
    mode, indices, positions = _positions(draw, a.shape[axis], shape)
    return call(dunnage.take, a.take(positions, axis), draw.indices(indices), axis, mode=mode)


def gather_elements(draw, x, a):
    if not a.ndim or not a.shape[axis := draw.axis(a.ndim)]:
        return None
    shape = [draw.choice([n, n, draw.randint(min(n, 1), n)]) for n in a.shape]
    shape[axis] += draw.randint(0, 2)
    mode, indices, positions = _positions(draw, a.shape[axis], shape)
    expected = a[reference.element_coordinates(positions, axis)]
    return call(dunnage.gather_elements, expected, draw.indices(indices), axis, mode=mode)


def gather_nd(draw, x, a):
    if not a.ndim or not a.size:
        return None
    batch = draw.randrange(min(a.ndim, 3))
    count = draw.randint(1, a.ndim - batch)
    shape = (*a.shape[:batch], *draw.choice([(), (3,), (5,)]), count)
    mode, indices, positions = _positions(draw, np.array(a.shape[batch : batch + count]), shape)
    expected = a[reference.tuple_coordinates(positions, batch)]
    return call(dunnage.gather_nd, expected, draw.indices(indices), batch_axes=batch, mode=mode)


REDUCTIONS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


def _scatter(draw, a, function, indices, coordinates, *axis):
    updates = draw.values(a.dtype.name, np.shape(a[coordinates]))
    expected, reduction = a.copy(), "none"
    # On integers the order of the updates makes no difference.
    if a.dtype.kind in "iu" and draw.chance(0.5):
        reduction = draw.choice(list(REDUCTIONS))
        repeated = np.asarray(indices // 2)
        coordinates = (
            reference.element_coordinates(repeated, *axis)
            if axis
            else reference.tuple_coordinates(repeated)
        )
        indices = repeated
        REDUCTIONS[reduction].at(expected, coordinates, updates)
    else:
        expected[coordinates] = updates
    return call(
        function, expected, draw.indices(indices), draw.tensor(updates), *axis, reduction=reduction
    )


def scatter_elements(draw, x, a):
    if x.quantization or not a.ndim or not a.size:
        return None
    axis = draw.axis(a.ndim)
    order = np.argsort(draw.arrays.random(a.shape), axis)
    indices = order[tuple(slice(draw.randint(1, n)) for n in a.shape)] - a.shape[
        axis
    ] * draw.chance(0.3)
    return _scatter(
        draw,
        a,
        dunnage.scatter_elements,
        indices,
        reference.element_coordinates(indices, axis),
        axis,
    )


def scatter_nd(draw, x, a):
    if x.quantization or not a.ndim or not a.size:
        return None
    extents = a.shape[: draw.randint(1, a.ndim)]
    places = draw.arrays.permutation(math.prod(extents))[: draw.randint(0, math.prod(extents))]
    indices = np.stack(np.unravel_index(places, extents), -1)
    return _scatter(draw, a, dunnage.scatter_nd, indices, reference.tuple_coordinates(indices))


def shuffle(draw, x, a):
    if a.ndim != 4:
        return None
    block, mode = draw.choice([2, 2, 2, 3, 1]), draw.choice(["DCR", "CRD"])
    if a.shape[1] % block**2 == 0:
        return call(
            dunnage.depth_to_space, reference.depth_to_space(a, block, mode), block, mode=mode
        )
    if a.shape[2] % block == 0 and a.shape[3] % block == 0:
        return call(
            dunnage.space_to_depth, reference.space_to_depth(a, block, mode), block, mode=mode
        )
    return None


def layouts(draw, x, a):
    """Through one to three layouts, any of which may be blocked."""
    if not 2 <= a.ndim < 9:
        return None
    route = [
        (draw.choice(["nchw", "nhwc", "blocked", "blocked"]), draw.choice([1, 2, 3, 4, 8]))
        for _ in range(draw.randint(1, 3))
    ]

    def run(x, **out):
        x = dunnage.with_channels(x, None)
        for layout, block in route[:-1]:
            x = dunnage.to_layout(x, layout, block=block)
        return dunnage.to_layout(x, route[-1][0], block=route[-1][1], **out)

    expected = reference.to_blocked(a, route[-1][1]) if route[-1][0] == "blocked" else a
    return Step(route, run, expected, takes_out=True)


def cast(draw, x, a):
    if x.quantization:
        return call(dunnage.dequantize, a, "float32")
    name = draw.choice(reference.DTYPES)
    return call(dunnage.astype, reference.cast(a, name), name)._replace(makes_nans=True)


def _is_tame(array):
    """Devices may flush denormals in arithmetic, and differ in the NaNs that it gives."""
    size = np.abs(array.astype(np.float64))
    return bool(((size == 0) | ((size > 1e-9) & (size < 1e9))).all())


def quantize(draw, x, a):
    if not (reference.is_float(a) and a.itemsize <= 4 and _is_tame(a)):
        return None
    name = draw.choice(STORED_TYPES)
    here, there = draw.quantization(name, a.shape, draw.choice(["float32", "float16", "bfloat16"]))
    expected = reference.dequantize(reference.quantize(a, here, name), here)
    return call(dunnage.quantize, expected, there, name)


def arithmetic(draw, x, a):
    floats = reference.is_float(a)
    if x.quantization or x.dtype == "bool" or (floats and not _is_tame(a)):
        return None
    name = draw.choice(["add", "subtract", "multiply", "divide" if floats else "minimum"])
    shape = [draw.choice([n, 1]) for n in a.shape][draw.randint(0, a.ndim) :]
    other = reference.cast(np.asarray(draw.arrays.integers(1, 50, shape) / 7), x.dtype.name)
    if name == "divide" and not a.all():
        name = "multiply"
    turn = draw.choice([1, -1])
    wide = a.dtype if a.itemsize >= 4 else "f4" if floats else "i4"
    exact = getattr(np, name)(*[a.astype(wide), other.astype(wide)][::turn])
    operand = draw.tensor(other)

    def run(x, **out):
        return getattr(dunnage, name)(*[x, operand][::turn], **out)

    expected = reference.cast(np.asarray(exact), x.dtype.name)
    return Step((name, turn, operand), run, expected, takes_out=True, makes_nans=True)


STEPS = [
    *(permute, permute, subscript, subscript, flip, reshape, reshape, broadcast, split),
    *(copy, overwrite, pad, pad, tile, roll, join, shuffle, shuffle, layouts),
    *(take, gather_elements, gather_nd, scatter_elements, scatter_nd),
    *(cast, cast, quantize, arithmetic, arithmetic),
]
