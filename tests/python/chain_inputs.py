"""Random shapes, layouts and quantizations, for chains of ops."""

import math
import random

import dunnage
import numpy as np
import reference

STORED_TYPES = ["int4", "uint4", "int8", "uint8", "int16", "uint16"]
INDEX_TYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
GUARD = 7  # The most elements on either side of a view. Most counts are odd offsets.


class Draw(random.Random):
    """One chain's source of chance, and of tensors on its device."""

    def __init__(self, seed, device):
        super().__init__(seed)
        self.arrays = np.random.default_rng(seed)
        self.device = device

    def chance(self, probability):
        return self.random() < probability

    def axis(self, rank):
        """Counted from either end."""
        return self.randrange(-rank, rank)

    def small_shape(self):
        rank = self.choice([0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 5, 6, 8, 9])
        extents = [1, 2, 2, 3] if rank > 5 else [1, 1, 2, 3, 4, 4, 5, 6, 8]
        if rank < 3:
            extents += [16, 17, 33, 64]
        shape = [self.choice(extents) for _ in range(rank)]
        if rank and self.chance(0.06):
            shape[self.randrange(rank)] = 0
        return tuple(shape)

    def large_shape(self, least):
        extents = [2, 3, 4, 7, 8, 16, 31, 32, 64, 100]
        shape = [self.choice(extents) for _ in range(self.randrange(4))]
        shape.append(-(-least // math.prod(shape)) + self.randrange(1, 4))
        self.shuffle(shape)
        return tuple(shape)

    def values(self, name, shape):
        """Either any bits at all, or numbers that are fit for arithmetic."""
        if name not in reference.FLOATS or self.chance(0.4):
            return reference.random_bits(self.arrays, name, shape)
        return reference.cast(np.asarray(self.arrays.integers(-4000, 4000, shape) / 37), name)

    def layout(self, shape):
        """Strides in any order, with gaps and either sign; an offset; the storage's size."""
        strides, first, reach = [0] * len(shape), 0, 1
        order = list(range(len(shape)))[::-1]
        plain = self.chance(0.3)
        if not plain:
            self.shuffle(order)
        for axis in order:
            stride = reach
            if not plain and reach < 4 * math.prod(shape):
                stride = reach * self.choice([1, 1, 1, 2]) + self.choice([0, 0, 0, 1, 3])
            backwards = not plain and self.chance(0.25)
            strides[axis] = -stride if backwards else stride
            first += stride * max(shape[axis] - 1, 0) * backwards
            reach = stride * max(shape[axis], 1)
        before = self.choice([0, self.randint(1, GUARD), 16])
        return strides, before + first, before + reach + self.randint(1, GUARD)

    def place(self, array):
        """The array as a view among other bits: (view, storage, what the storage holds)."""
        strides, offset, size = self.layout(array.shape)
        held = reference.random_bits(self.arrays, array.dtype.name, size)
        view_of(held, array.shape, strides, offset)[...] = array
        storage = dunnage.asarray(held, device=self.device)
        return dunnage.as_strided(storage, array.shape, strides, offset), storage, held

    def tensor(self, array):
        return self.place(np.asarray(array))[0]

    def indices(self, array):
        """In any type that holds them."""
        fitting = [
            name
            for name in INDEX_TYPES
            if not array.size
            or (np.iinfo(name).min <= array.min() and array.max() <= np.iinfo(name).max)
        ]
        return self.tensor(np.asarray(array).astype(self.choice(fitting)))

    def quantization(self, name, shape, scale_type):
        """Per tensor, per axis or per block: (on the host, on the device)."""
        kind = self.choice(["tensor", "axis", "axis", "block"]) if shape else "tensor"
        axis, block, extents = 0, 0, ()
        if kind != "tensor":
            axis = self.randrange(len(shape))
            extents = (shape[axis],)
        if kind == "block":
            block = self.choice([1, 2, 2, 3, 4, 32])
            extents = (*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :])
        scale = reference.cast(np.asarray(self.arrays.uniform(0.01, 4, extents)), scale_type)
        zero = reference.random_bits(self.arrays, name, extents) if self.chance(0.8) else None
        there = self.tensor(scale), None if zero is None else self.tensor(zero)
        return dunnage.Quantization(scale, zero, axis, block), dunnage.Quantization(
            *there, axis, block
        )

    def quantized(self, name, shape, scale_type):
        """A quantized tensor, and its real values."""
        stored = reference.random_bits(self.arrays, name, shape)
        here, there = self.quantization(name, shape, scale_type)
        return dunnage.with_quantization(self.tensor(stored), there), reference.dequantize(
            stored, here
        )


def view_of(flat, shape, strides, offset):
    in_bytes = [stride * flat.itemsize for stride in strides]
    return np.ndarray(shape, flat.dtype, flat, offset * flat.itemsize, in_bytes)
