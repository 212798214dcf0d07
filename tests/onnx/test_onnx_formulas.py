"""The ops that are formulas of other ops, in the forms that the node cases leave out.

The formulas are the same on every backend, and the node cases run them on each. So what has no
arithmetic of a backend's to depend on runs on the CPU alone.
"""

import dunnage
import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator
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
RANDOM = np.random.default_rng(0)


def softplus(x):
    return np.logaddexp(0, x)


FUNCTIONS = {
    "Log1p": np.log1p,
    "Expm1": np.expm1,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Softplus": softplus,
    "Mish": lambda x: x * np.tanh(softplus(x)),
}


def whole_range(dtype):
    """Every magnitude, and both sides of 1, where several of the functions end."""
    if dtype == np.float16:
        return np.arange(0, 2**16, 7, np.uint16).view(dtype)
    info = np.finfo(dtype)
    near = 2.0 ** -np.linspace(0, info.nmant, 200)
    overflow = np.log(float(info.max))
    sizes = [2.0 ** np.linspace(info.minexp + 2, info.maxexp - 0.01, 1500), 1 - near, 1 + near]
    sizes += [
        np.linspace(0, 50, 1000),
        overflow + np.array([-0.1, 0.1, 0.6, 0.8]),
        [np.inf, np.nan],
    ]
    sizes = np.concatenate(sizes).astype(dtype)
    return np.concatenate([sizes, -sizes])


@on_each_device
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_functions_are_accurate_over_their_whole_range(dtype, device):
    x = whole_range(dtype)
    nodes = [node(op, "x", op) for op in FUNCTIONS]
    model = make_model(nodes, {"x": x}, outputs=" ".join(FUNCTIONS), opset=29)
    info = np.finfo(dtype)
    # A GPU's exponential loses digits as its argument grows.
    rough = device != "cpu" and dtype == np.float32
    tolerance = 0.501 * info.eps if dtype == np.float16 else 3e-5 if rough else 5 * info.eps
    for (op, function), actual in zip(FUNCTIONS.items(), run(model, {"x": x}, device), strict=True):
        with np.errstate(all="ignore"):
            exact = function(x.astype(np.longdouble))
            rounded = exact.astype(dtype)
        exact = np.where(np.isinf(rounded), rounded, exact)
        # Mish's exponential is denormal a little before its result is.
        least = (
            info.smallest_subnormal
            if dtype == np.float16
            else info.tiny * ((op == "Mish" and 1e3) or 1)
        )
        np.testing.assert_allclose(actual, exact, tolerance, least, err_msg=op)
        zeros = (x == 0) & (exact == 0)
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(exact[zeros]), op)


def grid(*shape):
    return 0.9 * floats(*shape)


def boxes(count, size, seed=0):
    corners = np.random.default_rng(seed).uniform(-0.2 * size, 1.2 * size, (count, 2, 2))
    return np.sort(corners, axis=1).reshape(count, 4).astype(np.float32)


def statistics():
    return [floats(4, seed=seed) ** 2 for seed in range(4)]


