"""An op rounds once, an infinity stays where it reaches, and memory follows the operands' sizes."""

import itertools

import dunnage
import numpy as np
import pytest
from ml_dtypes import bfloat16
from onnx_support import floats, ints, make_model, node, on_each_device

f16, f32, f64, inf = np.float16, np.float32, np.float64, np.inf
KIB, MIB = 2**10, 2**20


def load(op, operands, device, opset=24, constants=(), **attributes):
    """One node, and its inputs. The operands at the positions `constants` are initializers."""
    names = ["-" if x is None else f"x{i}" for i, x in enumerate(operands)]
    given = {name: x for name, x in zip(names, operands, strict=True) if x is not None}
    weights = {names[i]: given.pop(names[i]) for i in constants}
    model = make_model([node(op, " ".join(names), **attributes)], given, weights, opset=opset)
    return dunnage.Model(model.SerializeToString(), device=device), given


def run(op, operands, device, **options):
    model, inputs = load(op, operands, device, **options)
    return model.run(inputs)["y"]


def plan(op, operands, **options):
    """An operand that is no constant may be just a type and a shape."""
    return load(op, operands, "cpu", **options)[0].plan()


def full(shape, value):
    return np.full(shape, value, f16)


A, B = full((2, 64), 40), full((64, 3), 40)
PAST_FLOAT16 = [
    ("Gemm", [A, B], {"alpha": 0.125}, 12800),
    ("Gemm", [A, B, full(3, -60000)], {}, 42400),
    ("Gemm", [A, B, full(3, -60000)], {"alpha": 2.0, "beta": 3.0}, 24800),
    ("Gemm", [A, B], {"alpha": 1e-8}, 1.024e-3),
    ("Mean", [full(2, 40000)] * 2, {}, 40000),
    ("Sum", [full(2, 40000), full(2, 40000), full(1, -60000)], {}, 20000),
    ("Conv", [A[..., None], B.T[..., None], full(3, -60000)], {}, 42400),
    ("ConvTranspose", [A[..., None], B[..., None], full(3, -60000)], {}, 42400),
    ("Einsum", [A, B, full((3, 300), 2**-10)], {"equation": "ij,jk,kl->il"}, 300),
    ("Einsum", [full((2, 4), 40000), full(2, 0.125)], {"equation": "ij,i->i"}, 20000),
]


@on_each_device
@pytest.mark.parametrize(("op", "operands", "attributes", "expected"), PAST_FLOAT16)
def test_float16_does_not_overflow_within_an_op(op, operands, attributes, expected, device):
    actual = run(op, operands, device, constants=range(1, len(operands)), **attributes)
    np.testing.assert_array_equal(actual, full(actual.shape, expected), strict=True)


ROUNDED_ONCE = [
    ("Gemm", [(9, 20), (20, 40), (40,)], {"alpha": 0.3, "beta": 0.7}),
    ("Gemm", [(9, 20), (40, 20), (9, 40)], {"transB": 1}),
    ("Sum", [(9, 40), (40,), (9, 40), (9, 1)], {}),
    ("Mean", [(200, 100)] * 3, {}),
    ("Swish", [(400,)], {"alpha": 1.702}),
    ("Softsign", [(400,)], {}),
    ("Selu", [(400,)], {}),
    ("Softmax", [(9, 40)], {}),
    ("LayerNormalization", [(9, 40), (40,), (40,)], {}),
    ("RMSNormalization", [(9, 40), (40,)], {}),
    ("InstanceNormalization", [(2, 4, 50), (4,), (4,)], {}),
    ("ConvTranspose", [(1, 4, 30), (4, 4, 3), (4,)], {"strides": [2]}),
    ("Einsum", [(9, 8), (7, 40), (8, 7, 3)], {"equation": "ij,kl,jkm->li"}),
]


