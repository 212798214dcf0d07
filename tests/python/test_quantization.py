"""Quantization travels along: dequantize(op(q)) equals op(dequantize(q))."""

import dunnage
import numpy as np
import pytest
import reference
from dunnage import Quantization
from reference import assert_same


def quantized(device, shape, axis=0, block=0, name="uint8"):
    """A tensor whose every scale and zero point differs, and its real values."""
    extents = (
        (*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :]) if block else (shape[axis],)
    )
    count = np.prod(extents)
    scale = np.arange(1, count + 1, dtype=np.float32).reshape(extents) / 7
    zero_point = reference.cast(np.arange(117, 117 + count).reshape(extents), name)
    quantization = Quantization(scale, zero_point, axis, block)
    stored = reference.cast(np.arange(np.prod(shape)).reshape(shape), name)
    x = dunnage.with_quantization(dunnage.asarray(stored, device=device), quantization)
    return x, reference.dequantize(stored, quantization)


def assert_means(x, real):
    assert_same(dunnage.dequantize(x), real)


def one_value(device, stored, scale):
    return dunnage.with_quantization(
        dunnage.asarray([stored], dtype="int8", device=device), Quantization(scale)
    )


def test_a_constant_border_holds_the_zero_point(device):
    x = dunnage.with_quantization(
        dunnage.asarray([1, 2], dtype="uint8", device=device), Quantization(0.5, 117)
    )
    assert_same(dunnage.pad(x, 1), [117, 1, 2, 117])
    assert_same(dunnage.pad(x, 1, constant_values=1.3), [120, 1, 2, 120])
    assert_same(dunnage.pad(dunnage.with_quantization(x, None), 1), [0, 1, 2, 0])

    x, _ = quantized(device, (2, 1))
    assert_same(dunnage.pad(x, [(0, 0), (1, 1)]), [[117, 0, 117], [118, 1, 118]])
    assert_same(dunnage.pad(x, [(0, 0), (1, 0)], constant_values=2), [[131, 0], [125, 1]])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_parameters_grow_with_a_pad(device, mode):
    x, real = quantized(device, (3, 2))
    padded = dunnage.pad(x, [(2, 4), (1, 0)], mode)
    assert padded.quantization.scale.shape == padded.quantization.zero_point.shape == (9,)
    assert_means(padded, np.pad(real, [(2, 4), (1, 0)], mode))


def test_a_permutation_renumbers_the_axis(device):
    x, real = quantized(device, (3, 3, 3))
    turned = dunnage.permute_dims(x, (1, 2, 0))
    assert turned.quantization.axis == 2
    assert_means(turned, real.transpose(1, 2, 0))

    x, real = quantized(device, (4, 4, 4), block=2)
    turned = dunnage.permute_dims(x, (1, 2, 0))
    assert turned.quantization[2:] == (2, 2)
    assert_means(turned, real.transpose(1, 2, 0))


def test_parameters_are_selected_alike(device):
    x, real = quantized(device, (2, 5), axis=1)
    scale = x.quantization.scale.numpy()
    indices = dunnage.asarray([4, 0, -1], device=device)
    for moved, positions in (
        (x[:, 1::2], [1, 3]),
        (dunnage.flip(x, 1), [4, 3, 2, 1, 0]),
        (dunnage.split(x, 2, 1)[1], [3, 4]),
        (dunnage.tile(x, 2), [0, 1, 2, 3, 4] * 2),
        (dunnage.take(x, indices, 1), [4, 0, 4]),
    ):
        assert moved.quantization.axis == 1
        assert_same(moved.quantization.scale, scale[positions])
        assert_means(moved, real[:, positions])


