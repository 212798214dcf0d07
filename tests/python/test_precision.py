"""The options `precision` and `check_finite`, against NumPy in float64."""

import pickle

import dunnage
import numpy as np
import onnx.numpy_helper
import onnx.parser
import pytest

LOWEST = np.finfo(np.float32).min


def model_of(graph, **weights):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + graph)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    return model.SerializeToString()


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def rounded(x, precision="float16"):
    if precision == "float16":
        return x.astype(np.float16).astype(np.float64)
    bits = x.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32).astype(np.float64)


def close(actual, expected, share):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * np.abs(expected).max())


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_direct_ops_round_only_their_factors(device, precision):
    a, b, bias = normal(20, 48), normal(48, 24), normal(24)
    expected = rounded(a, precision) @ rounded(b, precision)
    x = dunnage.asarray(a, device=device)
    product = dunnage.matmul(x, b, precision=precision)
    filters = b.T[:, :, None].copy()
    convolved = dunnage.conv(x.T[None], filters, bias, precision=precision)
    assert product.dtype == convolved.dtype == "float32"
    close(product.numpy(), expected, 2e-6)
    close(convolved.numpy()[0].T, expected + bias, 2e-6)


def test_a_narrow_model_halves_its_weights_and_ties_them(device):
    precision = "bfloat16"
    table, w, bias = normal(1024, 64), normal(64, 64) / 8, normal(64)
    source = model_of(
        """m (int64[N] ids) => (float[N, 1024] y) { e = Gather(table, ids) p = MatMul(e, w)
        s = Add(p, bias) h = Relu(s) t = Transpose(table) y = MatMul(h, t) }""",
        table=table,
        w=w,
        bias=bias,
    )
    ids = np.arange(5) * 200
    model = pickle.loads(pickle.dumps(dunnage.Model(source, device, precision=precision)))
    y = model.run({"ids": ids})["y"]
    table, w = rounded(table, precision), rounded(w, precision)
    assert y.dtype == np.float32
    close(y, rounded(np.maximum(table[ids] @ w + bias, 0), precision) @ table.T, 2e-5)
    assert model.report.weights_bytes == 2 * (table.size + w.size) + bias.nbytes
    assert model.plan({"ids": ids}).weights_bytes == model.report.weights_bytes


def test_activations_are_stored_narrow(device):
    filters = normal(8, 8, 3, 3) / 8

    def network(x):
        for _ in range(3):
            x = dunnage.maximum(dunnage.conv(x, filters, padding=1) + x, 0)
        return dunnage.pool(dunnage.concat([x, dunnage.pad(x[:, :2], 0)], axis=1), "max", 2)

    x = dunnage.asarray(normal(1, 8, 16, 16), device=device)
    wide, narrow = dunnage.fuse(network), dunnage.fuse(precision="float16")(network)
    close(narrow(x).numpy(), wide(x).numpy(), 2e-3)
    assert narrow.report(x).arena_bytes <= 0.6 * wide.report(x).arena_bytes
    checked = dunnage.fuse(network, precision="float16", check_finite=True)
    assert np.array_equal(checked(x).numpy(), narrow(x).numpy())  # It runs without most passes.


def test_a_captured_factor_is_read_in_each_run(device):
    a, b = normal(3, 16), normal(20, 8)
    captured = dunnage.asarray(b, device=device)
    product = dunnage.fuse(lambda x: x @ captured[4:], precision="float16")
    x = dunnage.asarray(a, device=device)
    close(product(x).numpy(), rounded(a) @ rounded(b[4:]), 2e-6)
    captured[...] = 3 * b
    close(product(x).numpy(), rounded(a) @ rounded(3 * b[4:]), 2e-6)


def test_angles_and_statistics_stay_wide(device):
    frequencies, w = np.float32([[1, 0.37, 0.011]]), 100 * normal(16, 8)

    @dunnage.fuse(precision="float16")
    def function(positions, x):
        angles = dunnage.astype(positions, "float32")[:, None] @ frequencies
        h = x @ w
        squares = h * h
        sums = squares.sum(1) + 1
        return dunnage.sin(angles), dunnage.cos(angles), sums, sums + squares.max()

    positions, x = np.array([4099, 70001]), normal(2, 16)
    sines, _, sums, _ = function(*(dunnage.asarray(v, device=device) for v in (positions, x)))
    close(sines.numpy(), np.sin(positions[:, None] * frequencies.astype(np.float64)), 1e-2)
    close(sums.numpy(), ((x.astype(np.float64) @ w) ** 2).sum(1), 4e-3)


