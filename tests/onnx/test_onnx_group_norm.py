"""Group norms that are large enough to be summed in stages."""

import dunnage
import pytest
from onnx_support import (
    assert_matches,
    floats,
    ints,
    make_model,
    node,
    on_each_device,
    reference_session,
    save,
)

EXPORTED = [
    node("Reshape", "x flat", "groups"),
    node("InstanceNormalization", "groups scale bias", "normalized"),
    node("Shape", "x", "shape"),
    node("Reshape", "normalized shape"),
]


@on_each_device
@pytest.mark.parametrize(
    ("shape", "nodes"),
    [
        ((1, 6, 211, 419), EXPORTED),
        ((1, 3, 422, 419), EXPORTED),  # Its groups are not whole channels.
        ((1, 2, 5, 211, 251), [node("InstanceNormalization", "x scale bias")]),
    ],
)
def test_a_large_norm_matches_onnx_runtime(device, shape, nodes, tmp_path):
    x = floats(*shape) + floats(*shape[:2], *[1] * (len(shape) - 2))
    weights = {"flat": ints(0, 2, -1), "scale": floats(2), "bias": floats(2, seed=1)}
    model = make_model(nodes, {"x": x}, weights)
    (expected,) = reference_session(model).run(None, {"x": x})
    outputs = dunnage.Model(save(model, tmp_path), device=device).run({"x": x})
    assert_matches(outputs["y"], expected)