def test_reshape(device):
    x, real = quantized(device, (2, 6, 4), axis=1)
    for shape, axis, block in (
        ((1, 2, 6, 2, 2), 2, 0),  # The axis is kept whole.
        ((2, 24), 1, 4),  # Merged with the axes inside it, it has blocks.
        ((2, 2, 3, 4), 1, 1),  # Split, its parameters vary along both parts.
    ):
        view = dunnage.reshape(x, shape, copy=False)
        assert view.quantization[2:] == (axis, block)
        assert_means(view, real.reshape(shape))

    with pytest.raises(dunnage.UnsupportedError, match="no view of its parameters"):
        dunnage.reshape(x, (12, 4), copy=False)
    merged = dunnage.reshape(x, (12, 4))
    assert merged.quantization.scale.shape == (12,)
    assert_means(merged, real.reshape(12, 4))
    with pytest.raises(dunnage.UnsupportedError, match="no one axis can carry"):
        dunnage.reshape(x, (3, 16))


def test_a_slice_of_blocks_is_right_or_refused(device):
    x, real = quantized(device, (2, 14), axis=1, block=4, name="int4")
    for key in np.s_[4:], np.s_[:7], np.s_[1::2], np.s_[3::8], np.s_[5:7], np.s_[11::-1]:
        assert_means(x[:, key], real[:, key])
    for key in np.s_[2:], np.s_[::3], np.s_[::-1]:
        with pytest.raises(
            dunnage.UnsupportedError, match="cuts through its quantization blocks of 4"
        ):
            x[:, key]
    assert_means(dunnage.take(x, range(2, 14), 1), real[:, 2:])


def test_whole_blocks_stay_blocks(device):
    x, _ = quantized(device, (3, 8), axis=1, block=4)
    for moved in (
        *(dunnage.take(x, [2, 0], 0), dunnage.tile(x, (2, 2)), dunnage.roll(x, 4, 1)),
        *(dunnage.pad(x, [(1, 1), (4, 3)]), dunnage.concat([x, x], 1), dunnage.reshape(x, -1)),
    ):
        assert moved.quantization.block == 4


def test_concat_follows_the_caller_s_policy(device):
    small, large = one_value(device, 10, 0.1), one_value(device, 10, 1.0)
    with pytest.raises(ValueError, match="do not share their quantization"):
        dunnage.concat([small, large])
    with pytest.raises(ValueError, match="only one of sources 0 and 1 is quantized"):
        dunnage.concat([small, dunnage.with_quantization(large, None)])

    kept = dunnage.concat([small, large], quantization="per_axis")
    assert_same(kept, [10, 10])
    assert_means(kept, [1, 10])
    rounded = dunnage.concat([small, large], quantization=Quantization(0.5, 3), dtype="uint8")
    assert_same(rounded, np.array([5, 23], np.uint8))
    assert_means(rounded, [1, 10])
    assert_means(dunnage.concat([small, one_value(device, 20, 0.1)]), [1, 2])


def test_concat_requantizes_into_blocks_that_its_parts_cut(device):
    x, real = quantized(device, (2, 3))
    to = Quantization(np.array([[0.5, 0.25], [2, 1]], np.float32), axis=1, block=4)
    joined = dunnage.concat(
        [x, dunnage.asarray(real, device=device)], 1, quantization=to, dtype="int16"
    )
    assert_same(joined, reference.quantize(np.concatenate([real, real], 1), to, "int16"))


def test_a_destination_must_mean_the_same(device):
    small, large = one_value(device, 10, 0.1), one_value(device, 10, 1.0)
    for out in large, dunnage.with_quantization(large, None):
        with pytest.raises(ValueError, match="does not have the quantization"):
            dunnage.copy(small, out=out)
    assert_same(large, [10])
    assert_same(dunnage.quantize(small, out=large), [1])
    large[...] = 7.4
    assert_same(large, [7])
    with pytest.raises(dunnage.UnsupportedError, match="is quantized"):
        small + small


def test_scatter(device):
    x, real = quantized(device, (2, 3))
    indices = [[2], [0]]
    moved = dunnage.scatter_elements(x, indices, x[:, 1:2], 1)
    assert_same(moved, [[0, 1, 1], [4, 4, 5]])
    assert_means(moved, np.take_along_axis(real, np.array([[0, 1, 1], [1, 1, 2]]), 1))
    assert_same(
        dunnage.scatter_elements(x, indices, [[1.0], [2.0]], 1, reduction="add"),
        [[0, 1, 9], [10, 4, 5]],
    )
    with pytest.raises(dunnage.UnsupportedError, match="does not have the quantization"):
        dunnage.scatter_nd(x, [[1]], x[:1])


