"""Slice, split, concat, gather and scatter."""

import os

import dunnage
import numpy as np
import pytest
import reference
from reference import assert_same

huge = pytest.mark.skipif(
    not os.environ.get("DUNNAGE_TEST_HUGE"), reason="takes 4 GiB; set DUNNAGE_TEST_HUGE=1"
)


def test_slices_follow_python(device):
    array = np.arange(6)
    x = dunnage.asarray(array, device=device)
    assert_same(x[1::2], [1, 3, 5])
    assert x[:5][-10:-10:-1].shape == (0,)
    bounds = [None, -(2**70), -7, -6, -1, 0, 2, 5, 6, 2**63 - 1]
    for step in 1, -1, 2, -4, 2**63 - 1, -(2**63):
        keys = [slice(start, end, step) for start in bounds for end in bounds]
        assert_same(
            dunnage.concat([x[key] for key in keys]), np.concatenate([array[key] for key in keys])
        )
    with pytest.raises(ValueError, match="step"):
        x[::0]


def test_split_gives_views(device):
    x = dunnage.asarray(np.arange(10), device=device)
    parts = dunnage.split(x, 4)
    assert [part.tolist() for part in parts] == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9]]
    parts[3][0] = -1
    assert [part.tolist() for part in dunnage.split(x, [8, 20])] == [[*range(8)], [8, -1], []]


def test_concat_interleaves_rows(device):
    a, b = (dunnage.asarray(rows, device=device) for rows in ([[1, 2], [3, 4]], [[5, 6], [7, 8]]))
    assert_same(dunnage.concat([a, b], axis=1), [[1, 2, 5, 6], [3, 4, 7, 8]])
    with pytest.raises(ValueError, match=r"source 1 has shape \[1, 2\]"):
        dunnage.concat([a, b[:1]], axis=1)


@pytest.mark.parametrize("count", [1, 2, 10_000])
def test_concat_of_any_number(device, count):
    array = np.arange(2 * 64, dtype=np.int16).reshape(2, 64)
    x = dunnage.asarray(array, device=device)
    keys = [
        np.s_[:: 1 - i % 2 * 2, i % 53 : i % 53 + (i + 2) % 5 : 1 + i % 3] for i in range(count)
    ]
    assert_same(
        dunnage.concat([x[key] for key in keys], 1), np.concatenate([array[key] for key in keys], 1)
    )


def test_a_long_concat_reads_its_own_destination_first(device):
    x = dunnage.asarray(np.arange(1100, dtype=np.int32), device=device)
    assert_same(
        dunnage.stack(dunnage.unstack(x)[::-1], out=x), np.arange(1100, dtype=np.int32)[::-1]
    )


@pytest.fixture
def numbers(device):
    return dunnage.asarray([8, 13, 21, 34], device=device)


def test_gather_keeps_order_and_repeats(numbers):
    assert_same(dunnage.take(numbers, [2, 0, 2]), [21, 8, 21])
    assert_same(numbers[[-1, -4]], [34, 8])


@pytest.mark.parametrize(("bad", "clipped", "wrapped"), [(4, 34, 8), (-5, 8, 34), (2**32, 34, 8)])
def test_a_bad_index_is_named(numbers, bad, clipped, wrapped):
    indices = dunnage.asarray([1, bad], device=numbers.device)
    for result in (
        dunnage.take(numbers, indices),
        dunnage.take(numbers, indices) + 1,
        dunnage.gather_elements(numbers, indices),
        dunnage.gather_nd(numbers, indices[:, None]),
        dunnage.scatter_elements(numbers, indices, [0, 0]),
    ):
        with pytest.raises(IndexError, match=f"index {bad} "):
            result.numpy()
    assert_same(dunnage.take(numbers, indices, mode="clip"), [13, clipped])
    assert_same(dunnage.take(numbers, indices, mode="wrap"), [13, wrapped])


def test_a_bad_index_writes_nothing_outside(device):
    storage = dunnage.zeros(8, dtype="int32", device=device)
    inner = storage[2:6]
    dunnage.scatter_elements(inner, [4, -5, 5], [1, 1, 1], out=inner)
    with pytest.raises(IndexError):
        inner.numpy()
    assert_same(storage[:2], [0, 0])
    assert_same(storage[6:], [0, 0])
    inner[...] = 3
    assert_same(inner, [3, 3, 3, 3])


def test_gather_with_no_indices(device):
    x = dunnage.ones((2, 3), device=device)
    assert dunnage.take(x, [], axis=1).numpy().shape == (2, 0)
    with pytest.raises(IndexError, match="axis 1 is empty"):
        dunnage.take(x[:, :0], [0], axis=1)


@pytest.mark.parametrize("name", ["uint4", "uint8", "uint16", "uint32", "uint64"])
def test_of_repeated_indices_one_update_lands_whole(device, name):
    # Each update repeats one nibble, so that a mixture of two is none of them.
    ones = (2 ** getattr(dunnage, name).bits - 1) // 15
    choices = [ones * nibble for nibble in (1, 2, 4, 8)]
    updates = np.resize(np.repeat(np.array(choices, np.uint64), 5), 20_000)
    x = dunnage.zeros(5, dtype=name, device=device)
    found = dunnage.scatter_elements(
        x, np.arange(20_000) % 3 + 1, reference.cast(updates, name)
    ).tolist()
    assert set(found[1:4]) <= set(choices)
    assert found[0] == found[4] == 0