@on_each_device
@pytest.mark.parametrize("dtype", [f16, bfloat16])
@pytest.mark.parametrize(("op", "shapes", "attributes"), ROUNDED_ONCE)
def test_an_op_gives_its_float32_result_rounded(op, shapes, attributes, dtype, device):
    operands = [(3 * floats(*shape, seed=i)).astype(dtype) for i, shape in enumerate(shapes)]
    actual = run(op, operands, device, **attributes)
    wide = run(op, [x.astype(f32) for x in operands], "cpu", **attributes)
    assert actual.dtype == dtype
    # A sum in another order may fall on the other side of a tie. A second rounding changes a
    # quarter of the elements.
    assert np.mean(actual != wide.astype(dtype)) < 0.01


@pytest.mark.parametrize("bias", [(256,), (64, 256)])
def test_a_float16_gemm_is_one_kernel_on_float16_memory(bias):
    a, b, c = (f16, (64, 128)), full((128, 256), 1), (f16, bias)
    report = plan("Gemm", [a, b, c], constants=[1], alpha=0.5)
    assert (report.kernels, report.weights_bytes) == (1, b.nbytes)
    assert report.arena_bytes <= 2 * (64 * 128 + np.prod(bias) + 64 * 256)


@pytest.mark.parametrize(
    ("op", "count"), [("Swish", 1), ("Softsign", 1), ("Softmax", 1), ("Sum", 4), ("Mean", 3)]
)
def test_a_float16_formula_stores_no_float32(op, count):
    report = plan(op, [(f16, (KIB,))] * count)
    assert report.kernels == 1
    assert report.no_reuse_bytes == (count + 1) * 2 * KIB


@pytest.mark.parametrize("op", ["Sum", "Mean", "Gemm"])
def test_operands_of_two_types_are_refused(op):
    with pytest.raises(ValueError, match="input 2 is float32; expected float16"):
        plan(op, [(f16, (2, 2)), (f16, (2, 2)), (f32, (2, 2))])


@on_each_device
@pytest.mark.parametrize("constants", [[], [1]])
@pytest.mark.parametrize("dtype", [f16, f32])
def test_a_large_odd_exponent_keeps_the_sign(dtype, constants, device):
    base = np.array([-1, -1, -1, 1, -2, -0.5, -0.0, -inf, -2, -3], dtype)
    odd = 2**24 + 1
    exponent = ints(odd, odd + 1, -(2**62) - 1, odd, odd, odd, odd, odd, 3, 2)
    expected = np.array([-1, 1, -1, 1, -inf, -0.0, -0.0, -inf, -8, 9], dtype)
    actual = run("Pow", [base, exponent], device, constants=constants)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)
    np.testing.assert_array_equal(np.signbit(actual), np.signbit(expected))


def test_an_exponent_is_not_cut_to_the_type_of_the_base():
    assert run("Pow", [f64([-1]), ints(2**53 + 1)], "cpu").tolist() == [-1]
    assert run("Pow", [np.int32([0, -1]), ints(2**32, 2**32 + 1)], "cpu").tolist() == [0, -1]


@on_each_device
def test_clip_of_opset_6_has_finite_bounds(device):
    largest = np.finfo(f32).max
    actual = run("Clip", [f32([inf, -inf, 1, np.nan])], device, opset=6)
    np.testing.assert_array_equal(actual, f32([largest, -largest, 1, np.nan]))


# ---- Infinities ----


@on_each_device
@pytest.mark.parametrize("constants", [[], [1]])
def test_conv_transpose_keeps_an_infinity_to_its_window(constants, device):
    operands = [f32([[[1, inf, 1, 1]]]), f32([[[1, 1, 1]]])]
    actual = run("ConvTranspose", operands, device, constants=constants, strides=[2])
    assert actual.ravel().tolist() == [1, 1, inf, inf, inf, 1, 2, 1, 1]


def test_conv_transpose_of_no_places_is_its_bias():
    operands = [floats(1, 1, 0), floats(1, 1, 3), f32([7])]
    assert run("ConvTranspose", operands, "cpu", strides=[2]).tolist() == [[[7]]]


