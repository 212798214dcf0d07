"""Whole graphs as exporters write them: shape arithmetic, symbolic dimensions, float16 and QDQ."""

import dunnage
import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_support import (
    assert_matches,
    declare,
    floats,
    ints,
    make_model,
    node,
    on_each_device,
    reference_session,
)
from onnxruntime import quantization


def load(model, device="cpu"):
    return dunnage.Model(model.SerializeToString(), device=device)


@on_each_device
def test_shapes_are_folded_for_each_input_shape(device):
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape one", "length"),
        node("Range", "zero length one", "positions"),
        node("Cast", "positions", "offsets", to=TensorProto.FLOAT),
        node("Div", "length two", "half"),
        node("Unsqueeze", "half first", "halves"),
        node("Concat", "rest halves", "target", axis=0),
        node("Add", "x offsets", "moved"),
        node("Reshape", "moved target"),
    ]
    numbers = {"zero": np.int64(0), "one": np.int64(1), "two": np.int64(2)}
    weights = {**numbers, "first": ints(0), "rest": ints(-1)}
    inputs = {"x": (np.float32, ["batch", "length"])}
    model = load(make_model(nodes, inputs, weights, "y target"), device)
    for batch, length in [(1, 4), (3, 6), (1, 4), (2, 2)]:
        x = floats(batch, length)
        results = model.run({"x": x})
        expected = (x + np.arange(length, dtype=np.float32)).reshape(-1, length // 2)
        np.testing.assert_array_equal(results["y"], expected, strict=True)
        assert results["target"].tolist() == [-1, length // 2]


@on_each_device
def test_a_shape_may_follow_from_an_input_s_elements(device):
    nodes = [node("ReduceSum", "mask", "length"), node("Slice", "x start length")]
    inputs = {"x": floats(5), "mask": ints(1, 1, 0, 0, 0)}
    model = load(make_model(nodes, inputs, {"start": ints(0)}), device)
    for length in [2, 4, 0, 2]:
        x, mask = floats(5, seed=length), (np.arange(5) < length).astype(np.int64)
        np.testing.assert_array_equal(model.run({"x": x, "mask": mask})["y"], x[:length])


def test_an_initializer_that_is_listed_as_an_input_can_be_overridden():
    x = floats(3, 2)
    inputs = {"index": np.int64(0), "x": x}
    model = load(make_model([node("Gather", "x index")], inputs, {"index": np.int64(2)}))
    for given, row in [({}, 2), ({"index": np.array(1)}, 1), ({"index": np.array(0)}, 0), ({}, 2)]:
        np.testing.assert_array_equal(model.run({"x": x, **given})["y"], x[row])


def test_nodes_in_any_order_and_unused_domains_and_inputs_are_accepted():
    nodes = [node("Neg", "b"), node("Exp", "x", "unused"), node("Relu", "x", "b")]
    nodes[0].domain = "ai.onnx"
    inputs = {"x": floats(4), "ignored": floats(2)}
    model = make_model(nodes, inputs, {"text": np.array(["unused"])}, "y x b")
    model.opset_import.extend(
        [helper.make_opsetid("ai.onnx.ml", 3), helper.make_opsetid("x.y", 99)]
    )
    results = load(model).run(inputs)
    np.testing.assert_array_equal(results["y"], -np.maximum(inputs["x"], 0))
    np.testing.assert_array_equal(results["x"], inputs["x"])


@pytest.mark.parametrize(
    "dtype",
    [
        number
        for name, number in TensorProto.DataType.items()
        if (
            name.startswith(("INT", "UINT", "BOOL", "BFLOAT", "DOUBLE")) and not name.endswith("T2")
        )
        or name in ("FLOAT", "FLOAT16", "FLOAT8E4M3FN", "FLOAT8E5M2")
    ],
)
def test_tensors_in_typed_fields(dtype):
    name = TensorProto.DataType.Name(dtype)
    values = [1, 0, 1] if name == "BOOL" else [1, 7, 3] if name[0] == "U" else [1, -7, 3]
    model = make_model([node("Identity", "w")], {})
    model.graph.initializer.append(helper.make_tensor("w", dtype, [3], values))
    result = load(model).run({})["y"]
    assert result.dtype == helper.tensor_dtype_to_np_dtype(dtype)
    assert result.astype(np.float64).tolist() == values


def classifier(dtype):
    nodes = [
        node("Conv", "x w1 b1", "c1", pads=[1] * 4),
        node("Relu", "c1", "r1"),
        node("Conv", "r1 w2", "c2", pads=[1] * 4, group=16),
        node("Add", "c2 r1", "sum"),
        node("MaxPool", "sum", "pooled", kernel_shape=[2, 2], strides=[2, 2]),
        node("Flatten", "pooled", "features"),
        node("Gemm", "features w3 b3", transB=1),
    ]
    shapes = {"w1": (16, 3, 3, 3), "b1": (16,), "w2": (16, 1, 3, 3), "w3": (10, 256), "b3": (10,)}
    weights = {name: (floats(*shape) / 4).astype(dtype) for name, shape in shapes.items()}
    model = make_model(nodes, {"x": (dtype, [2, 3, 8, 8])}, weights)
    model.graph.output[0].CopyFrom(declare("y", (dtype, [2, 10])))
    return model


@on_each_device
def test_a_float16_model_is_right_to_its_precision(device):
    x = floats(2, 3, 8, 8)
    expected = reference_session(classifier(np.float32)).run(None, {"x": x})[0]
    actual = load(classifier(np.float16), device).run({"x": x.astype(np.float16)})["y"]
    assert actual.dtype == np.float16
    assert_matches(actual.astype(np.float32), expected, 4 * 2**-10)


@on_each_device
@pytest.mark.parametrize(
    "options",
    [{}, {"per_channel": True}, {"extra_options": {"UseQDQContribOps": True}}],
    ids=["per tensor", "per channel", "com.microsoft"],
)
def test_a_qdq_model_is_right_to_one_step(device, options, tmp_path):
    class Calibration(quantization.CalibrationDataReader):
        batches = iter([{"x": floats(2, 3, 8, 8, seed=seed)} for seed in range(4)])

        def get_next(self):
            return next(self.batches, None)

    path = tmp_path / "qdq.onnx"
    quantization.quantize_static(classifier(np.float32), path, Calibration(), **options)
    inputs = {"x": floats(2, 3, 8, 8)}
    expected = reference_session(path).run(None, inputs)[0]
    actual = dunnage.Model(str(path), device=device).run(inputs)["y"]
    assert np.abs(actual - expected).max() <= 1.01 * np.ptp(expected) / 128
    assert np.mean(actual == expected) >= 0.9