@pytest.mark.parametrize("name", ["int8", "int64", "float16", "float32"])
def test_scatter_reductions(device, name):
    x = dunnage.asarray([1, 2, 3], dtype=name, device=device)
    outcomes = {"add": [6, 2, 2], "mul": [6, 2, -3], "min": [1, 2, -1], "max": [3, 2, 3]}
    for reduction, expected in outcomes.items():
        assert_same(
            dunnage.scatter_nd(x, [[0], [-1], [0]], [2, -1, 3], reduction=reduction), expected
        )


@pytest.mark.parametrize("name", ["int16", "int32", "float32"])
def test_many_updates_meet_on_few_elements(device, name):
    random = np.random.default_rng(0)
    bins = random.integers(0, 3, 3000)
    updates = random.choice([-1, 1], len(bins)).astype(name)
    x = np.array([5, 0, -7, 9], name)
    for reduction, join in {"add": np.add, "mul": np.multiply, "max": np.maximum}.items():
        expected = x.copy()
        join.at(expected, bins, updates)
        on_device = dunnage.asarray(x, device=device)
        result = dunnage.scatter_elements(on_device, bins, updates, reduction=reduction)
        assert np.array_equal(result.numpy(), expected)


@pytest.mark.parametrize("name", ["int64", "uint64"])
def test_64_bit_updates_carry_and_compare_across_their_halves(device, name):
    random = np.random.default_rng(0)

    def draw(count):
        highs = random.choice(np.array([0, 1, 2**31 - 1, 2**31, 2**32 - 1], np.uint64), count)
        return (highs << 32 | random.integers(0, 2**32, count, np.uint64)).astype(name)

    x, bins, updates = draw(500), random.integers(0, 500, 3000), draw(3000)
    for reduction, join in {"add": np.add, "min": np.minimum, "max": np.maximum}.items():
        expected = x.copy()
        join.at(expected, bins, updates)
        on_device = dunnage.asarray(x, device=device)
        assert_same(
            dunnage.scatter_elements(on_device, bins, updates, reduction=reduction), expected
        )


def test_a_scatter_reads_overlapping_updates_first(device):
    x = dunnage.asarray([1, 2, 0, 3], device=device)
    assert_same(dunnage.scatter_elements(x[::-1], x[:2], x[2:], out=x), [3, 0, 3, 1])
    assert_same(dunnage.scatter_elements(x, [1, 2, 3], x[:3], out=x), [3, 3, 0, 3])


def test_positions_past_32_bits_in_a_broadcast_view(numbers):
    wide = dunnage.broadcast_to(numbers[:, None], (4, 2**32 + 2))
    assert_same(wide[1:3, 2**32 - 1 :], [[13] * 3, [21] * 3])
    assert_same(dunnage.take(wide, [2**31, 2**32 + 1, -(2**32)], 1)[3], [34] * 3)
    with pytest.raises(IndexError, match=f"index {2**32 + 2} "):
        dunnage.take(wide, [2**32 + 2], 1).numpy()


def test_a_storage_above_the_largest_allocation_is_refused(device):
    largest = dunnage.get_device(device).info.largest_allocation
    with pytest.raises((MemoryError, dunnage.UnsupportedError)):
        dunnage.empty(min(largest + 1, 2**55), dtype="uint8", device=device)
    assert_same(dunnage.ones(2, device=device), [1, 1])


@huge
@pytest.mark.parametrize(("name", "rows"), [("uint8", 2**15 + 1), ("uint4", 2**16 + 1)])
def test_elements_on_either_side_of_31_and_32_bits(device, name, rows):
    columns = 2**16 + 1
    count = rows * columns
    if (
        count * getattr(dunnage, name).bits // 8
        > dunnage.get_device(device).info.largest_allocation
    ):
        pytest.skip("the device's largest allocation is too small")

    def expected(positions):
        return reference.cast(positions // columns % 7 + positions % columns % 9, name)

    down, across = (
        dunnage.asarray(reference.cast(np.arange(n) % period, name), device=device)
        for n, period in ((rows, 7), (columns, 9))
    )
    x = down[:, None] + across
    flat = dunnage.reshape(x, -1, copy=False)
    edges = [edge for edge in (40, 2**31, 2**32, count - 40) if edge < count]
    near = np.concatenate([np.arange(edge - 40, edge + 40) for edge in edges])
    assert_same(dunnage.concat([flat[edge - 40 : edge + 40] for edge in edges]), expected(near))
    assert_same(flat[near], expected(near))

    y = dunnage.empty_like(flat)
    assert_same(dunnage.copy(flat[::-1], out=y)[near], expected(count - 1 - near))
    assert_same(dunnage.roll(flat, 3, 0, out=y)[near], expected((near - 3) % count))
    assert_same(dunnage.pad(flat, (5, -5), "edge", out=y)[near], expected(np.maximum(near - 5, 0)))
    dunnage.copy(x.T, out=dunnage.reshape(y, (columns, rows)))
    assert_same(y[near], expected(near % rows * columns + near // rows))
    y[...] = 9
    dunnage.scatter_elements(y, near[::2], expected(near[::2]), out=y)
    assert_same(y[near[::2]], expected(near[::2]))
    assert set(y[near[1::2]].tolist()) == {9}
