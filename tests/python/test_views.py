"""Views move nothing, and keep coordinates and aliasing."""

import gc

import dunnage
import numpy as np
import pytest
import reference
from reference import assert_same


@pytest.fixture
def square(device):
    return dunnage.asarray(np.arange(1, 26, dtype=np.float32).reshape(5, 5), device=device)


def test_a_column_is_a_view(square):
    before = square.device.counters()
    column = square[:, 0]
    assert square.device.counters() == before
    assert_same(column, [1, 6, 11, 16, 21])
    assert column.strides == (5,)
    assert [column.byte_offset(i) for i in range(5)] == [0, 20, 40, 60, 80]
    assert_same(column * 2, [2, 12, 22, 32, 42])


def test_a_write_through_the_transpose_is_seen(square):
    turned = dunnage.permute_dims(square, (1, 0))
    assert turned.strides == (1, 5)
    turned[0, 3] = -1
    assert_same(square[:, 0], [1, 6, 11, -1, 21])


def test_contiguous_copies_only_when_it_must(square):
    row, column = (dunnage.ascontiguousarray(view) for view in (square[0], square[:, 0]))
    assert dunnage.shares_memory(row, square)
    assert not dunnage.shares_memory(column, square)
    assert column.strides == (1,)
    assert_same(column, [1, 6, 11, 16, 21])


def test_reshape_is_not_transpose(device):
    x = dunnage.asarray([[1, 2, 3], [4, 5, 6]], device=device)
    assert_same(dunnage.reshape(x, (3, 2)), [[1, 2], [3, 4], [5, 6]])
    assert_same(x.T, [[1, 4], [2, 5], [3, 6]])


def test_a_reshape_that_strides_cannot_express(square):
    with pytest.raises(dunnage.UnsupportedError, match=r"strides \[1, 5\].*takes a copy"):
        dunnage.reshape(square.T, -1, copy=False)
    assert_same(dunnage.reshape(square.T, -1), square.numpy().T.ravel())


def test_a_view_outlives_its_parent(device):
    view = dunnage.asarray(np.arange(100), device=device)[::-25]
    gc.collect()
    dunnage.full(100, -1, device=device)
    assert_same(view, [99, 74, 49, 24])


def test_a_view_that_repeats_elements_is_not_written(square):
    before = square.numpy()
    for view in dunnage.broadcast_to(square[0], (2, 5)), dunnage.as_strided(square, (2, 5), (3, 1)):
        for value in 0, square[3:]:
            with pytest.raises(ValueError, match="its elements overlap"):
                view[...] = value
    assert_same(square, before)


@pytest.mark.parametrize("name", ["int4", "uint8", "float32"])
@pytest.mark.parametrize("side", [5, 300])
def test_an_overlapping_source_is_read_first(device, name, side):
    array = reference.random_bits(np.random.default_rng(0), name, (side, side))
    x = dunnage.asarray(array, device=device)
    for each in x, array:
        each[1:] = each[:-1]
        each[...] = each.T
        each[:, :-1] = each[::-1, 1:]
    assert_same(x, array)


def test_ops_read_an_overlapping_source_first(square):
    x, array = square, square.numpy()
    dunnage.add(x, x.T, out=x)
    dunnage.roll(x, 2, 0, out=x)
    dunnage.concat([x[3:], x[:3]], out=x)
    dunnage.pad(x[2:, 2:], 1, "reflect", out=x)
    dunnage.take(x, [4, 4, 0, 1, 2], 1, out=x)
    array = np.pad((array + array.T)[[1, 2, 3, 4, 0]][2:, 2:], 1, "reflect")[:, [4, 4, 0, 1, 2]]
    assert_same(x, array)


def test_interleaved_views_are_not_copied_aside(square):
    before = square.device.counters()["kernels"]
    square[:, 0:4:2] = square[:, 1::2]
    dunnage.add(square, square, out=square)
    assert square.device.counters()["kernels"] == before + 2


def test_rank_zero(device):
    x, none = dunnage.asarray(np.int32(7), device=device), np.zeros(0, np.int64)
    for same in (
        *(dunnage.copy(x), dunnage.flip(x), dunnage.permute_dims(x, ()), dunnage.squeeze(x)),
        *(dunnage.pad(x, 1), dunnage.tile(x, ()), dunnage.roll(x, 1), dunnage.reshape(x, ())),
        *(dunnage.gather_nd(x, none), dunnage.scatter_nd(x - 7, none, x), x * 1, x[...]),
    ):
        assert_same(same, np.int32(7))
    assert_same(dunnage.stack([x, x]), [7, 7])
    quantized = dunnage.quantize(dunnage.astype(x, "float32"), dunnage.Quantization(0.5, 1))
    assert_same(quantized, np.int8(15))
    assert float(quantized) == 7


