"""Argmax, top-k, sorting and running sums, against NumPy."""

import dunnage
import numpy as np
import pytest
from reference import DTYPES, assert_same, is_float, numpy_type, random_bits

# Each type is a pipeline or more of its own on Vulkan, so there one stands for each kind of key.
KINDS = ["float32", "float8_e4m3fn", "float64", "int4", "int64"]


def types_for(device):
    return DTYPES if device == "cpu" else KINDS


def comparable(array):
    """In a type that NumPy sorts."""
    if is_float(array):
        with np.errstate(invalid="ignore"):
            return array.astype(np.float64)
    return array.astype(np.int8) if array.dtype.name.endswith("int4") else array


def stable_order(array, axis, largest):
    keys = comparable(array)
    if not largest:
        return np.argsort(keys, axis, kind="stable")
    backwards = np.argsort(np.flip(keys, axis), axis, kind="stable")
    return np.flip(array.shape[axis] - 1 - backwards, axis)


def check_top_k(x, array, k, axis=-1, largest=True):
    expected = np.take(stable_order(array, axis, largest), np.arange(k), axis)
    values, indices = dunnage.top_k(x, k, axis, largest=largest)
    assert_same(indices, expected)
    assert_same(values, np.take_along_axis(array, expected, axis))


def with_ties(rng, name, shape):
    """Any bits, but few different ones, and of 64-bit types some that share their high half."""
    pool = random_bits(rng, name, 40)
    if pool.itemsize == 8:
        pool.view(np.uint64)[:10] = pool.view(np.uint64)[10:20] ^ np.uint64(5)
        pool.view(np.int64)[20:26] = [-1, 0, 1, 2**31, -(2**31) - 1, 2**32]
    if is_float(pool):
        pool[-6:] = np.array([np.nan, -np.nan, 0, -0.0, np.inf, -np.inf]).astype(pool.dtype)
    return pool[rng.integers(0, len(pool), shape)]


def test_every_type_is_ordered_as_in_numpy(device):
    rng = np.random.default_rng(0)
    for name in types_for(device):
        array = with_ties(rng, name, (300, 7))
        x = dunnage.asarray(array, device=device)
        assert_same(dunnage.argmax(x, 1), comparable(array).argmax(1))
        check_top_k(x, array, 7, largest=False)
        if device == "cpu":
            assert_same(dunnage.argmin(x, 1), comparable(array).argmin(1))
            check_top_k(x, array, 3)
            check_top_k(x, array, 1, largest=False)


@pytest.mark.parametrize("name", ["float32", "int64"])
def test_long_rows_are_merged(device, name):
    rng = np.random.default_rng(1)
    for length, k in (2049, 2049), (5000, 1), (5000, 1025), (9001, 700), (9001, 9001):
        array = with_ties(rng, name, (2, length))
        check_top_k(dunnage.asarray(array, device=device), array, k)


def test_a_row_of_logits(device):
    logits = np.random.default_rng(2).standard_normal((1, 128256)).astype(np.float32)
    x = dunnage.asarray(logits, device=device)
    check_top_k(x, logits, 50)
    assert dunnage.argmax(x).item() == logits.argmax()
    x[0, -1] = 9
    assert dunnage.argmax(x).item() == 128255
    x[0, 70000:70002] = np.nan
    assert dunnage.argmax(x).item() == dunnage.argmin(x).item() == 70000


def test_a_million_are_sorted():
    array = np.random.default_rng(3).integers(0, 1 << 19, 1_000_003).astype(np.float32)
    assert_same(dunnage.argsort(dunnage.asarray(array, device="cpu")), array.argsort(kind="stable"))


