import dunnage
import numpy as np
import pytest
from reference import assert_same


@pytest.mark.parametrize(
    ("values", "mode", "widths", "expected"),
    [
        ([1, 2, 3], "reflect", (5, 0), [2, 1, 2, 3, 2, 1, 2, 3]),
        ([1, 2, 3, 4], "wrap", (6, 0), [3, 4, 1, 2, 3, 4, 1, 2, 3, 4]),
        ([1, 2], "edge", (2, 1), [1, 1, 1, 2, 2]),
        ([7], "reflect", (2, 3), [7] * 6),
        ([1, 2, 3, 4], "constant", (-1, 2), [2, 3, 4, 0, 0]),
        ([1, 2, 3, 4], "reflect", (-1, 2), [2, 3, 4, 3, 2]),
        ([1, 2, 3, 4], "wrap", (-1, 2), [2, 3, 4, 2, 3]),
        ([1, 2, 3, 4], "wrap", (1, -1), [3, 1, 2, 3]),
        ([1, 2], "constant", (-2, 1), [0]),
        ([1, 2], "edge", (-1, -1), []),
        ([1, 2, 3], "symmetric", (4, 1), [3, 3, 2, 1, 1, 2, 3, 3]),
        ([1, 2, 3], "symmetric", (-1, 3), [2, 3, 3, 2, 2]),
    ],
)
def test_pad(device, values, mode, widths, expected):
    assert_same(dunnage.pad(dunnage.asarray(values, device=device), widths, mode), expected)


def test_only_a_constant_extends_an_empty_axis(device):
    x = dunnage.empty((2, 0), device=device)
    for mode in "edge", "reflect", "wrap", "symmetric":
        with pytest.raises(ValueError, match=f"mode {mode} cannot extend axis 1"):
            dunnage.pad(x, [(0, 0), (1, 0)], mode)
    assert_same(dunnage.pad(x, [(0, 0), (1, 0)], constant_values=5), [[5], [5]])


def test_cropping_more_than_there_is(device):
    with pytest.raises(ValueError, match="crop more than the 3 positions of axis 0"):
        dunnage.pad(dunnage.ones(3, device=device), (-2, -2))


def test_the_constant_is_exact_in_64_bits(device):
    x = dunnage.asarray(np.array([1], np.uint64), device=device)
    assert dunnage.pad(x, (0, 1), constant_values=2**64 - 3).tolist() == [1, 2**64 - 3]


@pytest.mark.parametrize(
    "options",
    [{"mode": "symmetric"}, {"constant_values": (7, 8)}, {"constant_values": [[6, 7], [8, 9]]}],
)
@pytest.mark.parametrize("widths", [0, [(1, 3), (2, 1)]])
def test_numpy_s_other_forms(device, widths, options):
    array = np.arange(6, dtype=np.int16).reshape(2, 3)
    x, expected = dunnage.asarray(array, device=device), np.pad(array, widths, **options)
    padded = dunnage.pad(x, widths, **options)
    assert_same(padded, expected)
    assert not dunnage.shares_memory(padded, x)
    out = dunnage.zeros_like(padded)
    assert dunnage.pad(x, widths, **options, out=out) is out
    assert_same(out, expected)