def test_an_empty_tensor_starts_no_kernel(device):
    x = dunnage.empty((256, 0, 3), device=device)
    first = dunnage.asarray([0, 1], device=device)
    none = dunnage.empty(x.shape, dtype="int32", device=device)
    scale = dunnage.Quantization(dunnage.ones(3, device=device), axis=2)
    before = x.device.counters()["kernels"]
    results = {
        (256, 0, 3): [
            *(dunnage.copy(x), x + x, dunnage.astype(x, "int8"), dunnage.roll(x, 1, 0)),
            *(dunnage.gather_elements(x, none, 1), dunnage.scatter_elements(x, none, x, 1)),
            dunnage.dequantize(dunnage.quantize(x, scale)),
            dunnage.to_layout(dunnage.to_layout(x, "blocked"), "nhwc"),
        ],
        (512, 0, 3): [dunnage.concat([x, x]), dunnage.tile(x, (2, 5, 1))],
        (256, 0, 5): [dunnage.pad(x, [(0, 0), (0, 0), (1, 1)], "wrap")],
        (2, 0, 3): [dunnage.take(x, first, 0), dunnage.gather_nd(x, first[:, None])],
        (1, 64, 0, 6): [dunnage.depth_to_space(x[None], 2)],
    }
    x[...] = 1
    for shape, tensors in results.items():
        assert [tensor.numpy().shape for tensor in tensors] == [shape] * len(tensors)
    assert x.device.counters()["kernels"] == before


def test_a_size_that_overflows_is_refused_before_allocating(square):
    before = square.device.counters()
    for attempt in (
        lambda: dunnage.empty((2**31, 2**31), dtype="int32", device=square.device),
        lambda: dunnage.empty((2**62, 0, 2**62), device=square.device),
        lambda: dunnage.broadcast_to(square, (2**61, 5, 5)),
        lambda: dunnage.tile(square, (2**62, 1)),
        lambda: dunnage.pad(square, 2**62),
    ):
        with pytest.raises(ValueError, match="overflow"):
            attempt()
    assert square.device.counters() == before


def test_explicit_strides_stay_within_the_storage(square):
    assert_same(dunnage.as_strided(square, 5, -6, 24), [25, 19, 13, 7, 1])
    for strides, offset in (6, 1), (-6, 23), (2**62, 0), (0, 25), (1, -1):
        with pytest.raises(IndexError, match="outside the storage"):
            dunnage.as_strided(square, 5, strides, offset)


@pytest.mark.parametrize("name", reference.DTYPES)
def test_movement_keeps_every_bit(device, name):
    array = reference.random_bits(
        np.random.default_rng(1), name, (3, 2, 1, 2, 3, 2, 1, 3, 2, 2, 1, 3)
    )
    x = dunnage.asarray(array, device=device)
    assert_same(dunnage.copy(dunnage.flip(x.T)), np.flip(array.T))
    assert_same(dunnage.tile(x, (2, 3)), np.tile(array, (2, 3)))
    assert_same(dunnage.roll(x, 1, range(12)), np.roll(array, 1, tuple(range(12))))


@pytest.mark.parametrize("channels", [1, 3, 8, 13])
def test_every_layout_converts_to_every_other(device, channels):
    array = np.arange(1, 1 + 2 * channels * 6, dtype=np.int16).reshape(2, channels, 2, 3)
    kinds = [("nchw", 1), ("nhwc", 1), ("blocked", 4), ("blocked", 6), ("blocked", 8)]
    for first, first_block in kinds:
        x = dunnage.to_layout(dunnage.asarray(array, device=device), first, block=first_block)
        for layout, block in kinds:
            y = dunnage.to_layout(x, layout, block=block)
            assert y.has_layout(layout)
            assert y.channels == (channels if layout == "blocked" else None)
            assert_same(y, reference.to_blocked(array, block) if layout == "blocked" else array)


def test_results_keep_their_input_s_layout(device):
    x = dunnage.to_layout(dunnage.ones((2, 3, 4, 5), device=device), "nhwc")
    assert x.strides == (60, 1, 15, 3)
    for y in 2 * x, dunnage.astype(x, "int8"), dunnage.pad(x, 1), dunnage.concat([x, x], 1):
        assert y.has_layout("nhwc")
        assert not y.has_layout("nchw")
    assert dunnage.copy(x).has_layout("nchw")

    blocked = dunnage.to_layout(x, "blocked")
    assert [y.channels for y in (blocked + 1, blocked[1:, :, ::-1], blocked[..., :2])] == [
        3,
        3,
        None,
    ]
    with pytest.raises(ValueError, match="5 channels do not make 1 blocks of 4"):
        dunnage.with_channels(blocked, 5)


@pytest.mark.parametrize("name", ["uint8", "uint16", "uint32", "uint64"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((3, 64, 192), (0, 2, 1)),
        ((64, 5, 64), (2, 1, 0)),
        ((5, 3, 2048), (0, 2, 1)),
        ((5, 2048, 4), (0, 2, 1)),
        ((9, 2, 1024), (0, 2, 1)),
    ],
)
def test_large_aligned_transposes(device, name, shape, axes):
    array = np.random.default_rng(0).integers(0, np.iinfo(name).max, shape, name)
    flipped = dunnage.asarray(array, device=device)[::-1]
    assert_same(dunnage.copy(dunnage.permute_dims(flipped, axes)), array[::-1].transpose(axes))