def test_squares_stay_wide_while_they_are_padded_and_pooled(device):
    """PyTorch exports a local response norm so."""
    source = model_of(
        """norm (float[1, 8, 8] x) => (float[1, 8, 8] y) {
            h = MatMul(x, w)
            squares = Mul(h, h)
            padded = Pad(squares, pads)
            means = AveragePool<kernel_shape = [3]>(padded)
            roots = Sqrt(means)
            y = Div(h, roots)
        }""",
        w=300 * normal(8, 8),
        pads=np.array([0, 0, 1, 0, 0, 1]),
    )
    x = {"x": normal(1, 8, 8)}
    narrow = dunnage.Model(source, device, precision="float16")
    close(narrow.run(x)["y"], dunnage.Model(source, device).run(x)["y"], 5e-3)


def test_masks_do_not_become_infinite(device):
    w, x = normal(16, 4), normal(2, 16)
    mask = np.float32([[0, LOWEST, 0, 0], [LOWEST] * 4])

    @dunnage.fuse(precision="float16")
    def function(x, given):
        scores, masked = x @ w + given, x @ w + mask
        return dunnage.softmax(scores), scores, masked * 0, masked

    weights, _, zeros, _ = function(*(dunnage.asarray(v, device=device) for v in (x, mask)))
    powers = np.exp(x[0] @ w + mask[0])
    close(weights.numpy(), np.stack([powers / powers.sum(), [0.25] * 4]), 2e-2)
    assert not zeros.numpy().any()


OVERFLOWING = model_of(
    """m (float16[2, 8] x) => (float16[2, 8] y) { [first] a = Relu(x) [large] b = MatMul(a, w)
    [doubled] c = Add(b, b) [last] y = Div(c, d) }""",
    w=np.full((8, 8), 1000, np.float16),
    d=np.full(8, 4000, np.float16),
)


def test_a_model_that_overflows_is_found_and_run_wide(device):
    checked = dunnage.Model(OVERFLOWING, device, check_finite=True)
    assert (checked.run({"x": np.ones((2, 8), np.float16)})["y"] == 4).all()
    for value, name in [(5, "doubled"), (100, "large")]:
        x = np.full((2, 8), value, np.float16)
        with pytest.raises(dunnage.OutOfRangeError, match=f"'{name}'.* infinity in float16"):
            checked.run({"x": x})
        y = dunnage.Model(OVERFLOWING, device, precision="float32").run({"x": x})["y"]
        assert y.dtype == np.float16
        assert (y == 4 * value).all()


def test_the_check_lets_a_mask_pass_but_not_its_nan(device):
    source = model_of(
        """m (float[2, 2] x, bool[2, 2] keep) => (float[2, 2] y) { [mask] b = Where(keep, zero, low)
        [add] s = Add(x, b) [softmax] y = Softmax(s) }""",
        zero=np.float32(0),
        low=np.float32(-np.inf),
    )
    model, x = dunnage.Model(source, device, check_finite=True), np.ones((2, 2), np.float32)
    assert model.run({"x": x, "keep": np.eye(2, dtype=bool)})["y"].tolist() == [[1, 0], [0, 1]]
    with pytest.raises(dunnage.OutOfRangeError, match=r"'softmax'.* NaN"):
        model.run({"x": x, "keep": np.zeros((2, 2), bool)})


def test_other_precisions_are_refused():
    with pytest.raises(ValueError, match="precision is int8; expected float16, bfloat16, float32"):
        dunnage.Model(OVERFLOWING, "cpu", precision="int8")
    with pytest.raises(ValueError, match="precision is float64"):
        dunnage.matmul(dunnage.zeros((2, 2), device="cpu"), np.eye(2), precision="float64")