def test_random_views_and_lengths():
    rng = np.random.default_rng(4)
    for _ in range(150):
        shape = [int(rng.choice([1, 2, 3, 9])) for _ in range(rng.integers(1, 4))]
        axis = int(rng.integers(len(shape)))
        shape[axis] = int(rng.choice([1, 2, 17, 64, 700, 2048, 2049, 4097, 9000]))
        array = rng.integers(-99, 99, shape).astype(rng.choice(["float16", "int32", "float64"]))
        key = tuple(slice(None, None, int(rng.choice([1, 1, -1, 2]))) for _ in shape)
        x, array = dunnage.asarray(array, device="cpu")[key], array[key]
        k = int(rng.choice([1, rng.integers(array.shape[axis]) + 1, min(array.shape[axis], 20)]))
        check_top_k(x, array, k, axis, largest=bool(rng.integers(2)))
        assert_same(dunnage.argmin(x, axis, keepdims=True), array.argmin(axis, keepdims=True))
        sums = np.cumsum(array, axis, np.float64).astype(np.cumsum(array[:0]).dtype)
        assert_same(dunnage.cumsum(x, axis), sums)


def test_sorting_by_name(device):
    array = np.float32([[3, np.nan, -0.0, 0, 3, -7, 1]])
    x = dunnage.asarray(array, device=device)
    assert_same(dunnage.sort(x), array[:, [5, 2, 3, 6, 0, 4, 1]])
    assert_same(x.argsort(descending=True), [[1, 0, 4, 6, 2, 3, 5]])


def test_empty_and_refused(device):
    x = dunnage.zeros((3, 0), device=device)
    assert dunnage.sort(x).shape == dunnage.cumsum(x, 1).shape == (3, 0)
    assert dunnage.argmax(x, 0).shape == (0,)
    assert [each.shape for each in dunnage.top_k(dunnage.ones(4, device=device), 0)] == [(0,), (0,)]
    with pytest.raises(ValueError, match="axis 1 has no elements"):
        dunnage.argmax(x, 1)
    with pytest.raises(ValueError, match="k is 4; expected 0 to 3"):
        dunnage.top_k(x, 4, 0)
    with pytest.raises(dunnage.UnsupportedError, match="the limit is 2147483647"):
        dunnage.argmax(dunnage.broadcast_to(dunnage.ones(1, device=device), (2**31,)), 0)


def test_running_sums_of_integers_are_wide_and_wrap(device):
    rng = np.random.default_rng(5)
    for name in "bool", "int8", "uint64":
        array = random_bits(rng, name, (2, 9000))
        assert_same(dunnage.asarray(array, device=device).cumsum(1), array.cumsum(1))
    x = dunnage.asarray(np.int8([100, 100, 100]), device=device)
    assert_same(dunnage.cumsum(x, dtype="int8"), [100, -56, 44])
    assert_same(dunnage.cumulative_sum(x, include_initial=True), [0, 100, 200, 300])


def test_running_sums_of_narrow_floats_round_once(device):
    for name in "float16", "bfloat16":
        ones = dunnage.ones(10000, dtype=name, device=device)
        assert_same(dunnage.cumsum(ones), np.arange(1, 10001, dtype="f4").astype(numpy_type(name)))


def test_exclusive_sums_subtract_nothing(device):
    x = dunnage.asarray(np.float64([1, np.inf, 2, 1e300]), device=device)
    assert_same(dunnage.cumsum(x, exclusive=True), [0, 1, np.inf, np.inf])
    assert_same(dunnage.cumsum(x, exclusive=True, reverse=True), [np.inf, 1e300, 1e300, 0])


def test_sums_of_sums_of_parts():
    sums = dunnage.cumsum(dunnage.broadcast_to(dunnage.asarray(True, device="cpu"), (17_000_000,)))
    assert_same(sums[::999], np.arange(1, 17_000_001, 999))


def test_in_a_graph(device):
    def sample(logits, chance):
        values, tokens = dunnage.top_k(logits.T, 5)
        passed = dunnage.cumsum(values, 1) * 2 > chance
        return tokens.T, dunnage.argmax(passed, 1)

    logits = np.random.default_rng(6).integers(0, 1000, (3000, 2)).astype(np.float16)
    tokens, picks = dunnage.fuse(sample)(dunnage.asarray(logits, device=device), 5000)
    assert_same(tokens, stable_order(logits, 0, True)[:5])
    assert_same(picks, [2, 2])
