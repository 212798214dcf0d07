"""Reading and writing `x[key]`, against NumPy."""

import dunnage
import numpy as np
import pytest
from reference import assert_same

SHAPE = (3, 4, 2, 5)


def random_key(rng):
    """Any mix of items. Some do not fit the shape, or each other."""
    items, axis = [], 0
    while axis < len(SHAPE) and rng.random() < 0.85:
        extent = SHAPE[axis]
        mask = rng.random(SHAPE[axis : axis + rng.integers(1, 3)]) < 0.4
        item, taken = [
            (int(rng.integers(-extent, extent)), 1),
            (slice(None, None, int(rng.choice([-2, -1, 1, 2]))), 1),
            (slice(1, None), 1),
            (None, 0),
            (Ellipsis, rng.integers(0, 2)),
            (rng.integers(-extent, extent, 2).tolist(), 1),
            (rng.integers(0, extent, [(2, 1), (), (1,)][rng.integers(3)], np.uint8), 1),
            (mask, mask.ndim),
            (rng.random() < 0.8, 0),
        ][rng.integers(9)]
        items.append(item)
        axis += taken
    return tuple(items)


def test_random_keys(device):
    rng = np.random.default_rng(0)
    places = np.arange(np.prod(SHAPE), dtype=np.int32).reshape(SHAPE)
    for _ in range(400):
        key, x = random_key(rng), dunnage.asarray(places, device=device)
        try:
            expected = np.asarray(places[key])
        except IndexError:
            with pytest.raises(IndexError):
                x[key]
            continue
        if expected.size == 0 and any(isinstance(item, list | np.ndarray) for item in key):
            continue  # NumPy does not check indices that it will not use.
        on_device = tuple(
            dunnage.asarray(item, device=device) if isinstance(item, np.ndarray) else item
            for item in key
        )
        assert x[key].tolist() == x[on_device].tolist() == expected.tolist(), key

        # Each value follows from its place, so that repeated indices agree.
        for given, value in (key, -expected), (on_device, 7), (key, x[key] * 2):
            written = places.copy()
            written[key] = np.asarray(value)
            x[...] = places
            x[given] = value
            assert x.tolist() == written.tolist(), key


def test_masks(device):
    array = np.arange(12.0).reshape(3, 4)
    x = dunnage.asarray(array, device=device)
    for each in x, array:
        each[each > 9] = 0
        each[each % 2 == 1] += 100
        each[each[:, 0] == 4] = [1, 2, 3, 4]
        each[:, [True, False, False, True]] = [[-1], [-2], [-3]]
        each[each > 1000] = []
        each[[]] = 5
    assert_same(x, array)
    assert_same(x[x > 2], array[array > 2])
    assert x[x > 1000].shape == (0,)


def test_filling_through_a_mask_reads_nothing_back(device):
    x = dunnage.ones((3, 4), device=dunnage.Device(device))
    x[x > 0] = 2
    assert x.device.counters()["downloaded_bytes"] == 0
    assert x.sum().item() == 24


def test_a_write_may_overlap_its_value(device):
    x = dunnage.arange(4, device=device)
    x[[3, 2, 1, 0]] = x
    assert x.tolist() == [3, 2, 1, 0]


def test_real_values_are_rounded_into_a_quantized_tensor(device):
    x = dunnage.quantize(dunnage.zeros(3, device=device), dunnage.Quantization(0.5))
    x[[0, 1]] = [1.1, 2]
    x[np.array([False, False, True])] = -3
    assert dunnage.dequantize(x).tolist() == [1, 2, -3]


def test_a_bad_key_changes_nothing(device):
    x = dunnage.zeros((2, 3), device=device)
    for kind, words, key, value in (
        (IndexError, "index 2 is out of range for axis 0", [0, 2], 1),
        (IndexError, r"shape \(3,\); expected \(2,\)", [True] * 3, 1),
        (IndexError, "do not broadcast", ([0, 1], [0, 1, 2]), 1),
        (IndexError, "expected integers", "a", 1),
        (ValueError, "broadcast", [0, 1], [1, 2]),
        (ValueError, "broadcast", x == 0, [1, 2]),
    ):
        with pytest.raises(kind, match=words):
            x[key] = value
    assert not x.any()