IMAGES = floats(2, 3, 13, 17)
BOXES = np.concatenate([boxes(20, 30), f32([4, 4, 4, 4], [-90, -70, 150, 120], [1, 2, 1.5, 2.1])])
OWNERS = RANDOM.integers(0, 2, len(BOXES))
CLASSES = RANDOM.integers(0, 4, (2, 5, 6))
SIGNAL = floats(2, 1500, 1)
LIKE_ONNX_RUNTIME = [
    form("LogSoftmax", 11, X),
    form("LogSoftmax", 13, 50 * X, axis=1),
    form("LogSoftmax", 13, X[:, :0]),
    form("LogSoftmax", 13, np.float32([[3, 3, 1], [2, 2, 2], [0, -200, 0]])),
    form("Hardmax", 11, np.round(X), axis=2),
    form("Hardmax", 13, np.round(X), axis=0),
    form("SoftmaxCrossEntropyLoss", 12, X, CLASSES, floats(4) ** 2, outputs="y z", ignore_index=0),
    form("ReduceLogSumExp", 11, 100 * X, axes=[1, -1], keepdims=0),
    form("ReduceLogSum", 11, X**2),
    form("Shrink", 9, ints(-7, -1, 0, 2, 9).astype(np.int8), lambd=1.5, bias=2.5),
    form("LpNormalization", 7, X, axis=1, p=1),
    form("LpPool", 11, X, kernel_shape=[2, 3], p=3, pads=[1, 0, 0, 2], strides=[2, 1]),
    form("LpPool", 18, X[0], kernel_shape=[3], p=1, strides=[2], ceil_mode=1),
    form("GlobalLpPool", 7, X[None], p=3),
    form("MeanVarianceNormalization", 9, X + 3, axes=[1, 2]),
    form("BatchNormalization", 15, X, *statistics(), outputs="y m v", training_mode=1),
    form("OneHot", 9, f32([0, 2.7], [5, 1]), np.float32(3), f32(-1, 7), axis=0),
    form("OneHot", 11, ints(-1, -4, 2**32, 3), ints(3), ints(0, 2**40)),
    form("EyeLike", 9, X[0, 0], k=-2, dtype=TensorProto.INT64),
    form("EyeLike", 9, X[0, 0], k=2**40),
    form("ReverseSequence", 10, X, ints(1, 4), batch_axis=0, time_axis=1),
    form("CenterCropPad", 18, X, ints(9, 1), axes=[-1, 1]),
    form("MaxUnpool", 9, f32([[1, 2, 3]]), ints([[0, 3, 4]]), kernel_shape=[2], strides=[2]),
    form("Col2Im", 18, floats(2, 18, 16), ints(7, 8), ints(3, 2), strides=[2, 3], dilations=[2, 1],
         pads=[2, 1, 2, 2]),
    form("Col2Im", 18, floats(1, 40, 6), ints(9, 7), ints(4, 5), strides=[3, 1]),
    form("Det", 11, floats(3, 2, 9, 9)),
    form("Det", 11, f32([[0, 1, 2], [0, 3, 4], [0, 5, 7]], [[0, 1, 0], [0, 0, 2], [3, 0, 0]])),
    form("Resize", 11, X, f32(), f32(1, 1, 2.3, 0.7), mode="cubic"),
    form("Resize", 18, IMAGES, None, None, ints(2, 3, 5, 7), mode="cubic", antialias=1,
         cubic_coeff_a=-0.5, exclude_outside=1),
    *(
        form("GridSample", 16, X, grid(2, 7, 9, 2), mode=mode, padding_mode=padding,
             align_corners=corners)
        for mode in ("bilinear", "nearest", "bicubic")
        for padding in ("zeros", "border", "reflection")
        for corners in (0, 1)
    ),
    form("GridSample", 20, X[None], 3 * grid(1, 2, 3, 4, 3), padding_mode="reflection"),
    form("GridSample", 20, X, grid(2, 0, 3, 2)),
    form("AffineGrid", 20, floats(2, 2, 3), ints(2, 1, 4, 7), align_corners=1),
    *(
        form("RoiAlign", opset, IMAGES, BOXES, OWNERS, output_height=3, output_width=2,
             spatial_scale=0.5, sampling_ratio=samples, mode=mode)
        for opset in (10, 16)
        for samples, mode in ((0, "avg"), (3, "avg"), (2, "max"))
    ),
    form("RoiAlign", 16, IMAGES[..., :1, :], BOXES / 5, OWNERS),
    form("RoiAlign", 16, IMAGES, BOXES[:0], OWNERS[:0]),
    form("MaxRoiPool", 7, IMAGES, np.c_[OWNERS, BOXES].astype(np.float32), pooled_shape=[3, 2],
         spatial_scale=0.5),
    form("DeformConv", 19, X, floats(6, 2, 3, 2), 2 * floats(2, 48, 3, 5), floats(6),
         floats(2, 24, 3, 5), group=2, offset_group=4, strides=[2, 1], dilations=[1, 2],
         pads=[1, 0, 1, 1]),
    form("STFT", 17, SIGNAL[..., 0], np.int64(100), None, np.int64(1024)),
    form("HannWindow", 17, np.int32(9), periodic=0, output_datatype=TensorProto.DOUBLE),
    form("MelWeightMatrix", 17, np.int64(80), np.int64(400), np.int64(16000), np.float32(20),
         np.float32(8000)),
]  # fmt: skip


