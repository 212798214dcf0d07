"""Attention that is written op by op becomes one kernel, and its lookalikes stay right."""

import dunnage
import numpy as np
import pytest
from onnx import TensorProto
from onnx_decoders import HEADS, KEY_HEADS, LOWEST, Graph, guarded, repeat_heads, swap_last
from onnx_support import assert_matches, floats, on_each_device, reference_session

BATCH, QUERIES, KEYS, SIZE = 2, 24, 40, 4
SCORES_BYTES = BATCH * HEADS * QUERIES * KEYS * 4

SEEN = floats(BATCH, 1, QUERIES, KEYS) > -0.5
SEEN[1, 0, 3] = False  # This query sees no key.
FEED = {
    "q": floats(BATCH, HEADS, QUERIES, SIZE),
    "k": floats(BATCH, HEADS, KEYS, SIZE, seed=1),
    "v": floats(BATCH, HEADS, KEYS, SIZE, seed=2),
    "seen": SEEN,
    "bias": floats(1, HEADS, 1, KEYS),
}


def attend(g, change=lambda scores: scores, q="q", k="k", v="v", after=lambda p: p, axis=-1):
    return g.MatMul(after(g.Softmax(change(g.MatMul(q, swap_last(g, k))), axis=axis)), v)


def some_heads(g, x, count):
    return g.Slice(x, [0], [count], [1])


def tiled_heads(g, x):
    """Repeats them in the other order than repeat_kv does."""
    x = g.Expand(g.Unsqueeze(some_heads(g, x, KEY_HEADS), [1]), [1, 2, 1, 1, 1])
    return g.Reshape(x, [BATCH, HEADS, KEYS, SIZE])


def grouped(g, x):
    return repeat_heads(g, some_heads(g, x, KEY_HEADS))


def merged(g, x):
    return g.Reshape(x, [BATCH * HEADS, -1, SIZE])


def attend_merged(g, change=lambda scores: scores, k="k", v="v"):
    scores = g.MatMul(merged(g, "q"), g.Transpose(merged(g, k), perm=[0, 2, 1]))
    return g.MatMul(g.Softmax(change(scores)), merged(g, v))


def split_for_mask(g, scores):
    scores = g.Add(g.Reshape(scores, [BATCH, HEADS, QUERIES, KEYS]), g.Where("seen", 0.0, LOWEST))
    return g.Reshape(scores, [-1, QUERIES, KEYS])


def hidden_twice(g, scores):
    return g.Add(scores, g.Add(g.Where("seen", 0.0, LOWEST), np.tri(QUERIES, KEYS, -1) * LOWEST))


def attend_fused(g, k="k", **attributes):
    return g.MatMul(g.Softmax(g.FusedMatMul("q", k, domain="com.microsoft", **attributes)), "v")


def computed_root(g):
    return g.Sqrt(g.Cast(g.extent("q", 3), to=TensorProto.FLOAT))


ONE_KERNEL = {
    "plain": attend,
    "scaled operands": lambda g: attend(g, q=g.Mul(0.5, "q"), k=g.Div("k", [3.0])),
    "scaled values": lambda g: attend(g, v=g.Mul("v", 3.0)),
    "computed scale": lambda g: attend(g, lambda s: g.Div(s, computed_root(g))),
    "bias first": lambda g: attend(g, lambda s: g.Add("bias", s)),
    "finite mask": lambda g: attend(g, lambda s: g.Add(s, g.Where("seen", 0.0, LOWEST))),
    "small added mask": lambda g: attend(g, lambda s: g.Add(s, g.Where("seen", 0.0, -64.0))),
    "guarded infinite mask": lambda g: attend(
        g, lambda s: g.Add(s, g.Where("seen", 0.0, -np.inf)), after=lambda p: guarded(g, p)
    ),
    "guarded infinite fill": lambda g: attend(
        g, lambda s: g.Where(g.Not("seen"), -np.inf, s), after=lambda p: guarded(g, p)
    ),
    "small fill": lambda g: attend(g, lambda s: g.Where("seen", s, -1e4)),
    "fill after bias": lambda g: attend(g, lambda s: g.Where("seen", g.Add(s, "bias"), LOWEST)),
    "soft cap": lambda g: attend(g, lambda s: g.Mul(g.Tanh(g.Div(s, 3.0)), 2.0)),
    "casts": lambda g: attend(g, lambda s: g.Cast(s, to=TensorProto.FLOAT), after=g.Identity),
    "grouped heads": lambda g: attend(g, k=grouped(g, "k"), v=grouped(g, "v")),
    "grouped keys alone": lambda g: attend(g, k=grouped(g, "k")),
    "tiled heads": lambda g: attend(g, k=tiled_heads(g, "k"), v=tiled_heads(g, "v")),
    "one head for all": lambda g: attend(g, k=some_heads(g, "k", 1), v=some_heads(g, "v", 1)),
    "reshaped, not transposed": lambda g: g.MatMul(
        g.Softmax(g.MatMul("q", g.Reshape("k", [BATCH, HEADS, SIZE, KEYS]))), "v"
    ),
    "rank 3": attend_merged,
    "rank 3, grouped": lambda g: attend_merged(g, k=grouped(g, "k"), v=grouped(g, "v")),
    "rank 3, split for a mask": lambda g: attend_merged(g, lambda s: split_for_mask(g, s)),
    "rank 3, with a bias": lambda g: attend_merged(
        g, lambda s: g.Add(s, floats(BATCH * HEADS, 1, KEYS))
    ),
    "scale after bias": lambda g: attend(g, lambda s: g.Mul(g.Add(s, "bias"), 0.5)),
    "scale after fill": lambda g: attend(g, lambda s: g.Div(g.Where("seen", s, LOWEST), 3.0)),
    "scale after soft cap and bias": lambda g: attend(
        g, lambda s: g.Mul(g.Add(g.Tanh(s), "bias"), 3.0)
    ),
    "fused product": lambda g: attend_fused(g, transB=1, alpha=0.3),
    "fused factor": lambda g: attend_fused(g, swap_last(g, "k"), alpha=0.3),
    "floor": lambda g: attend(g, lambda s: g.Max(hidden_twice(g, s), LOWEST)),
}