def transposed_conv(x, weights, bias, *, strides, dilations, pads, output_padding, group):
    """By the definition: each element of the input adds its products to the results."""
    rank, window = x.ndim - 2, np.array(weights.shape[2:])
    extents = (np.array(x.shape[2:]) - 1) * strides + (window - 1) * dilations + 1 + output_padding
    y = np.zeros((len(x), group, weights.shape[1], *extents), f32)
    x = x.reshape(len(x), group, -1, 1, *x.shape[2:])
    weights = weights.reshape(group, -1, *weights.shape[1:])
    for place, tap in itertools.product(np.ndindex(x.shape[4:]), np.ndindex(*window)):
        at = np.multiply(place, strides) + np.multiply(tap, dilations)
        y[(..., *at)] += (x[(..., *place)] * weights[(..., *tap)]).sum(2)
    kept = (slice(pads[i], extents[i] - pads[rank + i]) for i in range(rank))
    return y.reshape(len(x), -1, *extents)[(..., *kept)] + bias.reshape(-1, *[1] * rank)


@on_each_device
@pytest.mark.parametrize("infinite", ["input", "weights"])
@pytest.mark.parametrize(
    ("window", "strides", "dilations", "pads", "output_padding", "group"),
    [
        ([3, 3], [2, 2], [1, 1], [1, 1, 1, 1], [1, 1], 1),
        ([4, 2], [2, 2], [1, 1], [1, 0, 1, 0], [0, 0], 2),
        ([2, 3], [3, 1], [1, 2], [0, 0, 0, 1], [2, 0], 1),
        ([2], [2], [1], [0, 0], [1], 4),
        ([3], [2], [3], [2, 0], [1], 2),
        ([1, 2, 3], [2, 1, 2], [1, 1, 1], [0] * 6, [0] * 3, 1),
    ],
)
def test_conv_transpose_makes_no_nan(
    window, strides, dilations, pads, output_padding, group, infinite, device
):
    x, weights = floats(2, 4, *(3, 4, 2)[: len(window)]), floats(4, 2, *window)
    (x if infinite == "input" else weights).flat[[0, -1]] = inf
    operands = [x, weights, floats(2 * group)]
    attributes = {"strides": strides, "dilations": dilations, "pads": pads, "group": group}
    attributes["output_padding"] = output_padding
    expected = transposed_conv(*operands, **attributes)
    assert np.isinf(expected).any() and np.isfinite(expected).any() and not np.isnan(expected).any()
    actual = run("ConvTranspose", operands, device, constants=[1, 2], **attributes)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("window", [2, 3, 4, 5])
def test_conv_transpose_leaves_out_only_what_the_pads_take(window, stride):
    for length, before, after in itertools.product([1, 3], range(4), [0, 2]):
        if before + after >= (length - 1) * stride + window:
            continue
        operands = [floats(1, 2, length, 2), floats(2, 32, window, 4), floats(32)]
        attributes = {"strides": [stride, 2], "dilations": [1, 1], "pads": [before, 1, after, 1]}
        attributes |= {"output_padding": [before % stride, 0], "group": 1}
        actual = run("ConvTranspose", operands, "cpu", constants=[1, 2], **attributes)
        np.testing.assert_allclose(actual, transposed_conv(*operands, **attributes), atol=1e-5)


@pytest.mark.parametrize("stored", ["floats", "integers"])
def test_conv_transpose_by_finite_weights_is_not_added_tap_by_tap(stored):
    weights = {"w": floats(8, 8, 4, 4)}
    nodes = [node("ConvTranspose", "x w", "t", strides=[2, 2], pads=[1] * 4), node("Relu", "t")]
    if stored == "integers":
        weights = {"q": weights["w"].astype(np.int8), "scale": f32(0.5)}
        nodes.append(node("DequantizeLinear", "q scale", "w"))
    model = make_model(nodes, {"x": (f32, (1, 8, 16, 16))}, weights)
    assert dunnage.Model(model.SerializeToString(), device="cpu").plan().kernels <= 3


