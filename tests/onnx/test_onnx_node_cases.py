"""The node cases of the onnx package's own backend tests, for every op that Dunnage has."""

import re
from collections import Counter

import dunnage
import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx_cases import MANUAL, MOVEMENT, node_cases
from onnx_support import on_each_device

LACKING_TYPES = {
    number
    for name, number in TensorProto.DataType.items()
    if re.search("COMPLEX|FNUZ|FLOAT4|FLOAT6|E8M0|INT2", name)
}
# These expect log(1 + tiny) to be tiny, but their graphs store the sum, which rounds to 1.
EXPECTS_MORE_THAN_ITS_GRAPH = r"test_logsoftmax_small_log_probability_.*_expanded"
# Its Softmax was evaluated with a rounding after each step. With the correctly rounded one, two
# results are two units away from that, and the tolerance is one.
EXPECTS_A_ROUGHER_SOFTMAX = "test_attention_4d_causal_fp16_expanded"
MESSAGES = {
    "Strings": "strings are not supported",
    "Sequences": "sequences are not supported",
    "Optionals": "optionals are not supported",
    "Training mode": "training mode is not supported",
    "Other element types": "the element type .* is not supported",
    "Cubic Resize": "the mode 'cubic' is not supported",
}


def reason_to_refuse(case):
    """Judged from the model alone, so that a refusal of anything else fails its test."""
    graph = case.model.graph
    types = [value.type for value in (*graph.input, *graph.output)]
    elements = {kind.tensor_type.elem_type for kind in types}
    attributes = {
        (node.op_type, attribute.name): onnx.helper.get_attribute_value(attribute)
        for node in graph.node
        for attribute in node.attribute
    }
    reasons = {
        "Strings": TensorProto.STRING in elements,
        "Sequences": any(kind.HasField("sequence_type") for kind in types),
        "Optionals": any(kind.HasField("optional_type") for kind in types),
        "Training mode": attributes.get(("BatchNormalization", "training_mode"))
        or case.name.startswith("test_training_dropout"),
        "Other element types": elements & LACKING_TYPES,
        "Cubic Resize": attributes.get(("Resize", "mode")) == b"cubic",
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


class Softmax(OpRun):
    """Correctly rounded, for the reference evaluator."""

    def _run(self, x, axis=-1):
        wide = x.astype(np.float64)
        powers = np.exp(wide - wide.max(axis, keepdims=True))
        return ((powers / powers.sum(axis, keepdims=True)).astype(x.dtype),)


def run(case, device):
    model = dunnage.Model(case.model.SerializeToString(), device=device)
    graph = case.model.graph
    for inputs, outputs in case.data_sets:
        feeds = {i.name: as_array(x) for i, x in zip(graph.input, inputs, strict=True)}
        results = model.run(feeds)
        if re.match(EXPECTS_MORE_THAN_ITS_GRAPH, case.name):
            outputs = ReferenceEvaluator(case.model).run(None, feeds)
        elif case.name == EXPECTS_A_ROUGHER_SOFTMAX:
            outputs = ReferenceEvaluator(case.model, new_ops=[Softmax]).run(None, feeds)
        for port, expected in zip(graph.output, outputs, strict=True):
            yield results[port.name], as_array(expected)


def check(case, device):
    exact = all(
        node.op_type in MOVEMENT and all(a.name != "reduction" for a in node.attribute)
        for node in case.model.graph.node
    )
    for actual, expected in run(case, device):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        # The suite's own runner allows bfloat16 two units in the last place.
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        if expected.dtype.kind in "iub":
            np.testing.assert_array_equal(actual, expected)
        else:
            np.testing.assert_allclose(
                actual.astype(np.float64),
                expected.astype(np.float64),
                rtol=0 if exact else rtol,
                atol=0 if exact else case.atol,
            )


@on_each_device
def test_every_case_passes_or_is_refused_for_its_reason(device, subtests):
    for case in node_cases():
        with subtests.test(case.name):
            if reason := reason_to_refuse(case):
                with pytest.raises(dunnage.UnsupportedError, match=MESSAGES[reason]):
                    list(run(case, device))
            else:
                check(case, device)


def test_the_manual_counts_the_cases():
    counts = Counter(reason_to_refuse(case) or "Pass" for case in node_cases())
    documented = dict(re.findall(r"^\| ([\w ]+) \| (\d+) \|", MANUAL, re.MULTILINE))
    assert {reason: int(documented.get(reason, 0)) for reason in counts} == counts