def test_quantize_divides_exactly(device):
    scale = np.random.default_rng(0).uniform(0.001, 3, 100).astype(np.float32)
    ties = (np.arange(-127, 127, dtype=np.float32) + 0.5)[:, None] * scale
    near = np.stack(
        [ties, np.nextafter(ties, np.float32(np.inf)), np.nextafter(ties, np.float32(-np.inf))]
    )
    expected = np.rint(near / scale)
    assert (np.rint(near * (1 / scale)) != expected).sum() > 1000
    x, quantization = dunnage.asarray(near, device=device), Quantization(scale, axis=2)
    assert_same(dunnage.quantize(x, quantization), expected.astype(np.int8))
    assert_same(
        dunnage.quantize(x[0, ::7], quantization._replace(axis=1)), expected[0, ::7].astype(np.int8)
    )


def test_quantize_rounds_to_even_and_saturates(device):
    x = dunnage.asarray(
        [np.inf, 3e9, -np.inf, np.nan, 0.5, 1.5, -2.5], dtype="float32", device=device
    )
    assert_same(dunnage.quantize(x, Quantization(1.0)), [127, 127, -128, 0, 0, 2, -2])
    assert_same(dunnage.quantize(x, Quantization(1.0, 3)), [127, 127, -128, 3, 3, 5, 1])
    assert_same(dunnage.quantize(x, Quantization(1.0, 3), "uint4"), [15, 15, 0, 3, 3, 5, 1])
    assert_same(dunnage.quantize(x[4:], Quantization(0.5), "float8_e4m3fn"), [1, 3, -5])


def test_nibbles_are_packed_low_first_across_rows(device):
    x = dunnage.asarray(np.arange(1, 10).reshape(3, 3), dtype="uint4", device=device)
    assert x.nbytes == 5
    assert x.tobytes() == bytes([0x21, 0x43, 0x65, 0x87, 0x09])
    assert x[1].offset == 3
    assert x[1].tobytes() == bytes([0x54, 0x06])
    x[1] = [15, 14, 13]
    assert x.tobytes() == bytes([0x21, 0xF3, 0xDE, 0x87, 0x09])


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_casts_round_to_nearest_even(device, name):
    bits = getattr(dunnage, name).bits
    every = np.arange(2**bits, dtype=f"u{bits // 8}").view(reference.numpy_type(name))
    x = dunnage.asarray(every, device=device)
    assert_same(dunnage.copy(x[::-1]), every[::-1])
    assert_same(dunnage.astype(x, "float32"), reference.cast(every, "float32"), any_nan=True)

    wide = reference.cast(every, "float64")
    wide = np.unique(wide[np.isfinite(wide)])
    ties = ((wide[1:] + wide[:-1]) / 2).astype(np.float32)
    near = np.stack(
        [ties, np.nextafter(ties, np.float32(np.inf)), np.nextafter(ties, np.float32(-np.inf))]
    )
    assert_same(
        dunnage.astype(dunnage.asarray(near, device=device), name), reference.cast(near, name)
    )


def test_bad_parameters_are_refused(device):
    x = dunnage.zeros((2, 6), dtype="int8", device=device)
    for quantization, words in (
        (
            Quantization([1.0, 2.0], axis=1),
            r"scale has shape \[2\]; expected \[\] or, for axis 1, \[6\]",
        ),
        (Quantization(np.ones((2, 3)), axis=1, block=4), r"expected \[2, 2\], for blocks of 4"),
        (Quantization([1.0, 2.0], [0, 0, 0]), "zero point has shape"),
        (Quantization([1.0, 2.0], axis=2), "axis 2 is out of range"),
        (Quantization(x[0, 0]), "scale is int8"),
    ):
        with pytest.raises(ValueError, match=words):
            dunnage.with_quantization(x, quantization)
    with pytest.raises(OverflowError):
        dunnage.with_quantization(x, Quantization(1.0, 200))
