"""What the tests of control flow share."""

import dunnage
import numpy as np
import onnx
from onnx_support import (
    assert_matches,
    parse_model,
    reference_session,
)

HALVING = parse_model("""g (float[n] x) => (float[n] y, int64[k] turns) {
    yes = Constant<value = bool {1}>()
    y, turns = Loop("", yes, x) <body = b (int64 i, bool c, float[n] v)
        => (bool d, float[n] w, int64 j) {
        half = Constant<value = float {0.5}>()
        w = Mul(v, half)
        top = ReduceMax<keepdims = 0>(w)
        d = Greater(top, half)
        j = Identity(i)
    }>
}""")


def with_weights(graph, **weights):
    model = parse_model(graph)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, k) for k, w in weights.items())
    return model


def load(model, device="cpu", **options):
    return dunnage.Model(model.SerializeToString(), device=device, **options)


def agree(model, feeds, device="cpu", **options):
    """Runs each feed, in turn, on one Model."""
    ours, theirs = load(model, device, **options), reference_session(model)
    for feed in feeds:
        for actual, expected in zip(ours.run(feed).values(), theirs.run(None, feed), strict=True):
            assert_matches(actual, expected)
    return ours


def flag(value):
    return np.array(value, bool)


def count(value):
    return np.array(value, np.int64)
