"""Bitwise functions and shifts."""

import operator

import dunnage
import numpy as np
import pytest
from reference import assert_same

INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
OPERATORS = ["and", "or", "xor", "lshift", "rshift"]


def edges(name):
    if name == "bool":
        return np.array([False, True])
    limits = np.iinfo(name)
    counts = [0, 1, 5, limits.bits - 1, limits.bits, limits.bits + 1, 127]
    return np.array([*counts, limits.max // 3, limits.max, limits.min, limits.min // 77], name)


@pytest.mark.parametrize("name", ["bool", *INTEGERS])
def test_operators_agree_with_numpy(device, name):
    array = edges(name)
    x = dunnage.asarray(array, device=device)
    assert_same(~x, ~array)
    for function in (getattr(operator, f"__{each}__") for each in OPERATORS):
        assert_same(function(x[:, None], x), function(array[:, None], array))
        assert_same(function(x, 3), function(array, 3))
        assert_same(function(3, x), function(3, array))


def test_four_bits_shift_within_their_width(device):
    x = dunnage.asarray([-8, -1, 3], dtype="int4", device=device)
    results = x << 2, x << 4, x >> 1, x >> 4, x >> -1, ~x, x.view("uint4") >> 1
    assert [each.astype("int8").tolist() for each in results] == [
        [0, -4, -4], [0, 0, 0], [-4, -1, 1], [-1, -1, 0], [-1, -1, 0], [7, 0, -4], [4, 7, 1]
    ]  # fmt: skip


@pytest.mark.parametrize("function", OPERATORS)
def test_augmented_assignment_writes_through_views(device, function):
    array = np.arange(-6, 6, dtype=np.int16)
    x = dunnage.asarray(array, device=device)
    for each in x, array:
        getattr(operator, f"i{function}")(each[::3], np.uint8([1, 2, 3, 6]))
    assert_same(x, array)


def test_floats_are_refused(device):
    x = dunnage.ones(2, dtype="int32", device=device)
    for attempt in lambda: x & 1.0, lambda: 1.0 << x, lambda: ~x.view("float32"):
        with pytest.raises(TypeError, match="integers and bools, not float"):
            attempt()
