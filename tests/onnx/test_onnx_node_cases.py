"""The node cases of the onnx package's own backend tests, for every op that Dunnage has."""

import re
from collections import Counter

import dunnage
import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx_cases import MANUAL, MOVEMENT, OPS, every_node_case, node_cases
from onnx_support import DEVICES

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
# Where the exact result is 0, these store the 2e-7 that NumPy's float32 transform leaves.
EXPECTS_ROUNDING_NOISE = "test_dft_inverse"
# These store one draw of NumPy's generator, which ONNX asks of nobody else.
EXPECTS_ITS_OWN_DRAW = r"test_bernoulli|test_training_dropout(?!_zero_ratio)"
MESSAGES = {
    "Strings": "strings are not supported",
    "Sequences or optionals as inputs or outputs": "(sequences|optionals) are not supported as",
    "Other element types": "the element type .* is not supported",
}
LACKING_OPS = {
    "Strings": "String|Regex|TfIdf",
    "Image decoding": "ImageDecoder",
}


def reason_to_refuse(case):
    """Judged from the model alone, so that a refusal of anything else fails its test."""
    graph = case.model.graph
    types = [value.type for value in (*graph.input, *graph.output)]
    elements = {kind.tensor_type.elem_type for kind in types}
    reasons = {
        "Strings": TensorProto.STRING in elements,
        "Sequences or optionals as inputs or outputs": any(
            kind.HasField("sequence_type") or kind.HasField("optional_type") for kind in types
        ),
        "Other element types": elements & LACKING_TYPES,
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
    atol = 1e-6 if case.name.startswith(EXPECTS_ROUNDING_NOISE) else case.atol
    for actual, expected in run(case, device):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if re.match(EXPECTS_ITS_OWN_DRAW, case.name):
            continue
        # The suite's own runner allows bfloat16 two units in the last place.
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        if expected.dtype.kind in "iub":
            np.testing.assert_array_equal(actual, expected)
        else:
            np.testing.assert_allclose(
                actual.astype(np.float64),
                expected.astype(np.float64),
                rtol=0 if exact else rtol,
                atol=0 if exact else atol,
            )


@pytest.mark.parametrize(
    "device", [pytest.param(d, marks=[] if d == "cpu" else pytest.mark.slow) for d in DEVICES]
)
def test_every_case_passes_or_is_refused_for_its_reason(device, subtests):
    for case in node_cases():
        with subtests.test(case.name):
            if reason := reason_to_refuse(case):
                with pytest.raises(dunnage.UnsupportedError, match=MESSAGES[reason]):
                    list(run(case, device))
            else:
                check(case, device)


def result_of(case):
    lacking = {node.op_type for node in case.model.graph.node} - OPS
    if any(node.domain for node in case.model.graph.node):
        return "Other domains"
    for family, pattern in LACKING_OPS.items():
        if any(re.match(pattern, op) for op in lacking):
            return family
    if lacking:
        return "Other ops"
    drawn = re.match(EXPECTS_ITS_OWN_DRAW, case.name)
    return reason_to_refuse(case) or ("Random results" if drawn else "Pass")


def test_the_manual_counts_the_cases():
    counts = Counter(map(result_of, every_node_case()))
    documented = dict(re.findall(r"^\| ([\w ]+) \| (\d+) \|", MANUAL, re.MULTILINE))
    assert {reason: int(documented.get(reason, 0)) for reason in counts} == counts
