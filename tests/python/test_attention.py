"""Attention takes its arguments from Python. Its kernels have tests of their own."""

import dunnage
import numpy as np
import pytest
from onnx_support import on_each_device

RANDOM = np.random.default_rng(0)
Q = RANDOM.standard_normal((2, 6, 3, 16), np.float32)
K = RANDOM.standard_normal((2, 2, 8, 16), np.float32)
V = RANDOM.standard_normal((2, 2, 8, 5), np.float32)


def expected(k=K, v=V, *, seen=True, added=0, scale=0.25, softcap=None):
    scores = Q.astype(np.float64) @ np.repeat(k, 3, 1).mT * scale
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    weights = np.where(seen, np.exp(scores + added), 0)
    return weights / weights.sum(-1, keepdims=True) @ np.repeat(v, 3, 1)


def attend(k=K, v=V, **options):
    return dunnage.attention(dunnage.asarray(Q, device="cpu"), k, v, **options)


def assert_close(tensor, wanted):
    np.testing.assert_allclose(tensor.numpy(), wanted, rtol=1e-4, atol=1e-5)


def test_options():
    keys, queries = np.arange(8), np.arange(3)[:, None]
    assert_close(attend(), expected())
    assert_close(attend(scale=0.5, softcap=2), expected(scale=0.5, softcap=2))
    assert_close(attend(mask=keys % 2 == 0), expected(seen=keys % 2 == 0))
    assert_close(attend(mask=keys / 3), expected(added=keys / 3))
    assert_close(attend(causal=True), expected(seen=keys <= queries + 5))
    assert_close(attend(causal=True, first_position=0), expected(seen=keys <= queries))
    assert_close(attend(window=2), expected(seen=keys >= queries + 4))
    assert_close(attend(lengths=[3, 7]), expected(seen=keys < np.reshape([3, 7], (2, 1, 1, 1))))


def test_pages_of_quantized_entries():
    pools, reals = [], []
    for entries in K, V:
        pool = entries.transpose(0, 2, 1, 3).reshape(4, 4, 2, -1)[::-1]
        scale = np.abs(pool).max(-1, keepdims=True) / 127
        quantization = dunnage.Quantization(scale, axis=3, block=pool.shape[3])
        pools.append(dunnage.quantize(dunnage.asarray(pool, device="cpu"), quantization))
        real = dunnage.dequantize(pools[-1]).numpy()
        reals.append(real[::-1].reshape(2, 8, 2, -1).transpose(0, 2, 1, 3))
    assert_close(attend(*pools, page_table=[[8, 3, 2], [8, 1, 0]]), expected(*reals))


def test_merging_the_heads_is_a_view():
    assert attend().transpose(0, 2, 1, 3).is_contiguous


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"scale": 0}, ValueError, "scale is 0"),
        ({"window": 0}, ValueError, "window is 0"),
        ({"lengths": [1.5, 2]}, TypeError, "lengths is float64"),
        ({"lengths": [1]}, ValueError, r"lengths has shape \[1\]; expected \[2\]"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        attend(**options)


@on_each_device
def test_more_keys_than_one_part_may_see_on_lavapipe(device):
    """So many sequences would have one part each on a GPU. Only the first is long."""
    batch, keys = 129, 45_000
    random = np.random.default_rng(1)
    q, k = (random.standard_normal((1, 1, tokens, 1), np.float32) for tokens in (17, keys))
    v = k + np.linspace(0, 9, keys, dtype=np.float32)[:, None]
    shared = [dunnage.asarray(x, device=device) for x in (q, k, v)]
    shared = [dunnage.broadcast_to(x, (batch, *x.shape[1:])) for x in shared]
    actual = dunnage.attention(*shared, lengths=np.int32([keys] + [1] * (batch - 1)))
    weights = np.exp(q.astype(np.float64) @ k.mT)
    assert_close(actual[:1], weights @ v / weights.sum(-1, keepdims=True))
