"""RMS norm, rotary embedding, dropped indices, and clearing an error."""

import dunnage
import numpy as np
import pytest
from reference import assert_same, numpy_type


def turned(x, cos, sin, interleaved):
    """In float32, with each product rounded."""
    x, cos, sin = (each.astype(np.float32) for each in (x, cos, sin))
    n = cos.shape[-1]
    first, second = (np.s_[: 2 * n : 2], np.s_[1 : 2 * n : 2])
    if not interleaved:
        first, second = np.s_[:n], np.s_[n : 2 * n]
    a, b = x[..., first].copy(), x[..., second].copy()
    x[..., first], x[..., second] = a * cos - b * sin, b * cos + a * sin
    return x


def angles(rng, shape, name="float32"):
    angle = rng.uniform(0, 7, shape)
    return np.cos(angle).astype(numpy_type(name)), np.sin(angle).astype(numpy_type(name))


def test_rms_norm_of_float16_does_not_overflow(device):
    x = dunnage.full((2, 576), 425, dtype="float16", device=device)
    assert_same(dunnage.rms_norm(x, np.float32([70000] * 576) / 4), np.full((2, 576), 17500, "f2"))


def test_rms_norm_over_several_axes_into_another_type(device):
    rng = np.random.default_rng(0)
    array, scale = rng.normal(3, 1, (3, 4, 9)).astype("f4"), rng.normal(size=9).astype("f2")
    expected = array / np.sqrt((array.astype("f8") ** 2).mean((1, 2), keepdims=True) + 2) * scale
    out = dunnage.empty(array.shape, "float16", device=device)
    dunnage.rms_norm(dunnage.asarray(array, device=device), scale, axis=1, epsilon=2, out=out)
    np.testing.assert_allclose(out.numpy(), expected, rtol=2**-11 * 1.01)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_rounds_once(device, interleaved):
    rng = np.random.default_rng(1)
    for name, table, size, pairs in [
        ("float32", "float32", 8, 4),
        ("float16", "float32", 64, 32),
        ("bfloat16", "float16", 11, 3),
        ("float32", "bfloat16", 2, 1),
        ("float16", "float16", 4, 0),
    ]:
        array = rng.normal(size=(2, 5, 3, size)).astype(numpy_type(name))
        x, array = dunnage.asarray(array, device=device).swapaxes(1, 2), array.swapaxes(1, 2)
        cos, sin = angles(rng, (5, pairs), table)
        expected = turned(array, cos, sin, interleaved).astype(array.dtype)
        assert_same(dunnage.rotary(x, cos, sin, interleaved=interleaved), expected)
        assert_same(dunnage.rotary(x, cos, sin, interleaved=interleaved, out=x), expected)


def test_rotary_refuses_tables_that_do_not_fit(device):
    x = dunnage.ones((2, 6), device=device, dtype="float32")
    for cos, sin, message in [
        (np.ones(4), np.ones(4), "at most half of x's 6"),
        (np.ones(3), np.ones(2), "the same last axis"),
        (np.ones(3), np.ones((5, 3)), "sin: shape .* does not broadcast"),
    ]:
        with pytest.raises(ValueError, match=message):
            dunnage.rotary(x, cos, sin)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(("tokens", "pairs"), [(1, 4), (3, 4), (3, 2)])
def test_rotary_joins_the_scatter_of_its_result(device, interleaved, tokens, pairs):
    rng = np.random.default_rng(2)
    keys, (cos, sin) = rng.normal(size=(tokens, 2, 8)).astype("f4"), angles(rng, (tokens, 1, pairs))
    slots, pool = np.int32([[4], [-1], [0]])[:tokens], dunnage.zeros((5, 2, 8), "f2", device=device)

    @dunnage.fuse
    def append(keys, cos, sin, slots):
        entries = dunnage.rotary(keys, cos, sin, interleaved=interleaved).astype("float16")
        dunnage.scatter_nd(pool, slots, entries, mode="drop", out=pool)
        return slots

    inputs = [dunnage.asarray(each, device=device) for each in (keys, cos, sin, slots)]
    report = append.report(*inputs)
    assert (report.kernels, report.arena_bytes) == (2, 0)  # The other copies the output.
    append(*inputs)
    expected, kept = np.zeros((5, 2, 8), "f2"), slots[:, 0] >= 0
    expected[slots[kept, 0]] = turned(keys, cos, sin, interleaved)[kept]
    assert_same(pool, expected)


def test_dropped_indices(device):
    x, indices = dunnage.asarray(np.float32([1, 2, 3]), device=device), [2, -1, 3, 2**32, 0]
    assert_same(dunnage.take(x, indices, mode="drop"), [3, 0, 0, 0, 1])
    updates = np.float32([10, 20, 30, 40, 50])
    assert_same(dunnage.scatter_elements(x, indices, updates, mode="drop"), [50, 2, 10])
    added = dunnage.scatter_elements(x, indices, updates, mode="drop", reduction="add")
    assert_same(added, [51, 2, 13])
    # The zeros come after the addition, also in one graph.
    fused = dunnage.fuse(lambda x: dunnage.take(x + 1, [1, -1, 0], mode="drop"))
    assert_same(fused(x), [3, 0, 2])


def test_dropped_rows_of_quantized_tensors(device):
    stored = dunnage.asarray(np.int8([[1, 2], [3, 4]]), device=device)
    x = dunnage.with_quantization(stored, dunnage.Quantization(np.float32([2, 5]), axis=0))
    assert_same(dunnage.dequantize(dunnage.take(x, [1, -1], 0, mode="drop")), [[15, 20], [0, 0]])
    with pytest.raises(dunnage.UnsupportedError, match="zero point"):
        dunnage.take(
            dunnage.with_quantization(stored, dunnage.Quantization(2.0, 1)), [1], 0, mode="drop"
        )


def test_clearing_an_error(device):
    pool = dunnage.zeros(4, "int32", device=device)
    dunnage.scatter_elements(pool, [1, 9], [7, 8], out=pool)
    before = pool + 1
    pool.clear_error()
    assert_same(pool + 1, [1, 8, 1, 1])
    assert_same(pool, [0, 7, 0, 0])
    with pytest.raises(IndexError, match="index 9"):
        before.numpy()
    dunnage.scatter_elements(pool, [-5], [1], out=pool)
    with pytest.raises(IndexError, match="index -5"):
        pool.numpy()