@pytest.mark.parametrize("case", LIKE_ONNX_RUNTIME, ids=name_of)
def test_a_form_matches_onnx_runtime(case):
    model, inputs = case
    inputs = {name: np.asarray(value) for name, value in inputs.items()}
    expected = reference_session(model).run(None, inputs)
    for actual, wanted in zip(run(model, inputs, "cpu"), expected, strict=True):
        assert_matches(actual, wanted, 2e-5 if wanted.dtype.kind == "f" else 0)


CHOICES = RANDOM.integers(0, 5, (23, 3))
CODES = RANDOM.integers(0, 200, (3, 19, 2), np.uint8)


def linear_attention(rule, heads=(2, 2, 0), *, by_element=False, tokens=150, outputs="y z"):
    """Over several chunks, with keys that are much alike and a decay that once forgets all."""
    queries, keys, values = heads[0], heads[1], heads[2] or heads[1]
    key = 1 + 0.1 * floats(2, tokens, keys, 4)
    key = (key / np.linalg.norm(key, axis=-1, keepdims=True)).reshape(2, tokens, -1)
    decay = -0.1 * floats(2, tokens, values * (4 if by_element else 1)) ** 2
    decay[0, tokens // 2] = -np.inf
    beta = 1 - floats(2, tokens, values) ** 2 % 0.2
    return form(
        "LinearAttention", 29, floats(2, tokens, queries * 4), key, floats(2, tokens, values * 3),
        floats(2, values, 4, 3), decay if "gated" in rule else None,
        beta if "delta" in rule else None, outputs=outputs, update_rule=rule, q_num_heads=queries,
        kv_num_heads=keys, v_num_heads=heads[2],
    )  # fmt: skip


LIKE_THE_EVALUATOR = [
    linear_attention("linear", tokens=65),
    linear_attention("delta"),
    linear_attention("gated", (6, 2, 0), by_element=True),
    linear_attention("gated_delta", (6, 2, 0)),
    linear_attention("gated_delta", (2, 2, 6), by_element=True),
    linear_attention("gated_delta", tokens=5, outputs="y z states"),
    form("Col2Im", 18, floats(1, 12, 4), ints(15), ints(4), strides=[2], dilations=[3],
         pads=[1, 0]),
    form("STFT", 17, SIGNAL, np.int64(160), floats(400)),
    form("CumProd", 26, X, np.int64(-2), exclusive=1, reverse=1),
    form("LogCumSumExp", 29, 100 * floats(3, 37), axis=1),
    form("GridSample", 20, X[0], grid(4, 9, 1), mode="cubic"),
    form("GridSample", 20, (9 * X).astype(np.int64), grid(2, 3, 3, 2), mode="nearest"),
    form("GroupedMatMul", 29, floats(23, 7), floats(5, 7, 4), CHOICES, floats(5, 4)),
    form("GroupedMatMul", 29, floats(23, 7), floats(5, 4, 7), CHOICES // 4 * 3, transB=1),
    form("CausalConvWithState", 29, X[0], floats(5, 1, 4), None, floats(4, 5, 9), outputs="y z",
         dilation=3, activation="silu"),
    form("Pack", 29, CODES, radix=200, group_size=8, axis=1),
    form("Pack", 29, CODES % 8, bits=3, axis=1, output_type=TensorProto.UINT32),
]  # fmt: skip


@pytest.mark.parametrize("case", LIKE_THE_EVALUATOR, ids=name_of)
def test_a_form_matches_the_reference_evaluator(case):
    expected = ReferenceEvaluator(case[0]).run(None, case[1])
    for actual, wanted in zip(run(*case, "cpu"), expected, strict=True):
        assert_matches(actual, wanted, 1e-5 if wanted.dtype.kind == "f" else 0)


@pytest.mark.parametrize("words", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(("radix", "size"), [(2, 1), (3, 5), (200, 8), (128, 1), (3, 39)])
def test_unpack_undoes_pack(radix, size, words):
    codes, way = CODES % np.uint8(radix), {"radix": radix, "group_size": size, "axis": 1}
    (packed,) = run(*form("Pack", 29, codes, output_type=words, **way), "cpu")
    (unpacked,) = run(*form("Unpack", 29, packed, np.int64(19), **way), "cpu")
    np.testing.assert_array_equal(unpacked, codes, strict=True)


def in_halves(model, inputs, dtype):
    """The case with its floats rounded to float16, and held in `dtype`."""

    def convert(x):
        return x.astype(np.float16).astype(dtype) if x.dtype == np.float32 else x

    graph = model.graph
    weights = {w.name: convert(numpy_helper.to_array(w)) for w in graph.initializer}
    inputs = {name: convert(x) for name, x in inputs.items()}
    outputs = " ".join(output.name for output in graph.output)
    return make_model(graph.node, inputs, weights, outputs, model.opset_import[0].version), inputs


FLOAT_FORMS = [
    case
    for case in LIKE_ONNX_RUNTIME + LIKE_THE_EVALUATOR
    if case[1]["x0"].dtype == np.float32 and name_of(case)[:3] not in ("Eye", "One", "Res")
]


@pytest.mark.parametrize("case", FLOAT_FORMS, ids=name_of)
def test_float16_rounds_once(case):
    narrow, wide = (run(*in_halves(*case, dtype), "cpu") for dtype in (np.float16, np.float32))
    for actual, exact in zip(narrow, wide, strict=True):
        assert actual.dtype == np.float16
        np.testing.assert_allclose(actual, exact, 2**-11, 1e-6 * np.abs(exact).max(initial=0))


def parts(z):
    return np.stack([z.real, z.imag], -1)


# One product; two factors; three; a prime; a prime times small factors; and a prime radix.
@pytest.mark.parametrize(
    ("length", "dtype"),
    [(n, np.float32) for n in (1, 6, 127, 1000, 2**14, 1009, 6 * 521, 37 * 41)]
    + [(257, np.float64)],
)
def test_dft_matches_numpy(length, dtype):
    x = floats(2, length, 3, 2).astype(dtype)
    z = x[..., 0] + 1j * x[..., 1].astype(np.float64)
    size, axis = np.int64(length), np.int64(1)
    for case, expected in [
        (form("DFT", 17, x), parts(np.fft.fft(z, axis=1))),
        (form("DFT", 20, x, size + 3, axis, inverse=1), parts(np.fft.ifft(z, size + 3, 1))),
        (form("DFT", 17, x[..., :1], onesided=1), parts(np.fft.rfft(z.real, axis=1))),
        (
            form("DFT", 20, x, size, axis, onesided=1, inverse=1),
            np.fft.irfft(z, size, 1)[..., None],
        ),
    ]:
        assert_matches(run(*case, "cpu")[0], expected.astype(dtype), 16 * np.finfo(dtype).eps)


@on_each_device
def test_real_and_cancelled_bins_keep_their_phase(device):
    x = np.repeat(np.float32([0.5, -3, 0]), 20).reshape(1, 60, 1)
    (y,) = run(*form("STFT", 17, x, np.int64(20), None, np.int64(20)), device)
    assert_matches(y, parts(np.fft.rfft(x.reshape(1, 3, 20))).astype(np.float32), 1e-6)
    assert y[0, :2].any(-1).all()  # Or the quotient of its parts is NaN.
    assert (y[0, :2, [0, 10], 1] > 0).all()  # Or an exported atan2 gives −π for π.
    assert not y[0, 2].any()


@on_each_device
def test_a_long_dft_takes_memory_in_proportion(device):
    x = floats(1, 10007, 1)
    model = dunnage.Model(form("DFT", 20, x)[0].SerializeToString(), device=device)
    expected = parts(np.fft.fft(x[..., 0].astype(np.float64))).astype(np.float32)
    assert_matches(model.run({"x0": x})["y"], expected, 2e-6)
    assert model.report.arena_bytes + model.report.weights_bytes < 100 * x.nbytes


def planned_bytes(op, opset, operands, **attributes):
    inputs = {f"x{i}": like for i, like in enumerate(operands)}
    model = make_model([node(op, " ".join(inputs), **attributes)], inputs, opset=opset)
    report = dunnage.Model(model.SerializeToString(), device="cpu").plan()
    return report.arena_bytes + report.weights_bytes


@pytest.mark.parametrize("samples", [0, 2])
def test_roi_align_at_a_detectors_size_takes_memory_in_proportion(samples):
    operands = [("f4", (1, 256, 200, 336)), ("f4", (1000, 4)), ("i8", (1000,))]
    size = planned_bytes(
        "RoiAlign", 16, operands, output_height=7, output_width=7, sampling_ratio=samples
    )
    assert size < 2.5 * 4 * 256 * (200 * 336 + 1000 * 7 * 7)


def test_grid_sample_at_a_detectors_size_takes_memory_in_proportion():
    size = planned_bytes("GridSample", 20, [("f4", (8, 32, 100, 150)), ("f4", (8, 20000, 4, 2))])
    assert size < 2.5 * 4 * 8 * 32 * (100 * 150 + 20000 * 4)


def test_sampling_outside_an_image_reads_none_of_it():
    points = f32([[[-9, 0], [np.inf, 0], [0, 1e30], [0, 0]]])
    (y,) = run(*form("GridSample", 20, np.full((1, 1, 2, 2), np.inf, np.float32), points), "cpu")
    assert y.ravel().tolist() == [0, 0, 0, np.inf]


def test_packed_weights_stay_packed():
    scales = RANDOM.uniform(0.5, 1, (512, 4, 1)).astype(np.float16)
    levels = RANDOM.integers(-128, 128, (512, 4, 32), np.int8)
    blocks = np.concatenate([scales.view(np.uint8), levels.view(np.uint8)], -1).ravel()
    weights = (scales.astype(np.float32) * levels).reshape(512, 128)
    nodes = [
        node("DequantizePacked", "blocks", "w", format="gguf:q8_0", shape=[512, 128]),
        node("Gather", "w tokens", "x"),
        node("Transpose", "w", "t"),
        node("MatMul", "x t"),
    ]
    inputs = {"tokens": ints(3, 500)}
    source = make_model(nodes, inputs, {"blocks": blocks}, opset=29).SerializeToString()
    model = dunnage.Model(source, device="cpu")
    assert_matches(model.run(inputs)["y"], weights[[3, 500]] @ weights.T, 1e-5)
    assert model.report.weights_bytes < 1.1 * blocks.nbytes


WRONG = [
    (form("Tan", 13, ints(1)), "input 0 is int64; expected floats"),
    (form("SwiGLU", 28, X, X[0]), "B has shape"),
    (form("NegativeLogLikelihoodLoss", 13, X, CLASSES[0]), "the target has shape"),
    (form("NegativeLogLikelihoodLoss", 13, X, CLASSES + 4), "index"),
    (form("SoftmaxCrossEntropyLoss", 13, X, CLASSES, reduction="max"), "reduction 'max'"),
    (form("LpPool", 18, X, kernel_shape=[2, 2], p=0), "p is 0"),
    (form("OneHot", 11, ints(1), np.int64(-2), f32(0, 1)), "depth is -2"),
    (form("OneHot", 11, ints(1), np.int64(2), f32(0)), "values has shape"),
    (form("EyeLike", 9, X), "expected rank 2"),
    (form("ReverseSequence", 10, X, ints(1, 1), batch_axis=0), "expected a 0 and a 1"),
    (form("CenterCropPad", 18, X, ints(1)), "shape has 1 values; expected 4"),
    (form("MaxUnpool", 11, f32([[1]]), ints([[2]]), kernel_shape=[2]), "index"),
    (form("Col2Im", 18, floats(1, 4, 5), ints(3, 3), ints(2, 2)), "expected 4 blocks of 4"),
    (form("Col2Im", 18, floats(1, 4, 5), ints(3, 3), ints(4, 1)), "larger than the padded image"),
    (form("Det", 11, X), "expected square matrices"),
    (form("GridSample", 20, X, grid(2, 3, 3, 3)), "cannot sample"),
    (form("GridSample", 20, X, grid(2, 3, 3, 2), mode="area"), "mode 'area' is not supported"),
    (form("AffineGrid", 20, floats(2, 2, 3), ints(1, 1, 4, 7)), "theta has shape"),
    (form("RoiAlign", 16, IMAGES, BOXES, OWNERS + 1), "index"),
    (form("RoiAlign", 16, IMAGES, BOXES, OWNERS, mode="max"), "without a sampling_ratio"),
    (form("RoiAlign", 16, IMAGES, BOXES, OWNERS, output_width=0), "output_width is 0"),
    (form("DeformConv", 19, X, floats(1, 4, 2, 2), floats(2, 8, 4, 4)), "offset has shape"),
    (form("DFT", 20, X), "a last one of 1 or 2"),
    (form("DFT", 17, SIGNAL, axis=-1), "the last axis holds the parts"),
    (form("DFT", 17, SIGNAL, np.int64(2**30)), r"more than 2\^22 samples"),
    (form("DFT", 17, floats(1, 4, 2), onesided=1), "takes real numbers"),
    (form("STFT", 17, SIGNAL, np.int64(0)), "frame_step is 0"),
    (form("STFT", 17, SIGNAL, np.int64(1), floats(2000)), "longer than the signal"),
    (
        form("MelWeightMatrix", 17, *map(np.int64, (8, 16, 100)), *f32(0, 900)),
        "half of sample_rate",
    ),
    (form("GroupedMatMul", 29, floats(23, 7), floats(4, 7, 4), CHOICES), "index"),
    (form("CausalConvWithState", 29, X[0], floats(5, 1, 4), dilation=0), "a dilation of 0"),
    (form("LinearAttention", 29, *X[0, :3, None], q_num_heads=2, kv_num_heads=2), "takes a decay"),
    (form("LinearAttention", 29, *X[0, :3, None], q_num_heads=3, kv_num_heads=2), "do not suit"),
    (form("BitCast", 26, X, to=TensorProto.INT64), "differ in width"),
    (form("Pack", 29, CODES, bits=9), "1 to 8 bits"),
    (form("Pack", 29, CODES, radix=2, group_size=2**60), "more than 63 bits"),
    (form("Unpack", 29, CODES, np.int64(9), bits=2), "9 codes take 3"),
    (form("DequantizePacked", 29, CODES, format="gguf:iq1_s", shape=[256]), "'gguf:iq1_s' is not"),
]


@pytest.mark.parametrize(("case", "message"), WRONG, ids=[name_of(c) for c, _ in WRONG])
def test_a_wrong_form_is_refused_with_its_cause(case, message):
    with pytest.raises(ValueError, match=message):
        run(*case, "cpu")
