"""The ops of int8 models against ONNX Runtime, and the memory that their weights take."""

import dunnage
import numpy as np
import pytest
from onnx import helper
from onnx_support import (
    assert_matches,
    floats,
    make_model,
    node,
    on_each_device,
    reference_session,
    save,
)
from onnxruntime import quantization

f32, i8, u8 = np.float32, np.int8, np.uint8
MICROSOFT = "com.microsoft"


def levels(dtype, *shape):
    """Signed ones keep to 7 bits: without VNNI, ONNX Runtime's sums of two products saturate."""
    low, high = (-64, 64) if dtype == i8 else (0, 256)
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def scales(*shape):
    return np.asarray(0.01 + 0.01 * np.abs(floats(*shape)), f32)


def triple(dtype, *shape):
    return [levels(dtype, *shape), f32(0.02 + 0.001 * sum(shape)), dtype(sum(shape) + 20)]


def by_column(dtype, count, *shape):
    return [levels(dtype, *shape), scales(count), levels(dtype, count)]


def form(op, *inputs, domain=MICROSOFT, **attributes):
    """Only the first input is not a constant."""
    names = [f"x{i}" if x is not None else "-" for i, x in enumerate(inputs)]
    given = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if x is not None}
    first = {"x0": given.pop("x0")}
    model = make_model([node(op, " ".join(names), domain=domain, **attributes)], first, given)
    model.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
    return pytest.param(model, first, id=op)


A, B, IMAGE = triple(u8, 2, 5, 24), by_column(i8, 40, 24, 40), triple(u8, 2, 8, 7, 6)
TO_U8, TO_I8 = [f32(0.11), u8(120)], [f32(0.07), i8(-3)]
BIAS = np.arange(-2000, 2000, 100, dtype=np.int32)
FILTERS = [levels(i8, 40, 4, 3, 3), scales(40), i8(0)]
FORMS = [
    form("MatMulInteger", A[0], B[0], A[2], B[2], domain=""),
    form("MatMulInteger", A[0], levels(u8, 2, 24, 3), None, levels(u8, 2, 1, 3), domain=""),
    form("QLinearMatMul", *A, *B, *TO_U8, domain=""),
    form("QLinearMatMul", *triple(i8, 24), *triple(i8, 24, 3), f32(1.5), i8(-70), domain=""),
    form("QLinearConv", *IMAGE, *FILTERS, *TO_U8, BIAS, domain="", group=2, pads=[1, 0, 2, 1]),
    form("QLinearConv", *triple(i8, 1, 6, 9), *triple(i8, 6, 1, 3), *TO_I8, domain="", group=6),
    form("QGemm", *triple(u8, 5, 24), *by_column(i8, 40, 40, 24), BIAS, *TO_U8, transB=1),
    form("QGemm", *triple(u8, 24, 5), *B, transA=1, alpha=0.5),
    form("MatMulIntegerToFloat", A[0], B[0], A[1], B[1], A[2], B[2], floats(40)),
    form("MatMulIntegerToFloat", A[0], B[0], A[1], f32(0.3)),
    form("DynamicQuantizeMatMul", floats(2, 5, 24), *B, floats(40)),
    form("QLinearAdd", *A, *triple(u8, 5, 1), *TO_U8),
    form("QLinearMul", *triple(i8, 3, 9), *triple(i8, 9), f32(0.02), i8(5)),
    form("QLinearSigmoid", *A, f32(1 / 256), u8(0)),
    form("QLinearLeakyRelu", *triple(i8, 30), *TO_I8, alpha=0.2),
    form("QLinearSoftmax", *A, f32(1 / 256), u8(0), axis=1, opset=13),
    form("QLinearSoftmax", *A, f32(1 / 256), u8(0), axis=1, opset=11),
    form("QLinearGlobalAveragePool", *IMAGE, *TO_U8, channels_last=0),
    form("QLinearGlobalAveragePool", *IMAGE, *TO_U8, channels_last=1),
    form("QLinearAveragePool", *IMAGE, *TO_U8, kernel_shape=[3, 2], pads=[1, 0, 1, 1]),
    form("QLinearAveragePool", *IMAGE, *TO_U8, kernel_shape=[2, 2], channels_last=1),
    form("QLinearConcat", *TO_U8, *A, *triple(u8, 2, 3, 24), axis=-2),
    form("QLinearWhere", floats(5, 24) > 0, *A, *triple(u8, 24), *TO_U8),
]


