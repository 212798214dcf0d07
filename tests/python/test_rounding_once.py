"""A function of several steps rounds to float16 once, at its end."""

import dunnage
import numpy as np
import pytest
from onnx_support import on_each_device

STATISTICS = [2, 2], [1, 1], [0, 0], [1, 1]


def halves(values, device):
    return dunnage.asarray(np.array(values, np.float16), device=device)


@on_each_device
def test_a_deviation_may_have_a_variance_past_float16(device):
    x = halves([[-300, 300], [-1, 1]], device)
    for deviation in dunnage.std(x, 1), dunnage.fuse(lambda x: dunnage.std(x, 1))(x):
        np.testing.assert_array_equal(deviation.numpy(), np.float16([300, 1]), strict=True)


def test_a_corrected_variance_is_the_nearest_float16():
    array = np.random.default_rng(0).standard_normal((50, 4)).astype(np.float16)
    expected = array.astype(np.float64).var(1, ddof=1).astype(np.float16)
    actual = dunnage.var(halves(array, "cpu"), 1, correction=1)
    np.testing.assert_array_equal(actual.numpy(), expected, strict=True)


@on_each_device
def test_a_bias_brings_a_product_back_into_range(device):
    scale, bias = halves([40000], device), halves([-60000], device)
    assert dunnage.rescale(halves([2], device), scale, bias).numpy().tolist() == [20000]
    x = halves([2, -0.5, -0.5, -0.5, -0.5], device)
    assert dunnage.layer_norm(x, scale, bias, epsilon=0).numpy()[0] == 20000


@on_each_device
@pytest.mark.parametrize(
    ("function", "shape", "expected"),
    [
        (lambda x, out: dunnage.matmul(x, x.mT, out=out), (1, 2, 2), 8 * 40000**2),
        (lambda x, out: dunnage.matmul(x, x.mT.astype("f4"), out=out), (1, 2, 2), 8 * 40000**2),
        (lambda x, out: dunnage.conv(x, x[..., :1], [-512], out=out), (1, 1, 8), 3.2e9 - 512),
        (lambda x, out: dunnage.pool(x, "sum", 3, out=out), (1, 2, 6), 120000),
        (lambda x, out: dunnage.pool(x, "sum", 8, out=out), (1, 2, 1), 320000),
        (lambda x, out: dunnage.batch_norm(x, *STATISTICS, epsilon=0, out=out), (1, 2, 8), 80001),
    ],
)
def test_a_float32_result_takes_the_values_unrounded(function, shape, expected, device):
    out = dunnage.empty(shape, "float32", device=device)
    function(halves(np.full((1, 2, 8), 40000), device), out)
    np.testing.assert_array_equal(out.numpy(), np.full(shape, expected, np.float32))
