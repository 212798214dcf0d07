"""A form of an op that the library lacks is refused when the model is opened, as an op is."""

import dunnage
import numpy as np
import pytest
from onnx import TensorProto
from onnx_support import cli_json, declare, floats, make_model, node, one_node, save

X = floats(1, 2, 4)


def lacking(op, given=1, **options):
    """The last of `given` inputs is there. Their shapes do not matter, since nothing is built."""
    return one_node(op, [X, *[None] * (given - 2), X][:given], **options)[0]


@pytest.mark.parametrize(
    ("words", "model"),
    [
        ("a quantized past", lacking("GroupQueryAttention", 13)),
        ("a quantized past", lacking("GroupQueryAttention", 14)),
        ("sliding_window_cache", lacking("GroupQueryAttention", sliding_window_cache=1)),
        ("cache_indirection", lacking("MultiHeadAttention", 10)),
        ("do_rotary", lacking("Attention", do_rotary=1)),
        ("past_present_share_buffer", lacking("QAttention", past_present_share_buffer=1)),
        ("weight_prepacked", lacking("MatMulNBits", weight_prepacked=1)),
        ("'ScaledTanh'", lacking("FusedGemm", activation="ScaledTanh")),
        ("'ScaledTanh'", lacking("FusedConv", activation="ScaledTanh")),
        ("above 16", lacking("RoiAlign", domain="", sampling_ratio=17)),
        ("the mode 'max'", lacking("RoiAlign", domain="", mode="max")),
        ("for a gradient", lacking("BatchNormalization", domain="", outputs="y a b c d")),
        ("'gguf:q9'", lacking("DequantizePacked", domain="", format="gguf:q9")),
        ("float4_e2m1", lacking("Cast", domain="", to=TensorProto.FLOAT4E2M1)),
        ("int2", lacking("QuantizeLinear", domain="", output_dtype=TensorProto.INT2)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_opening_names_the_op_and_the_form(words, model):
    with pytest.raises(
        ValueError, match=f"unsupported op: .*{model.graph.node[0].op_type}.*{words}"
    ):
        dunnage.Model(model.SerializeToString(), "cpu")


def test_one_message_lists_every_form_and_op():
    nodes = [node("RoiAlign", "x", name, mode="max") for name in "ab"]
    nodes += [node("RoiAlign", "x", "c", sampling_ratio=99), node("Fancy", "a b c")]
    with pytest.raises(ValueError, match="unsupported ops") as caught:
        dunnage.Model(make_model(nodes, {"x": X}).SerializeToString(), "cpu")
    assert str(caught.value).endswith(
        "RoiAlign (node 'a' and 1 more) [the mode 'max' without a sampling_ratio is not supported]"
        ", RoiAlign (node 'c') [a sampling_ratio above 16 is not supported], Fancy (node 'y')"
    )


def test_a_form_that_no_output_needs_does_no_harm():
    model = make_model([node("RoiAlign", "x", "unused", mode="max"), node("Neg", "x")], {"x": X})
    results = dunnage.Model(model.SerializeToString(), "cpu").run({"x": X})
    np.testing.assert_array_equal(results["y"], -X)


def test_such_a_model_can_still_be_planned(tmp_path):
    model = lacking("GroupQueryAttention", sliding_window_cache=1)
    model.graph.output[0].CopyFrom(declare("y", floats(1000)))
    assert cli_json("plan", save(model, tmp_path), "--device", "cpu")["arena_bytes"] >= 4000