@on_each_device
@pytest.mark.parametrize(("model", "inputs"), FORMS)
def test_an_op_matches_onnx_runtime(model, inputs, device):
    actual = dunnage.Model(model.SerializeToString(), device=device).run(inputs)["y"]
    (expected,) = reference_session(model).run(None, inputs)
    if expected.itemsize > 1:
        assert_matches(actual, expected, 1e-6 if expected.dtype == f32 else 0)
        return
    # A value within a rounding error of halfway may go to either level.
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert np.abs(actual.astype(int) - expected).max() <= 1
    assert (actual != expected).mean() < 0.02
    assert len(np.unique(expected)) > 2


@on_each_device
def test_zero_points_of_rows_in_each_batch(device):
    a, b, zeros = A[0], B[0], levels(u8, 2, 5, 1)
    model, inputs = form("MatMulInteger", a, b, zeros, domain="").values
    actual = dunnage.Model(model.SerializeToString(), device=device).run(inputs)["y"]
    np.testing.assert_array_equal(actual, (a.astype(np.int32) - zeros) @ b, strict=True)


def check_quantized(path, inputs, device, tolerance):
    model = dunnage.Model(path, device=device)
    assert_matches(model.run(inputs)["y"], reference_session(path).run(None, inputs)[0], tolerance)
    assert model.report.weights_bytes <= 1.1 * path.stat().st_size


@on_each_device
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantized_model_stays_its_size(per_channel, device, tmp_path):
    nodes = [
        node("Gather", "table ids", "words"),
        node("MatMul", "words up", "wide"),
        node("Add", "wide bias", "shifted"),
        node("Relu", "shifted", "hidden"),
        node("MatMul", "hidden down"),
    ]
    weights = {"table": floats(500, 64), "up": floats(64, 256), "down": floats(256, 64)}
    inputs = {"ids": np.array([[3, 499, 17, 250, 0]])}
    source = save(make_model(nodes, inputs, {**weights, "bias": floats(256)}), tmp_path)
    path = tmp_path / "int8.onnx"
    quantization.quantize_dynamic(source, path, per_channel=per_channel, reduce_range=True)
    check_quantized(path, inputs, device, 1e-2)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, *samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


@on_each_device
def test_a_statically_quantized_model_stays_its_size(device, tmp_path):
    nodes = [
        node("Conv", "x stem bias", "a", pads=[1] * 4, strides=[2, 2]),
        node("Relu", "a", "b"),
        node("Conv", "b depthwise", "c", pads=[1] * 4, group=64),
        node("Conv", "c mixing bias", "d", pads=[1] * 4),
        node("Add", "b d", "e"),
        node("MaxPool", "e", "f", kernel_shape=[2, 2]),
        node("GlobalAveragePool", "f", "g"),
        node("Flatten", "g", "h"),
        node("Gemm", "h classes bias", transB=1),
    ]
    shapes = {"stem": (64, 3, 3, 3), "depthwise": (64, 1, 3, 3), "mixing": (64, 64, 3, 3)}
    shapes |= {"classes": (64, 64), "bias": (64,)}
    weights = {name: 0.2 * floats(*shape) for name, shape in shapes.items()}
    inputs = {"x": floats(2, 3, 12, 12)}
    model = make_model(nodes, inputs, weights)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", 1, (2, 64)))
    path = tmp_path / "int8.onnx"
    quantization.quantize_static(
        *(save(model, tmp_path), path, Samples(inputs), quantization.QuantFormat.QOperator),
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,
    )
    assert b"QLinearConv" in path.read_bytes()
    check_quantized(path, inputs, device, 2e-2)


@on_each_device
@pytest.mark.parametrize(
    ("op", "shapes", "result"),
    [
        ("MatMulInteger", [(2, 0), (0, 3)], (2, 3)),
        ("MatMulInteger", [(0, 2, 4), (4, 3)], (0, 2, 3)),
        ("ConvInteger", [(0, 4, 5), (3, 4, 2)], (0, 3, 4)),
    ],
)
def test_empty_operands_may_have_zero_points(op, shapes, result, device):
    operands = [levels(u8, *shape) for shape in shapes]
    model, inputs = form(op, *operands, u8(7), u8([1, 2, 3]), domain="").values
    actual = dunnage.Model(model.SerializeToString(), device=device).run(inputs)["y"]
    np.testing.assert_array_equal(actual, np.zeros(result, np.int32), strict=True)
