"""What the node cases leave out: older opsets, exporters' habits and wrong operands."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx_forms import f32, form, name_of, run
from onnx_support import (
    assert_matches,
    floats,
    ints,
    make_model,
    node,
    on_each_device,
    reference_session,
)

X = floats(2, 4, 5, 6)
INT64_MIN = np.iinfo(np.int64).min
STATISTICS = [floats(4, seed=seed) ** 2 for seed in range(4)]
EDGES = f32(
    -np.inf, -3e9, -2.5, -1.5, -1, -0.5, -1e-30, 0, 0.49999997, 0.5, 1.5, 2**23 - 0.5, np.nan
)
BYTES = np.random.default_rng(0).integers(200, 256, (2, 70, 5, 6), np.uint8)
FORMS = [
    form("Squeeze", 11, X[:1, :, :1], axes=[-2]),
    form("Squeeze", 13, X[:1, :, :1]),
    form("Unsqueeze", 7, X, axes=[0, 3]),
    form("Slice", 9, X, starts=[1, -4], ends=[100, -1], axes=[3, 1]),
    form("Slice", 10, X, ints(-1), ints(INT64_MIN), ints(2), ints(-2)),
    form("Slice", 13, X, np.int32([1]), np.int32([3])),
    form("Split", 7, X, outputs="a b", axis=2, split=[2, 3]),
    form("Split", 11, X, outputs="a b c", axis=-1),
    form("Pad", 7, X, pads=[0, 0, 1, 2, 0, 1, 0, 0], value=1.5),
    form("Pad", 10, X, pads=[0, 0, 1, 2, 0, 0, 3, 0], mode="reflect"),
    form("Pad", 13, ints(1, 2), ints(1, 1), np.int64(2**53 + 1)),
    form("Expand", 8, X[:, :1], ints(3, 1, 7, 1, 1)),
    form("Flatten", 9, X, axis=4),
    form("Concat", 7, X, X[:, :0], X[:, :1], axis=1),
    form("Gather", 11, X, np.int64(-1), axis=2),
    *(
        form("ScatterElements", 18, f32(0, 0, 1, 1) > 0, ints(0, 1, 1, 2, 2, 3),
             f32(0, 1, 0, 0, 1, 1) > 0, reduction=reduction)
        for reduction in ("add", "mul")
    ),
    form("Scatter", 9, X[0, 0], ints([1, 0], [2, 3]), X[1, 1, :2, :2], axis=1),
    form("Dropout", 7, X, ratio=0.5),
    form("Dropout", 12, X, np.float32(0.5), np.bool_(False), outputs="y mask"),
    form("Clip", 7, X, min=-0.5, max=0.25),
    form("Clip", 10, X, max=0.0),
    form("Clip", 11, X, None, np.float32(0.5)),
    form("Softmax", 11, X),
    form("Softmax", 7, X, axis=2),
    form("Softmax", 13, X.astype(np.float64), axis=1),
    form("ReduceSum", 11, X, axes=[1, -1], keepdims=0),
    form("ReduceMean", 13, X, axes=[2]),
    form("ReduceMax", 12, X, keepdims=0),
    form("Gemm", 7, X[0, 0], floats(3, 6), floats(3), transB=1, alpha=0.5, beta=2.0),
    form("MatMul", 9, (X * 1000).astype(np.int64), ints(*range(18)).reshape(6, 3) << 40),
    form("MatMul", 13, X[0, 0, 0].astype(np.float64), floats(2, 6, 3).astype(np.float64)),
    form("MatMul", 13, X.astype(np.float64), floats(6).astype(np.float64)),
    form("BatchNormalization", 7, X, *(floats(4, 5, 6, seed=s) ** 2 for s in range(4)), spatial=0),
    form("BatchNormalization", 9, X[:, :, 0, 0], *STATISTICS, epsilon=0.1),
    form("LRN", 7, X, size=3, alpha=0.5, beta=0.6, bias=2.0),
    form("Conv", 7, X, floats(6, 2, 2, 3), floats(6), group=2, auto_pad="SAME_LOWER"),
    form("Conv", 11, X, floats(3, 4, 2, 2), auto_pad="SAME_UPPER", strides=[2, 4]),
    form("Conv", 11, X, floats(4, 1, 2, 3), group=4, dilations=[3, 1], auto_pad="VALID"),
    form("Conv", 11, X[:, :, 0], floats(3, 4, 3), pads=[2, 0]),
    form("Conv", 11, X[None], floats(3, 2, 2, 2, 2), strides=[1, 2, 1], pads=[1, 0, 1, 0, 1, 0]),
    form("MaxPool", 8, X, outputs="y where", kernel_shape=[2, 3], pads=[1, 1, 0, 1]),
    form("AveragePool", 7, X, kernel_shape=[3, 2], pads=[1, 0, 1, 1], count_include_pad=1),
    form("AveragePool", 19, X, kernel_shape=[2, 3], strides=[2, 2], pads=[0] * 4, ceil_mode=1,
         count_include_pad=1),
    form("AveragePool", 19, X, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1,
         count_include_pad=1),
    form("ConvTranspose", 11, X, floats(4, 3, 3, 4), floats(6), group=2, strides=[2, 3],
         dilations=[3, 2], pads=[2, 0, 1, 3], output_padding=[1, 2]),
    form("ConvTranspose", 11, X, floats(4, 2, 4, 3), strides=[3, 2], output_shape=[13, 12]),
    form("ConvTranspose", 11, X[:, :, 0], floats(4, 2, 2), floats(2), strides=[5]),
    form("ConvTranspose", 11, X, floats(4, 1, 3, 4), strides=[2, 2], auto_pad="SAME_LOWER"),
    form("ConvInteger", 10, BYTES, BYTES[:, :35, :3, :4], np.uint8(3), group=2, pads=[1, 0, 0, 2]),
    form("ConvInteger", 10, BYTES[:0], BYTES[:, :35, :3, :4], group=2),
    form("MatMulInteger", 10, BYTES.reshape(2, -1), BYTES.reshape(-1, 2), None, np.uint8([1, 9])),
    form("Einsum", 12, X, floats(2, 4, 3, 6), equation="bhqd, bhkd -> bhqk"),
    form("GroupNormalization", 21, X, *STATISTICS[:2], num_groups=2),
    form("InstanceNormalization", 7, X[:, :, 0], *STATISTICS[:2]),
    form("CumSum", 14, BYTES.astype(np.int64), np.int32(1), exclusive=1, reverse=1),
    form("ReduceProd", 13, ints(3, -5, 2**40, 7, 1), keepdims=0),
    form("ReduceMin", 13, np.int32([[5, -(2**31)], [2**31 - 1, 0]]), axes=[1]),
    form("ReduceMin", 13, BYTES, axes=[1]),
    form("ArgMin", 13, BYTES, axis=1),
    form("TopK", 7, X, k=2, axis=1, outputs="y i"),
    form("TopK", 11, BYTES.astype(np.int32), ints(9), axis=1, largest=0, outputs="y i"),
    form("RMSNormalization", 23, X.astype(np.float64), np.float64([2]), axis=2),
    form("GlobalAveragePool", 7, X[:, :, 0]),
    form("Upsample", 7, X, scales=[1.0, 1.0, 2.0, 3.0]),
    form("Upsample", 9, X, f32(1, 1, 2, 1.5), mode="linear"),
    form("Resize", 10, X, f32(1, 1, 0.6, 2.5)),
    form("Resize", 11, X, f32(), f32(), ints(2, 4, 7, 3), mode="linear"),
    form("Resize", 11, X, f32(), f32(1, 1, 2, 2), nearest_mode="floor",
         coordinate_transformation_mode="tf_half_pixel_for_nn"),
    form("Resize", 13, floats(1, 1, 10, 10), None, f32(1, 1, 0.7, 0.6), nearest_mode="floor",
         coordinate_transformation_mode="asymmetric"),
    form("Resize", 18, floats(1, 2, 40, 33), None, None, ints(1, 2, 3, 9), mode="linear",
         antialias=1),
    form("QuantizeLinear", 10, X, f32(0.02), np.int8([3])),
    form("QuantizeLinear", 13, X, STATISTICS[0] / 20),
    form("DequantizeLinear", 13, np.int32([-70000, 5]), f32(0.5, 2), np.int32([0, 0]), axis=0),
    form("Pow", 12, X, np.int64(3)),
    form("Range", 11, np.float32(0), np.float32(0.3), np.float32(0.1)),
    form("Range", 11, np.int64(5), np.int64(5), np.int64(1)),
]  # fmt: skip


@on_each_device
@pytest.mark.parametrize("case", FORMS, ids=name_of)
def test_a_form_matches_onnx_runtime(case, device):
    model, inputs = case
    inputs = {name: np.asarray(value) for name, value in inputs.items()}
    expected = reference_session(model).run(None, inputs)
    for actual, wanted in zip(run(model, inputs, device), expected, strict=True):
        assert_matches(actual, wanted, 1e-5)
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(actual, wanted)


BY_HAND = [
    (form("Floor", 13, EDGES), np.floor(EDGES)),
    (form("Ceil", 13, EDGES), np.ceil(EDGES)),
    (form("Round", 13, EDGES), np.round(EDGES)),
    (form("Sign", 13, EDGES), np.sign(EDGES)),
    (form("Abs", 13, np.uint8([0, 200])), np.uint8([0, 200])),
    (form("ArgMax", 13, EDGES), ints(len(EDGES) - 1)),
    (form("Trilu", 14, ints([1, 2], [3, 4]), np.int64(INT64_MIN)), ints([1, 2], [3, 4])),
    (form("PRelu", 6, f32([[-1, 1], [-1, -2]]), f32(2, 3)), f32([[-2, 1], [-3, -6]])),
    (
        form(
            "GroupNormalization",
            18,
            f32([1, 3, 5, 1]),
            f32(2, 3),
            f32(0, 1),
            num_groups=2,
            epsilon=0.0,
        ),
        f32([-2, 2, 4, -2]),
    ),
    (form("Add", 6, X, floats(4), broadcast=1, axis=1), X + floats(4)[:, None, None]),
    (form("Mul", 6, X, floats(5, 6), broadcast=1), X * floats(5, 6)),
    (form("Less", 6, X, floats(2, 4), broadcast=1, axis=0), floats(2, 4)[..., None, None] > X),
    (form("Gemm", 6, f32([1, 2]), f32([3], [4]), f32(5), broadcast=1), f32([16])),
    (form("Slice", 13, ints(*range(5)), ints(-10), ints(-10), ints(0), ints(-1)), ints(0)),
    (form("Pad", 19, ints(1, 2, 3, 4), ints(-1, 2), mode="reflect"), ints(2, 3, 4, 3, 2)),
    (
        form("Pad", 19, ints(1, 2, 3, 4), ints(6, 0), mode="wrap"),
        ints(3, 4, 1, 2, 3, 4, 1, 2, 3, 4),
    ),
    (
        form("Resize", 13, np.uint8([[255, 255, 0]]), None, None, ints(1, 7), mode="linear"),
        np.uint8([[255, 255, 255, 255, 146, 36, 0]]),
    ),
]


@on_each_device
@pytest.mark.parametrize(("case", "expected"), BY_HAND, ids=[name_of(c) for c, _ in BY_HAND])
def test_a_form_gives_what_the_specification_says(case, expected, device):
    np.testing.assert_array_equal(run(*case, device)[0], expected, strict=True)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij,...k,kkl->l...i", [(2, 4, 5, 6), (4, 3), (3, 3, 2)]),
        ("cBa,aD", [(4, 5, 6), (6, 2)]),
        ("ab,bc,cd,da", [(2, 3), (1, 4), (4, 5), (5, 2)]),
        ("ia,ib,->aib", [(2, 3), (2, 0), ()]),
    ],
)
def test_einsum_matches_numpy(equation, shapes):
    operands = [np.asarray(10 * floats(*shape)).astype(np.int64) for shape in shapes]
    actual = run(*form("Einsum", 12, *operands, equation=equation), "cpu")[0]
    np.testing.assert_array_equal(actual, np.einsum(equation, *operands), strict=True)


@on_each_device
def test_a_bare_pad_after_quantizing_writes_zero(device):
    nodes = [node("QuantizeLinear", "x scale zero", "q"), node("Pad", "q pads")]
    weights = {"scale": np.float32(1), "zero": np.uint8(117), "pads": ints(1, 0)}
    model = make_model(nodes, {"x": f32(3)}, weights)
    assert run(model, {"x": f32(3)}, device)[0].tolist() == [0, 120]


@on_each_device
def test_quantizing_to_float8_without_saturation_overflows(device):
    zero = numpy_helper.to_array(
        TensorProto(data_type=TensorProto.FLOAT8E5M2, dims=[2], int32_data=[0, 0])
    )
    case = form("QuantizeLinear", 19, f32([1e9, 8], [4, -1e9]), f32(2, 4), zero, saturate=0)
    assert run(*case, device)[0].astype(np.float32).tolist() == [[np.inf, 2], [2, -np.inf]]


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ({"value_int": 0}, np.array(0, np.int64)),
        ({"value_float": 1.5}, np.array(1.5, np.float32)),
        ({"value_ints": [-1, 2**40]}, ints(-1, 2**40)),
        ({"value_floats": [0.5, -2.0]}, f32(0.5, -2)),
    ],
)
def test_each_form_of_constant(attribute, expected):
    model = make_model([node("Constant", "", **attribute)], {})
    np.testing.assert_array_equal(run(model, {}, "cpu")[0], expected, strict=True)


WRONG = [
    (form("Reshape", 13, X), "shape is missing"),
    (form("Reshape", 13, X, f32(240)), "shape has the type float32"),
    (form("Reshape", 13, X, ints(1, 1, 1, 240, 0)), "copies axis 4"),
    (form("Add", 13, X), "input 1 is missing"),
    (form("Relu", 13, X, outputs="y z"), "has no output 1"),
    (form("Softmax", 13, X, axis=2**32), "axis"),
    (form("Softmax", 13, X, axis=1.0), "axis has the wrong type"),
    (form("Slice", 13, X, ints(0, 0), ints(1, 1), ints(1, -3)), "axis 1 is named twice"),
    (form("Slice", 13, X, ints(0, 0), ints(1)), "differ in length"),
    (form("Split", 13, X, outputs="a b", axis=2), "does not split evenly"),
    (form("Split", 13, X, ints(1, 1), outputs="a b c"), "3 outputs for 2 parts"),
    (form("Expand", 13, X, ints(7)), "do not broadcast"),
    (form("Pad", 13, X, ints(1, 1)), "pads has 2 values; expected 8"),
    (form("Pad", 13, X[0, 0, 0], ints(1, 1), mode="mirror"), "mode 'mirror' is not supported"),
    (form("Tile", 13, X, ints(2)), "repeats has 1 values; expected 4"),
    (form("Gather", 13, X, ints(0, 7)), "7"),
    (form("Conv", 13, X, floats(1, 4, 2, 2), strides=[0, 1]), "strides has the value 0"),
    (form("Conv", 13, X, floats(1, 4, 2, 2), kernel_shape=[3, 3]), "kernel_shape differs"),
    (form("ConvTranspose", 13, X, floats(3, 4, 2, 2)), "does not suit 4 channels"),
    (form("Einsum", 13, X, equation="abc"), "input 0 has 4 axes"),
    (form("Einsum", 13, X, equation="abcd,e"), "one term for each input"),
    (form("Einsum", 13, X, equation="abcd->az"), "'z' is repeated, or is in no input"),
    (form("Einsum", 13, X, equation="aacd"), "labelled 'a' differ"),
    (form("Einsum", 13, X, floats(7), equation="abcd,d"), "does not broadcast"),
    (form("Einsum", 13, X, equation="ab.d"), "stray '.'"),
    (form("Einsum", 13, X, equation=b"abc\xe9"), "stray"),
    (form("GroupNormalization", 21, X, X, X, num_groups=3), "do not make 3 groups"),
    (form("MatMulInteger", 13, X, X), "expected int8 or uint8"),
    (form("ArgMax", 13, X[:0]), "axis 0 has no elements"),
    (form("TopK", 11, X, ints(99), outputs="y i"), "k is 99; expected 0 to"),
    (form("MaxPool", 13, X[0, 0], kernel_shape=[2]), "1 to 3 more axes"),
    (form("Resize", 13, X), "either scales or sizes"),
    (form("Resize", 13, X, None, f32(1, 1, np.nan, 1)), "cannot resize"),
    (form("Range", 13, np.int64(0), np.int64(9), np.int64(0)), "delta is 0"),
    (form("Range", 13, np.int64(INT64_MIN), np.int64(2**40), np.int64(2**30)), "the limit is"),
]


@pytest.mark.parametrize(("case", "words"), WRONG, ids=[name_of(c) for c, _ in WRONG])
def test_a_wrong_node_is_refused_with_the_cause(case, words):
    model, inputs = case
    with pytest.raises(ValueError, match=words):
        run(model, {name: np.asarray(value) for name, value in inputs.items()}, "cpu")


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "int4", "uint4"])
@on_each_device
def test_running_sums_of_the_smallest_types_round_or_wrap_once(name, device):
    x = np.float32([[7, 1, 1, 1, 1, 6, 7, 5], [1, 0, 3, 2, 1, 1, 0, 7]])
    dtype = getattr(ml_dtypes, name)
    sums = x.cumsum(1).astype(np.float32 if "float" in name else np.int8)
    (actual,) = run(*form("CumSum", 14, x.astype(dtype), np.int32(1)), device)
    np.testing.assert_array_equal(actual, sums.astype(dtype), strict=True)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_a_norm_of_float8_rounds_once(dtype):
    x, scale = np.float32([[1, 2, -3, 7], [4, 0, 1, 6]]), np.float32([1, 3, 0.5, -2])
    expected = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * scale
    (actual,) = run(*form("RMSNormalization", 23, x.astype(dtype), scale.astype(dtype)), "cpu")
    np.testing.assert_array_equal(actual, expected.astype(dtype), strict=True)
