"""What a file may hold besides plain nodes and tensors: local functions, and sparse tensors."""

import dunnage
import numpy as np
import pytest
from onnx import helper, numpy_helper, parser
from onnx_forms import f32, run
from onnx_support import floats, ints, make_model, node, reference_session

X = floats(2, 3)


def parse(graph, *functions, opsets='"": 18, "local": 1'):
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    bodies = " ".join(f"{header} {function}" for function in functions)
    return parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {graph} {bodies}")


def calling(body):
    return f"g (float[2, 3] x) => (float[2, 3] y) {{ {body} }}"


LEAKY = "Leaky <slope> (x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }"
SCALED = """Scaled <inner, by: float = 3.0> (x, least) => (y, t) {
    factor = Constant <value_float: float = @by> ()
    t = local.Leaky <slope: float = @inner> (x)
    u = Mul (t, factor)
    y = Clip (u, least)
}"""


def test_functions_match_onnx_runtime():
    body = """
        t = Constant <value_float = -0.5> ()
        u, v = local.Scaled <inner = 0.5> (x, t)
        w, unused = local.Scaled <by = -2.0> (v)
        y = Add (u, w)
    """
    model = parse(calling(body), SCALED, LEAKY)
    (expected,) = reference_session(model).run(None, {"x": X})
    np.testing.assert_allclose(run(model, {"x": X}, "cpu")[0], expected, 1e-6)


def test_an_output_may_be_an_input_or_another_output():
    both = "Both (x) => (x, n, n) { n = Neg (x) }"
    model = parse(calling("a, b, c = local.Both (x) y = Sum (a, b, c, c)"), both)
    np.testing.assert_array_equal(run(model, {"x": X}, "cpu")[0], -2 * X)


def test_overloads_differ_and_a_graph_of_calls_needs_no_opset():
    bodies = [f"F (x) => (y) {{ y = {op} (x) }}" for op in ("Relu", "Neg")]
    model = parse(calling("t = local.F (x) y = local.F (t)"), *bodies, opsets='"local": 1')
    model.functions[1].overload = model.graph.node[1].overload = "negative"
    np.testing.assert_array_equal(run(model, {"x": X}, "cpu")[0], -np.maximum(X, 0))


def doubling(depth):
    calls = [
        f"F{i} (x) => (y) {{ t = local.F{i + 1} (x) y = local.F{i + 1} (t) }}" for i in range(depth)
    ]
    return [*calls, f"F{depth} (x) => (y) {{ y = Neg (x) }}"]


@pytest.mark.parametrize(
    ("call", "functions", "message"),
    [
        ("y = local.F0 (x)", ["F0 (x) => (y) { y = local.F0 (x) }"], "calls itself"),
        ("y = local.F0 (x)", doubling(30), "passes the limit"),
        ("y = local.Leaky (x, x)", [LEAKY], "more inputs than its function"),
        ("y, z = local.Leaky (x)", [LEAKY], "more outputs than its function"),
        ("y = local.Leaky (x)", [LEAKY, LEAKY], "'Leaky' is defined twice"),
        ("y = local.F (x)", ["F (a) => (y) { y = Add (a, x) }"], "nothing defines it"),
        ("y = local.F (x)", ["F (x) => (z) { z = local.Odd (x) }"], r"local.Odd \(node 'y/z'\)"),
    ],
)
def test_a_bad_function_is_refused(call, functions, message):
    with pytest.raises(ValueError, match=message):
        dunnage.Model(parse(calling(call), *functions).SerializeToString(), device="cpu")


def with_sparse(indices, shape, *, initializer=True):
    values = numpy_helper.from_array(f32(5, 7), "w")
    tensor = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), shape)
    nodes = [] if initializer else [node("Constant", "", "w", sparse_value=tensor)]
    model = make_model([*nodes, node("Add", "x w")], {"x": X})
    model.graph.sparse_initializer.extend([tensor] if initializer else [])
    return model


@pytest.mark.parametrize("initializer", [True, False])
@pytest.mark.parametrize("indices", [ints(1, 5), ints([0, 1], [1, 2])])
def test_a_sparse_tensor_is_its_dense_one(indices, initializer):
    (y,) = run(with_sparse(indices, [2, 3], initializer=initializer), {"x": X}, "cpu")
    np.testing.assert_array_equal(y, X + f32([0, 5, 0], [0, 0, 7]))


@pytest.mark.parametrize(
    ("indices", "shape", "message"),
    [
        (ints(1, 6), [2, 3], "index 6 is outside 6"),
        (ints([0, 3], [1, 2]), [2, 3], "index 3 is outside 3"),
        (ints(-1, 2), [2, 3], "index -1"),
        (ints(1), [2, 3], "2 values have int64 indices of shape"),
        (ints(1, 2), [2**20, 2**20], "the limit is 1024 times"),
    ],
)
def test_a_bad_sparse_tensor_is_refused(indices, shape, message):
    with pytest.raises(ValueError, match=message):
        dunnage.Model(with_sparse(indices, shape).SerializeToString(), device="cpu")
