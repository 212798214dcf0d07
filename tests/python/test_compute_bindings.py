"""The compute ops take their arguments from Python. Their kernels have tests of their own."""

import math

import dunnage
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

ARRAY = np.random.default_rng(0).standard_normal((2, 4, 5, 6), np.float32)


@pytest.fixture
def x():
    return dunnage.asarray(ARRAY, device="cpu")


def assert_close(tensor, expected):
    assert tensor.shape == expected.shape
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=1e-4, atol=1e-5)


def test_windows(x):
    padding, weights = [(1, 0), (2, 1)], ARRAY[:, :, :2, :3]
    windows = sliding_window_view(np.pad(ARRAY, [(0, 0), (0, 0), *padding]), (3, 3), (2, 3))
    expected = np.einsum("nchwij,ocij->nohw", windows[:, :, :, ::2, ::2], weights) + 1
    assert_close(
        dunnage.conv(x, weights, [1, 1], stride=(1, 2), dilation=(2, 1), padding=padding), expected
    )
    assert_close(
        dunnage.pool(x, "mean", 3, padding=padding, count_padding=True), windows.mean((4, 5))
    )
    with pytest.raises(ValueError, match="3 values are given for the spatial axes"):
        dunnage.pool(x, "max", (2, 2, 2))


def test_products_and_reductions(x):
    assert_close(x @ x.mT, ARRAY @ ARRAY.swapaxes(2, 3))
    for name in "sum", "mean", "max", "var":
        assert_close(getattr(dunnage, name)(x, (1, -1)), getattr(np, name)(ARRAY, (1, -1)))
    assert int(dunnage.sum(x < 100)) == ARRAY.size
    assert_close(dunnage.softmax(x, 1), np.exp(ARRAY) / np.exp(ARRAY).sum(1, keepdims=True))


def test_normalisations(x):
    standard = (ARRAY - ARRAY.mean(-1, keepdims=True)) / np.sqrt(ARRAY.var(-1, keepdims=True) + 1)
    assert_close(dunnage.layer_norm(x, 2, 3, epsilon=1), standard * 2 + 3)
    scale, bias, mean, variance = ([value] * 4 for value in (2, 3, 4, 24))
    assert_close(
        dunnage.batch_norm(x, scale, bias, mean, variance, epsilon=1), (ARRAY - 4) / 5 * 2 + 3
    )


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("relu", lambda a: np.maximum(a, 0)),
        ("exp", np.exp),
        ("tanh", np.tanh),
        ("sin", np.sin),
        ("cos", np.cos),
        ("atan", np.arctan),
        ("arctan", np.arctan),
        ("erf", np.vectorize(math.erf)),
        ("sigmoid", lambda a: 1 / (1 + np.exp(-a))),
        ("gelu", lambda a: a / 2 * (1 + np.vectorize(math.erf)(a / 2**0.5))),
        ("leaky_relu", lambda a: np.where(a < 0, a / 100, a)),
        ("hard_sigmoid", lambda a: np.clip(a / 5 + 0.5, 0, 1)),
        ("hard_swish", lambda a: a * np.clip(a / 6 + 0.5, 0, 1)),
        ("silu", lambda a: a / (1 + np.exp(-a))),
    ],
)
def test_activations(x, name, formula):
    assert_close(getattr(dunnage, name)(x), formula(ARRAY))


def test_log(x):
    assert_close(dunnage.log(abs(x) + 0.5), np.log(abs(ARRAY) + 0.5))