@on_each_device
@pytest.mark.parametrize(
    ("size", "attributes", "expected"),
    [
        (7, {"coordinate_transformation_mode": "align_corners"}, [1, inf, inf, inf, 3, 4, 5]),
        (8, {"coordinate_transformation_mode": "asymmetric"}, [1, inf, inf, inf, 3, 4, 5, 5]),
        (3, {"antialias": 1}, [inf, inf, 49 / 11]),
    ],
)
def test_resize_ignores_an_infinity_of_weight_zero(size, attributes, expected, device):
    operands = [f32([1, inf, 3, 5]), None, None, ints(size)]
    actual = run("Resize", operands, device, mode="linear", **attributes)
    np.testing.assert_allclose(actual, f32(expected), rtol=1e-6)


# ---- Memory ----


@pytest.mark.parametrize("terms", list(itertools.permutations(["ij", "kl", "jk"])))
def test_einsum_takes_the_same_memory_in_any_order(terms):
    report = plan("Einsum", [(f32, (256, 256))] * 3, equation=",".join(terms) + "->il")
    assert report.arena_bytes <= 5 * 256 * KIB


def test_einsum_finds_the_cheap_end_of_a_long_chain():
    terms = [a + b for a, b in itertools.pairwise("abcdefghijklmnop")]
    operands = [np.roll(np.eye(8, dtype=f32), i, 0) for i in range(15)] + [floats(8)]
    equation = ",".join([*terms[::2], *terms[1::2], "p"]) + "->a"
    model, inputs = load("Einsum", operands, "cpu", equation=equation)
    expected = np.einsum(equation, *operands, optimize="greedy")
    np.testing.assert_array_equal(model.run(inputs)["y"], expected)
    # Only vectors are made.
    assert model.report.kernels == 15


@pytest.mark.parametrize(
    ("op", "dtype", "attributes", "most"),
    [
        ("MatMul", f64, {}, 48),
        ("MatMul", np.int32, {}, 24),
        ("Gemm", f64, {"alpha": 2.0, "transB": 1}, 48),
        ("Einsum", np.int64, {"equation": "ij,jk"}, 48),
        ("MatMulInteger", np.uint8, {}, 24),
    ],
)
def test_an_exact_product_takes_memory_in_proportion(op, dtype, attributes, most):
    assert plan(op, [(dtype, (KIB, KIB))] * 2, **attributes).arena_bytes <= most * MIB


@on_each_device
@pytest.mark.parametrize("shapes", [[(3, 1, 5, 301), (2, 301, 257)], [(3, 901), (1, 901, 700)]])
def test_an_exact_product_in_pieces_is_right(shapes, device):
    a, b = ((1e6 * floats(*shape)).astype(np.int64) for shape in shapes)
    np.testing.assert_array_equal(run("MatMul", [a, b], device), a @ b, strict=True)


@on_each_device
@pytest.mark.parametrize(
    ("op", "shape", "parameters", "attributes"),
    [
        ("LayerNormalization", (1, 4, 512, 512), (512,), {"axis": 1}),
        ("GroupNormalization", (1, 4, 512, 512), (4, 1, 1), {"num_groups": 1}),
        ("InstanceNormalization", (1, 1, 1000, 1001), (1, 1, 1), {}),
    ],
)
def test_a_norm_over_a_million_elements(op, shape, parameters, attributes, device):
    x, scale, bias = floats(*shape) + 5, floats(*parameters), floats(*parameters, seed=1)
    expected = (x - x.mean(dtype=f64)) / np.sqrt(x.var(dtype=f64) + 1e-5) * scale + bias
    y = run(op, [x, scale.ravel(), bias.ravel()], device, constants=(1, 2), **attributes)
    np.testing.assert_allclose(y, expected, atol=1e-5)
