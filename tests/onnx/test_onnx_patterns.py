"""Norms, activations, rotary embeddings and padded convolutions that are written op by op become
one kernel, and near misses stay right. ONNX's reference evaluator computes each as written."""

import dunnage
import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_support import assert_matches, count_kernels, floats, ints, make_model, on_each_device

END = 2**63 - 1


class Graph:
    """`g.Add(x, 1)` adds a node. A Python number is a constant of the graph's type."""

    def __init__(self, dtype=np.float32):
        self.dtype, self.nodes, self.feed, self.weights = dtype, [], {}, {}

    def input(self, array):
        name = f"x{len(self.feed)}"
        self.feed[name] = array.astype(self.dtype) if array.dtype.kind == "f" else array
        return name

    def name_of(self, value):
        if isinstance(value, str):
            return value
        name = f"w{len(self.weights)}"
        self.weights[name] = value if hasattr(value, "dtype") else np.asarray(value, self.dtype)
        return name

    def __getattr__(self, op):
        def add(*inputs, outputs=1, **attributes):
            names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
            self.nodes.append(helper.make_node(op, map(self.name_of, inputs), names, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def mean(self, x, *axes, **attributes):
        return self.ReduceMean(x, ints(*axes or [-1]), **attributes)

    def cut(self, x, start, end, step=1, axis=-1):
        return self.Slice(x, ints(start), ints(end), ints(axis), ints(step))

    def stack(self, a, b):
        return self.Concat(self.Unsqueeze(a, ints(-1)), self.Unsqueeze(b, ints(-1)), axis=-1)

    def check(self, device, *outputs, tolerance=1e-5):
        model = make_model(self.nodes, self.feed, self.weights, " ".join(outputs))
        actual = dunnage.Model(model.SerializeToString(), device=device).run(self.feed)
        expected = ReferenceEvaluator(model).run(None, self.feed)
        for name, wanted in zip(outputs, expected, strict=True):
            assert_matches(actual[name], wanted, tolerance)
        return model


# ---- Norms ----

SCALINGS = {
    "divide": lambda g, x, v: g.Div(x, g.Sqrt(v)),
    "reciprocal": lambda g, x, v: g.Mul(x, g.Reciprocal(g.Sqrt(v))),
    "one over": lambda g, x, v: g.Mul(g.Div(1, g.Sqrt(v)), x),
    "power": lambda g, x, v: g.Mul(x, g.Pow(v, -0.5)),
    "root as a power": lambda g, x, v: g.Div(x, g.Pow(v, 0.5)),
}


def rms(g, x, *axes, scaling="reciprocal", two=2, epsilon=0.25):
    square = g.Pow(x, two) if two else g.Mul(x, x)
    return SCALINGS[scaling](g, x, g.Add(g.mean(square, *axes), epsilon))


def centred(g, x, *axes):
    return g.Sub(x, g.mean(x, *axes))


def twice_centred(g, x):
    spread = g.Sqrt(g.Add(0.25, g.mean(g.Pow(centred(g, x), 2))))
    return g.Div(centred(g, x), spread)


NORMS = {
    **{name: lambda g, x, name=name: rms(g, x, scaling=name) for name in SCALINGS},
    "a product for the square": lambda g, x: rms(g, x, two=None),
    "a cast exponent": lambda g, x: rms(g, x, two=g.Cast(np.int64(2), to=1)),
    "two axes": lambda g, x: g.Mul(floats(6, 6), rms(g, x, 1, 2)),
    "one plus the weight": lambda g, x: g.Mul(rms(g, x), g.Add(1, floats(6))),
    "layer": lambda g, x: g.Add(g.Mul(rms(g, centred(g, x), scaling="divide"), floats(6)), 1),
    "layer with two differences": twice_centred,
}


@pytest.mark.parametrize("name", NORMS)
def test_a_norm_is_one_kernel(name, tmp_path):
    g = Graph()
    y = NORMS[name](g, g.input(floats(2, 6, 6) + 1))
    assert count_kernels(g.check("cpu", y), tmp_path) == 1


def test_a_norm_over_channels(tmp_path):
    g = Graph()
    y = rms(g, centred(g, g.input(floats(2, 5, 3, 4)), 1), 1)
    assert count_kernels(g.check("cpu", g.Transpose(y, perm=[0, 2, 3, 1])), tmp_path) == 1


@on_each_device
@pytest.mark.parametrize("gemma", [False, True])
def test_casts_and_weights_join_the_norm(gemma, device, tmp_path):
    g = Graph(np.float16)
    x, weight = g.Cast(g.input(floats(3, 8) * 400), to=1), floats(8).astype(np.float16)
    y = rms(g, x, two=np.float32(2), epsilon=np.float32(1e-6))
    if gemma:
        y = g.Cast(g.Mul(y, g.Add(np.float32(1), g.Cast(weight, to=1))), to=10)
    else:
        y = g.Mul(weight, g.Cast(y, to=10))
    assert count_kernels(g.check(device, y, tolerance=1e-3), tmp_path) == 1


@on_each_device
@pytest.mark.parametrize("layer", [False, True])
def test_the_square_is_not_stored_in_float16(layer, device):
    g = Graph(np.float16)
    signs = np.resize(np.float16([1, -1]), (2, 64))
    x = g.input(425 * signs)
    y = rms(g, centred(g, x) if layer else x)
    model = dunnage.Model(
        make_model(g.nodes, g.feed, g.weights, y).SerializeToString(), device=device
    )
    np.testing.assert_array_equal(model.run(g.feed)[y], signs)


def root(g, x, *axes, **attributes):
    return g.Sqrt(g.Add(g.mean(g.Pow(x, 2), *axes, **attributes), 0.25))


NEAR_NORMS = {
    "a fourth power": lambda g, x, z: rms(g, x, two=4),
    "an exponent that a cast changes": lambda g, x, z: g.Mul(
        x, g.Pow(g.Add(g.mean(g.Mul(x, x)), 1), g.Cast(g.Cast(-0.5, to=7), to=1))
    ),
    "two over": lambda g, x, z: g.Mul(x, g.Div(2, root(g, x))),
    "times the root": lambda g, x, z: g.Mul(x, root(g, x)),
    "the root on top": lambda g, x, z: g.Div(root(g, x), x),
    "another's spread": lambda g, x, z: g.Div(x, root(g, z)),
    "two factors": lambda g, x, z: g.Div(x, g.Sqrt(g.Add(g.mean(g.Mul(x, z)), 9))),
    "a dropped axis": lambda g, x, z: g.Div(x, root(g, x, keepdims=0)),
    "an epsilon for each row": lambda g, x, z: rms(g, x, epsilon=abs(floats(6, 1))),
    "an epsilon that is an input": lambda g, x, z: rms(g, x, epsilon=g.input(np.ones(1))),
    "an epsilon that adds an axis": lambda g, x, z: rms(g, x, epsilon=[[[0.25]]]),
    "a negative epsilon": lambda g, x, z: rms(g, x, epsilon=-0.01),
    "a rounded copy": lambda g, x, z: g.Div(x, root(g, g.Cast(g.Cast(x, to=10), to=1))),
    "a mean along another axis": lambda g, x, z: rms(g, centred(g, x, 0)),
    "another's mean": lambda g, x, z: rms(g, g.Sub(x, g.mean(z))),
    "only the spread is centred": lambda g, x, z: g.Div(x, root(g, centred(g, x))),
    "only x is centred": lambda g, x, z: g.Div(centred(g, x), root(g, x)),
}


@pytest.mark.parametrize("name", NEAR_NORMS)
def test_what_is_nearly_a_norm(name):
    g = Graph()
    g.check("cpu", NEAR_NORMS[name](g, *map(g.input, floats(2, 6, 6) + 1)))


def test_a_norm_in_float64_keeps_its_digits():
    g = Graph(np.float64)
    g.check("cpu", rms(g, g.input(floats(3, 6))), tolerance=1e-14)


# ---- Activations ----


def erf_gate(g, x, root=1.4142135, one=1):
    return g.Add(g.Erf(g.Div(x, root)), one)


def tanh_gate(g, x, cube, factor=0.044715):
    return g.Add(1, g.Tanh(g.Mul(0.7978846, g.Add(x, g.Mul(factor, cube)))))


def factored_gate(g, x):
    return g.Add(1, g.Tanh(g.Mul(g.Mul(x, 0.7978846), g.Add(1, g.Mul(g.Mul(0.044715, x), x)))))


ACTIVATIONS = {
    "silu": lambda g, x: g.Mul(x, g.Sigmoid(x)),
    "silu commuted": lambda g, x: g.Mul(g.Sigmoid(x), x),
    "gelu halved last": lambda g, x: g.Mul(g.Mul(x, erf_gate(g, x)), 0.5),
    "gelu halved first": lambda g, x: g.Mul(g.Mul(x, 0.5), erf_gate(g, x)),
    "gelu with a halved gate": lambda g, x: g.Mul(x, g.Mul(0.5, erf_gate(g, x))),
    "tanh": lambda g, x: g.Mul(g.Mul(0.5, x), tanh_gate(g, x, g.Pow(x, 3))),
    "tanh by products": lambda g, x: g.Mul(g.Mul(0.5, x), tanh_gate(g, x, g.Mul(x, g.Mul(x, x)))),
    "tanh factored": lambda g, x: g.Mul(g.Mul(0.5, x), factored_gate(g, x)),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_joins_the_product_before_it(name, dtype, tmp_path):
    g = Graph(dtype)
    x = g.Mul(g.MatMul(g.input(floats(3, 4)), floats(4, 16).astype(dtype)), 0.5)
    y = ACTIVATIONS[name](g, x)
    model = g.check("cpu", y, tolerance=1e-6 if dtype == np.float32 else 2e-3)
    assert count_kernels(model, tmp_path) == 1


NEAR_ACTIVATIONS = {
    "another's sigmoid": lambda g, x: g.Mul(x, g.Sigmoid(g.Neg(x))),
    "a scaled silu": lambda g, x: g.Mul(g.Mul(x, 2), g.Sigmoid(x)),
    "a scaled sigmoid": lambda g, x: g.Mul(x, g.Mul(g.Sigmoid(x), 2)),
    "not halved": lambda g, x: g.Mul(x, erf_gate(g, x)),
    "halved twice": lambda g, x: g.Mul(g.Mul(g.Mul(x, 0.5), erf_gate(g, x)), 0.5),
    "another root": lambda g, x: g.Mul(g.Mul(x, 0.5), erf_gate(g, x, root=1.41)),
    "another offset": lambda g, x: g.Mul(g.Mul(x, 0.5), erf_gate(g, x, one=2)),
    "a root that adds an axis": lambda g, x: g.Mul(g.Mul(x, 0.5), erf_gate(g, x, [[2**0.5]])),
    "a square": lambda g, x: g.Mul(g.Mul(0.5, x), tanh_gate(g, x, g.Pow(x, 2))),
    "another factor": lambda g, x: g.Mul(g.Mul(0.5, x), tanh_gate(g, x, g.Pow(x, 3), 0.05)),
}


@pytest.mark.parametrize("name", NEAR_ACTIVATIONS)
def test_what_is_nearly_an_activation(name):
    g = Graph()
    g.check("cpu", NEAR_ACTIVATIONS[name](g, g.input(floats(32))))


# ---- Rotary embeddings ----

SHAPE = (2, 3, 8, 8)


def halves(g, x, width=8):
    return g.cut(x, 0, width // 2), g.cut(x, width // 2, END)


def neighbours(g, x):
    return g.cut(x, 0, END, 2), g.cut(x, 1, END, 2)


def turn(g, a, b, axis=-1):
    return g.Concat(g.Neg(b), a, axis=axis)


def turn_neighbours(g, x):
    a, b = neighbours(g, x)
    return g.Reshape(g.stack(g.Neg(b), a), ints(0, 0, 0, -1))


def angles(g, pairs=4):
    return g.input(floats(2, 8, pairs))


def side_by_side(g, pairs=4):
    half = angles(g, pairs)
    return g.Concat(half, half, axis=-1)


def twins(g, op="Expand"):
    repeated = getattr(g, op)(g.Unsqueeze(angles(g), ints(3)), ints(1, 1, 1, 2))
    return g.Reshape(repeated, ints(0, 0, -1))


def tables(g, doubled):
    return [g.Unsqueeze(g.Mul(f(doubled), 1.5), ints(1)) for f in (g.Cos, g.Sin)]


def looked_up(g, table):
    positions = g.input(np.arange(16).reshape(2, 1, 8) % 7)
    return [g.Gather(g.cut(f(table), 0, 7, axis=0), positions) for f in (np.cos, np.sin)]


def rotate(g, x, turned, cos, sin):
    return g.Add(g.Mul(x, cos), g.Mul(turned, sin))


def rotate_halves(g, x, both=None, width=8):
    both = both or tables(g, side_by_side(g, width // 2))
    return rotate(g, x, turn(g, *halves(g, x, width)), *both)


def commuted(g, x):
    cos, sin = tables(g, side_by_side(g))
    turned = turn(g, *g.Split(x, axis=3, num_outputs=2, outputs=2), axis=3)
    return g.Add(g.Mul(sin, turned), g.Mul(cos, x))


def by_pairs(g, a, b, swap=False):
    cos, sin = map(g.input, floats(2, 8, 4))
    first = g.Sub(g.Mul(a, cos), g.Mul(sin, b))
    cos, sin = (sin, cos) if swap else (cos, sin)
    return first, g.Add(g.Mul(a, sin), g.Mul(b, cos))


def partial(g, x, start=0, rest=4):
    rotated = rotate_halves(g, g.cut(x, start, start + 4), width=4)
    return g.Concat(rotated, g.cut(x, rest, END), axis=-1)


# With the kernels that make the tables.
ROTARIES = {
    "halves": (rotate_halves, 3),
    "commuted": (commuted, 3),
    "a part": (partial, 3),
    "constant tables": (
        lambda g, x: rotate_halves(g, x, looked_up(g, np.tile(floats(9, 4), 2))),
        2,
    ),
    "neighbours": (lambda g, x: rotate(g, x, turn_neighbours(g, x), *tables(g, twins(g))), 2),
    "tiled": (lambda g, x: rotate(g, x, turn_neighbours(g, x), *tables(g, twins(g, "Tile"))), 2),
    "constant twins": (
        lambda g, x: rotate(g, x, turn_neighbours(g, x), *looked_up(g, floats(9, 4).repeat(2, 1))),
        2,
    ),
    "by halves": (lambda g, x: g.Concat(*by_pairs(g, *halves(g, x)), axis=-1), 0),
    "by neighbours": (lambda g, x: g.stack(*by_pairs(g, *neighbours(g, x))), 0),
}


@pytest.mark.parametrize("name", ROTARIES)
def test_a_rotary_embedding_is_one_kernel(name, tmp_path):
    g = Graph()
    write, others = ROTARIES[name]
    assert count_kernels(g.check("cpu", write(g, g.input(floats(*SHAPE)))), tmp_path) == 1 + others


def with_turn(write):
    return lambda g, x: rotate(g, x, write(g, x), *tables(g, side_by_side(g)))


def with_angles(write):
    return lambda g, x: rotate_halves(g, x, tables(g, write(g)))


def differing_at_the_end():
    table = np.tile(floats(7, 4), 2)
    table[-1, -1] += 1
    return table


NEAR_ROTARIES = {
    "any angles": with_angles(lambda g: angles(g, 8)),
    "two halves": with_angles(lambda g: g.Concat(angles(g), g.Neg(angles(g)), axis=-1)),
    "doubled rows": with_angles(lambda g: g.Concat(*[g.input(floats(2, 4, 8))] * 2, axis=1)),
    "transposed": with_angles(lambda g: g.Transpose(side_by_side(g), perm=[0, 2, 1])),
    "gathered": with_angles(
        lambda g: g.Gather(side_by_side(g), ints(0, 1, 2, 3, 5, 4, 6, 7), axis=2)
    ),
    "cut": with_angles(lambda g: g.cut(side_by_side(g, 5), 0, 8)),
    "scaled by column": with_angles(lambda g: g.Mul(side_by_side(g), floats(8))),
    "twins for halves": with_angles(twins),
    "one angle for all": with_angles(lambda g: angles(g, 1)),
    "halves for twins": with_turn(turn_neighbours),
    "a constant": lambda g, x: rotate_halves(g, x, looked_up(g, differing_at_the_end())),
    "only cos is doubled": lambda g, x: rotate_halves(
        g, x, [tables(g, side_by_side(g))[0], g.input(floats(8, 8))]
    ),
    "tables that add an axis": lambda g, x: rotate_halves(
        g, x, [g.Unsqueeze(table, ints(1)) for table in tables(g, side_by_side(g))]
    ),
    "the other way": with_turn(lambda g, x: turn(g, *halves(g, x)[::-1])),
    "uneven parts": with_turn(lambda g, x: turn(g, *halves(g, x, 6))),
    "halves of rows": with_turn(
        lambda g, x: turn(g, g.cut(x, 0, 4, axis=2), g.cut(x, 4, 8, axis=2), axis=2)
    ),
    "a reversed half": with_turn(lambda g, x: turn(g, g.cut(x, 3, -END, -1), g.cut(x, 4, 8))),
    "another's halves": with_turn(lambda g, x: turn(g, *halves(g, g.Relu(x)))),
    "a part that is not first": lambda g, x: partial(g, x, start=2),
    "a rest that overlaps": lambda g, x: partial(g, x, rest=3),
    "swapped tables": lambda g, x: g.Concat(*by_pairs(g, *halves(g, x), swap=True), axis=-1),
    "halves that are stacked": lambda g, x: g.stack(*by_pairs(g, *halves(g, x))),
    "halves joined as rows": lambda g, x: g.Concat(*by_pairs(g, *halves(g, x)), axis=2),
}


@pytest.mark.parametrize("name", NEAR_ROTARIES)
def test_what_is_nearly_a_rotary_embedding(name):
    g = Graph()
    g.check("cpu", NEAR_ROTARIES[name](g, g.input(floats(*SHAPE))))


def test_every_value_inside_a_pattern_may_be_an_output():
    g = Graph()
    partial(g, NORMS["layer with two differences"](g, g.input(floats(*SHAPE))))
    g.check("cpu", *(node.output[0] for node in g.nodes))


# ---- Padded convolutions ----


def padded_convolution(pads, /, fill=0, mode="constant", **attributes):
    g = Graph()
    padded = g.Pad(g.input(floats(2, 4, 6, 7)), ints(*pads), fill, mode=mode)
    weights = floats(4, 4 // attributes.get("group", 1), 3, 3)
    return g, padded, g.Conv(padded, weights, **attributes)


@on_each_device
@pytest.mark.parametrize(
    ("pads", "attributes"),
    [
        ([0, 0, 0, 0, 0, 0, 1, 1], {"strides": [2, 2], "group": 4}),
        ([0, 0, 4, 0, 0, 0, 0, 0], {"dilations": [2, 1]}),
        ([0, 0, 1, 0, 0, 0, 2, 1], {"pads": [1, 2, 0, 1]}),
        ([0, 0, 0, 1, 0, 0, 1, 0], {"auto_pad": "SAME_UPPER"}),
    ],
)
def test_a_convolution_takes_the_zeros_in_front_of_it(pads, attributes, device, tmp_path):
    g, padded, y = padded_convolution(pads, **attributes)
    g.check(device, y, padded)
    plain = Graph()
    unpadded = plain.Conv(plain.input(g.feed["x0"]), g.weights["w2"], **attributes)
    models = g.check(device, y), plain.check(device, unpadded)
    assert count_kernels(models[0], tmp_path) == count_kernels(models[1], tmp_path)


@pytest.mark.parametrize(
    ("pads", "options"),
    [
        ([0, 0, 1, 1, 0, 0, 1, 1], {"fill": 0.5}),
        ([0, 0, 1, 1, 0, 0, 1, 1], {"mode": "reflect"}),
        ([1, 0, 1, 1, 0, 0, 1, 1], {}),
        ([0, 0, 5, 1, 0, 0, 1, 1], {}),
    ],
)
def test_other_padding_stays_in_front(pads, options):
    g, _, y = padded_convolution(pads, **options)
    g.check("cpu", y)