LOOKALIKES = {
    "softmax over queries": lambda g: attend(g, axis=2),
    "negative scale": lambda g: attend(g, lambda s: g.Mul(s, -0.5)),
    "scale for each head": lambda g: attend(g, lambda s: g.Mul(s, floats(HEADS, 1, 1))),
    "number over scores": lambda g: attend(g, lambda s: g.Div(0.01, s)),
    "negative scales around a bias": lambda g: attend(
        g, lambda s: g.Mul(g.Add(g.Mul(s, -1.0), "bias"), -0.5)
    ),
    "fill that a scale makes mild": lambda g: attend(
        g, lambda s: g.Mul(g.Where("seen", s, -1e4), 1e-4)
    ),
    "fused order of axes": lambda g: attend_fused(
        g, g.Transpose("k", perm=[3, 0, 1, 2]), transBatchB=1
    ),
    "mild floor": lambda g: attend(g, lambda s: g.Max(g.Add(s, "bias"), -1.0)),
    "rows that are regrouped": lambda g: attend(
        g,
        lambda s: g.Reshape(s, [BATCH, HEADS, -1, 8]),
        after=lambda p: g.Reshape(p, [BATCH, HEADS, -1, KEYS]),
    ),
    "mild fill": lambda g: attend(g, lambda s: g.Where("seen", s, -2.0)),
    "small fill beside a bias": lambda g: attend(
        g, lambda s: g.Where("seen", g.Add(s, "bias"), -1e4)
    ),
    "mask that adds a batch": lambda g: attend(
        g, lambda s: g.Add(s, g.Unsqueeze(g.Where("seen", 0.0, -9.0), [1]))
    ),
    "keys of one batch": lambda g: attend(g, k=g.Slice("k", [0], [1]), v=g.Slice("v", [0], [1])),
    "scores cast to integers": lambda g: attend(
        g, lambda s: g.Cast(g.Cast(s, to=TensorProto.INT32), to=TensorProto.FLOAT)
    ),
    "guard that is not zero": lambda g: attend(
        g, lambda s: g.Where("seen", s, -np.inf), after=lambda p: g.Where(g.IsNaN(p), 1.0, p)
    ),
}


def stores_scores(formula, device="cpu"):
    g = Graph()
    for name, array in FEED.items():
        g.input(name, array.shape, array.dtype)
    g.output("y", formula(g))
    model = dunnage.Model(g.model().SerializeToString(), device)
    assert_matches(model.run(FEED)["y"], reference_session(g.model()).run(None, FEED)[0])
    inputs = sum(array.nbytes for array in FEED.values())
    return model.report.no_reuse_bytes - inputs >= 1.5 * SCORES_BYTES


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_attention_stores_no_scores(name):
    assert not stores_scores(ONE_KERNEL[name])


@on_each_device
@pytest.mark.parametrize("name", ["finite mask", "guarded infinite mask", "small fill"])
def test_a_query_that_sees_no_key(name, device):
    assert not stores_scores(ONE_KERNEL[name], device)


@pytest.mark.parametrize("name", LOOKALIKES)
def test_other_formulas_are_computed_as_written(name):
    assert stores_scores(LOOKALIKES[name])


def test_keys_on_the_floor_of_float16_weigh_alike():
    g = Graph(np.float16)
    feed = {name: FEED[name].astype(np.float16) for name in "qkv"}
    for name, array in feed.items():
        g.input(name, array.shape, array.dtype)
    mask = np.where(SEEN, 0, -np.inf).astype(np.float16)
    g.output("y", attend(g, lambda s: g.Max(g.Add(s, mask), -65504.0)))
    y = dunnage.Model(g.model().SerializeToString(), "cpu").run(feed)["y"]
    np.testing.assert_allclose(y[1, :, 3], FEED["v"][1].mean(axis=1), atol=2e-3)
