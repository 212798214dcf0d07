"""ONNX Runtime's ops of attention against itself, and forms of ONNX's that its node cases lack.
An import is the same on every device, so most run only on the CPU."""

import dunnage
import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_support import (
    assert_matches,
    count_kernels,
    floats,
    ints,
    make_model,
    node,
    on_each_device,
    one_node,
    reference_session,
)

HEADS, KEY_HEADS, SIZE = 4, 2, 16


def int32(*values):
    return np.array(values, np.int32)


def run(model, feed, device):
    return list(dunnage.Model(model.SerializeToString(), device=device).run(feed).values())


def check(model, feed, device, reference=reference_session, tolerance=1e-5):
    expected = reference(model).run(None, feed)
    for actual, wanted in zip(run(model, feed, device), expected, strict=True):
        assert_matches(actual, wanted, tolerance)


# ---- GroupQueryAttention ----


def grouped(tokens, lengths, room, packed=False, pairs=0, more=(), dtype=np.float32, **attributes):
    """`lengths` include the new tokens, and the past has `room`. It is zero where it is unused."""
    batch, total = len(lengths), max(lengths)
    q, k, v = (
        floats(batch, tokens, h * SIZE, seed=i) for i, h in enumerate([HEADS, *[KEY_HEADS] * 2])
    )
    new = [np.concatenate([q, k, v], -1), None, None] if packed else [q, k, v]
    past = [None, None]
    if room is not None:
        used = np.arange(room)[:, None] < np.reshape(lengths, (-1, 1, 1, 1)) - tokens
        past = [floats(batch, KEY_HEADS, room, SIZE, seed=i) * used for i in (3, 4)]
    tables = [f(floats(32, pairs)) if pairs else None for f in (np.cos, np.sin)]
    inputs = [*new, *past, int32(*lengths) - 1, np.int32(total), *tables, *more]
    inputs = [x.astype(dtype) if x is not None and x.dtype.kind == "f" else x for x in inputs]
    outputs = "y keys values" + " scores" * ("qk_output" in attributes)
    attributes |= {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": int(pairs > 0)}
    return one_node("GroupQueryAttention", inputs, outputs, **attributes)


GROUPED = {
    "prompt": (5, [5, 5], None, {}),
    "prompt with an empty past": (5, [5], 0, {"packed": True, "pairs": 8}),
    "prompt into a buffer": (5, [5, 5], 12, {"pairs": 8}),
    "token": (1, [7, 7], 6, {"packed": True, "pairs": 8}),
    "tokens of different lengths": (1, [7, 3, 1], 6, {"pairs": 8, "rotary_interleaved": 1}),
    "tokens into a buffer": (1, [7, 3], 12, {"packed": True, "pairs": 8}),
    "a later part of a prompt": (3, [9], 6, {"pairs": 8}),
    "window": (6, [9], 3, {"local_window_size": 2}),
    "window of a token": (1, [9, 2], 12, {"local_window_size": 4}),
    "scale and cap": (3, [5], 2, {"scale": 0.7, "softcap": 1.5}),
    "both ways": (3, [5], 2, {"causal": 0}),
    "positions": (1, [5, 5], 4, {"pairs": 8, "more": [ints(9, 2).reshape(2, 1)]}),
    "bias": (3, [5], 9, {"more": [None, floats(1, HEADS, 3, 5)]}),
    "sinks": (3, [5], 2, {"more": [None, None, floats(HEADS)], "local_window_size": 3}),
    "smooth softmax": (1, [5, 2], 4, {"smooth_softmax": 1}),
    "weights as an output": (3, [5], 2, {"qk_output": 2}),
    "scores as an output": (3, [5], 2, {"qk_output": 1}),
    "scores in a buffer": (
        1,
        [5, 3],
        9,
        {"qk_output": 1, "softcap": 2.0, "more": [None, floats(2, 1, 1, 5)]},
    ),
    "float16": (3, [5], 2, {"packed": True, "pairs": 8, "dtype": np.float16}),
}


@pytest.mark.parametrize("name", GROUPED)
def test_group_query_attention(name):
    *shapes, options = GROUPED[name]
    check(*grouped(*shapes, **options), "cpu", tolerance=2e-3 if name == "float16" else 1e-5)


@pytest.mark.parametrize("room", [3, 5])
@pytest.mark.parametrize(
    ("tokens", "lengths"), [(2, [2]), (9, [9, 9]), (1, [4, 5, 6, 7, 8, 9, 1]), (7, [13]), (2, [6])]
)
def test_a_past_that_is_a_sliding_window(tokens, lengths, room):
    window = 3
    model, feed = grouped(
        tokens, lengths, room, pairs=8, local_window_size=window, sliding_window_cache=1
    )
    actual, expected = run(model, feed, "cpu"), reference_session(model).run(None, feed)
    for i, length in enumerate(lengths):
        held = min(length, window + (length - window) % (room - window + 1))
        assert_matches(actual[0][i], expected[0][i])
        for present, wanted in zip(actual[1:], expected[1:], strict=True):
            assert present.shape == wanted.shape
            assert_matches(present[i, :, :held], wanted[i, :, :held])


@pytest.mark.parametrize("chunks", [False, True])
def test_the_real_tokens_of_padded_sequences(chunks):
    real = [5, 2]
    lengths = [8, 6] if chunks else real
    more = [*[None] * 7, int32(*real)] if chunks else []
    model, feed = grouped(5, lengths, 12, pairs=8, more=more)
    feed["x3"], feed["x4"] = floats(2, *feed["x3"].shape)
    actual, expected = run(model, feed, "cpu"), reference_session(model).run(None, feed)
    for i, length in enumerate(lengths):
        assert_matches(actual[0][i, : real[i]], expected[0][i, : real[i]])
        assert_matches(actual[1][i, :, :length], expected[1][i, :, :length])


@on_each_device
@pytest.mark.parametrize("options", [{}, {"smooth_softmax": 1}])
def test_the_unused_part_of_a_buffer_reaches_no_result(options, device):
    model, feed = grouped(1, [7, 3], 12, packed=True, pairs=8, **options)
    expected = reference_session(model).run(None, feed)[0]
    for name in ("x3", "x4"):
        feed[name] = np.where(feed[name] == 0, np.float32("nan"), feed[name])
    assert_matches(run(model, feed, device)[0], expected)


def test_heads_are_normalized_before_they_are_rotated():
    weights = floats(2, SIZE)
    model, feed = grouped(3, [5], 2, pairs=8, more=[*[None] * 5, *weights], k_norm_epsilon=0.5)
    plain, normalized = grouped(3, [5], 2, pairs=8)
    for name, weight, epsilon in zip(("x0", "x1"), weights, (1e-6, 0.5), strict=True):
        x = feed[name].reshape(1, 3, -1, SIZE)
        x = x / np.sqrt((x * x).mean(-1, keepdims=True) + np.float32(epsilon)) * weight
        normalized[name] = x.reshape(1, 3, -1)
    assert_matches(run(model, feed, "cpu")[0], reference_session(plain).run(None, normalized)[0])


def test_layers_share_their_positions_and_angles(tmp_path):
    def kernels(layers):
        feed = {"x0": floats(2, 4, 3, 8), "positions": ints(4, 5, 6, 0, 1, 2).reshape(2, 3)}
        nodes = [
            node("RotaryEmbedding", f"x{i} cos sin positions", f"x{i + 1}") for i in range(layers)
        ]
        weights = {"cos": floats(9, 4), "sin": floats(9, 4, seed=1)}
        return count_kernels(make_model(nodes, feed, weights, f"x{layers}", 23), tmp_path)

    assert kernels(5) == kernels(1) + 4


# ---- MultiHeadAttention, Attention and QAttention ----

Q, K, V = floats(2, 3, 16), floats(2, 5, 16), floats(2, 5, 24)
SELF = [floats(2, 3, 16, seed=i) for i in range(3)]
PAST = list(floats(2, 2, 2, 4, 8))
PADDING = int32(1, 1, 0, 1, 0, 0, 0, 0, 0, 0).reshape(2, 5)  # The second is all padding.
MULTIHEAD = {
    "cross": ([Q, K, V], "y", {"scale": 0.6}),
    "bias": ([Q, K, V, floats(56)], "y keys values", {}),
    "padding": ([Q, K, V, None, PADDING], "y", {"mask_filter_value": -3.0}),
    "padding for each query": ([Q, K, V, None, (floats(2, 3, 5) > -1).astype(np.int32)], "y", {}),
    "lengths": ([Q, K, V, None, int32(4, 2), floats(1, 2, 3, 5)], "y", {}),
    "causal with a past": ([*SELF, *[None] * 3, *PAST], "y keys values", {"unidirectional": 1}),
    "keys in heads": ([Q, *PAST, floats(48)], "y", {}),
    "scores": ([Q, K, V, None, None, floats(2, 1, 3, 5)], "y - - scores", {}),
}


@pytest.mark.parametrize("name", MULTIHEAD)
def test_multihead_attention(name):
    inputs, outputs, attributes = MULTIHEAD[name]
    model, feed = one_node("MultiHeadAttention", inputs, outputs, num_heads=2, **attributes)
    model.graph.output[-1].type.tensor_type.elem_type = 1  # ONNX Runtime infers none for scores.
    check(model, feed, "cpu")


def test_the_forms_of_multihead_attention_that_only_gpus_have():
    def result(*inputs, outputs="y", reference=False):
        model, feed = one_node("MultiHeadAttention", inputs, outputs, num_heads=2)
        return reference_session(model).run(None, feed) if reference else run(model, feed, "cpu")

    packed = np.stack([x.reshape(2, 3, 2, 8) for x in SELF], 3)
    (expected,) = result(*SELF, reference=True)
    assert_matches(result(packed)[0], expected)
    assert_matches(result(SELF[0], packed[:, :, :, 1:])[0], expected)

    start, outputs = [*SELF, None, None, None], "y keys values"
    buffers = [np.pad(x, [(0, 0), (0, 0), (0, 5), (0, 0)]) for x in PAST]
    y, keys, _ = result(*start, *buffers, int32(4), outputs=outputs)
    expected = result(*start, *PAST, outputs=outputs, reference=True)
    assert_matches(y, expected[0])
    assert_matches(keys[:, :, :7], expected[1])


X, WEIGHTS, BIAS = floats(2, 5, 12), floats(12, 48) / 3, floats(48)
PROJECTING = {
    "plain": ([], "y", {}),
    "padding": ([PADDING], "y", {"mask_filter_value": -3.0}),
    "ends": ([int32(4, 2)], "y", {"scale": 0.6}),
    "ends and starts": ([int32(5, 4, 1, 2)], "y", {}),
    "bias and sizes": ([None, None, floats(1, 2, 5, 5)], "y", {"qkv_hidden_sizes": [12, 12, 24]}),
    "causal with a past": ([None, np.stack(PAST)], "y present", {"unidirectional": 1}),
}


@pytest.mark.parametrize("name", PROJECTING)
def test_attention_with_its_projections(name):
    inputs, outputs, attributes = PROJECTING[name]
    inputs = [X, WEIGHTS, BIAS, *inputs]
    check(*one_node("Attention", inputs, outputs, num_heads=2, **attributes), "cpu")


def test_quantized_attention():
    x, weights = (X * 20 + 120).astype(np.uint8), (WEIGHTS * 40).astype(np.int8)
    scales = np.float32(0.05), abs(floats(48)) / 40
    inputs = [x, weights, BIAS, *scales, int32(5, 3), np.uint8(120), np.zeros(48, np.int8)]
    check(*one_node("QAttention", inputs, num_heads=2), "cpu")


# ---- RotaryEmbedding ----

POSITIONS = ints(4, 0, 7, 1, 2, 3).reshape(2, 3)
ROTARY = {
    "heads from the tables": ((2, 3, 24), POSITIONS, 4, {}),
    "one start": ((2, 3, 24), ints(5), 4, {"interleaved": 1}),
    "a part": ((2, 3, 24), POSITIONS, 2, {"num_heads": 2, "rotary_embedding_dim": 4}),
    "in heads": ((2, 4, 3, 8), ints(2), 4, {}),
}


@pytest.mark.parametrize("name", ROTARY)
def test_the_rotary_embedding_of_onnx_runtime(name):
    shape, positions, pairs, attributes = ROTARY[name]
    inputs = [floats(*shape), positions, *floats(2, 9, pairs)]
    check(*one_node("RotaryEmbedding", inputs, **attributes), "cpu")


# ---- ONNX's own ----


def standard(*more, size=8, dtype=np.float32, outputs="y", **attributes):
    inputs = [floats(2, 4, 4, size), floats(2, 2, 6, size), floats(2, 2, 6, 3), *more]
    inputs = [x.astype(dtype) if x is not None and x.dtype.kind == "f" else x for x in inputs]
    return one_node("Attention", inputs, outputs, domain="", opset=25, **attributes)


WINDOWS = [
    {"is_causal": 1},
    {"is_causal": 1, "left_window_size": 1},
    {"left_window_size": 0},
    {"right_window_size": 2},
    {"left_window_size": 1, "right_window_size": 1},
    {"left_window_size": 2**40, "right_window_size": 2**40},
]
KEYS = {
    "alone": [],
    "past": [floats(4, 9) > -1, floats(2, 2, 3, 8), floats(2, 2, 3, 3)],
    "lengths": [floats(2, 1, 4, 5), None, None, ints(5, 2)],
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=["the op", "by steps"])
@pytest.mark.parametrize("keys", KEYS)
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_windows(window, keys, dtype):
    tolerance = 1e-5 if dtype == np.float32 else 1e-12
    check(*standard(*KEYS[keys], dtype=dtype, **window), "cpu", ReferenceEvaluator, tolerance)


@pytest.mark.parametrize("options", [{"size": 520}, {"scale": 0.0}], ids=str)
def test_what_the_op_does_not_take_is_composed(options):
    check(*standard(**options), "cpu", ReferenceEvaluator)


def test_scores_are_not_stored(tmp_path):
    x = np.zeros((1, 2, 512, 8), np.float32)
    model, _ = one_node("Attention", [x, x, x], domain="", is_causal=1)
    model.graph.node.append(helper.make_node("Transpose", ["y"], ["merged"], perm=[0, 2, 1, 3]))
    model.graph.output[0].name = "merged"
    assert count_kernels(model, tmp_path) == 1


CACHE, ROWS = floats(2, 4, 3), floats(2, 2, 3)
REFUSED = {
    "do not fit": one_node("Attention", [floats(1, 3, 2, 8), *floats(2, 1, 2, 2, 8)], domain=""),
    "q_num_heads is missing": one_node("Attention", SELF, domain=""),
    "expected -1 or more": standard(left_window_size=-2),
    "cannot go with a past": standard(*KEYS["past"], ints(1, 1)),
    "input 5 is missing": standard(*KEYS["past"][:2]),
    "nonpad_kv_seqlen has shape": standard(None, None, None, ints(1, 1, 1)),
    "3 heads": one_node("MultiHeadAttention", SELF, num_heads=3),
    "3 bounds for 2": one_node("MultiHeadAttention", [*SELF, None, int32(1, 1, 1)], num_heads=2),
    "does not fit a cache": one_node("TensorScatter", [ROWS, CACHE], domain="", opset=24),
    "index 4": one_node("TensorScatter", [CACHE, ROWS, ints(0, 3)], domain="", opset=24),
    "angles are for 6": one_node(
        "RotaryEmbedding", [floats(2, 1, 3, 8), *floats(2, 2, 3, 3)], domain=""
    ),
    "index 32": grouped(1, [33], 32, pairs=8),
    "a quantized past": grouped(1, [3], 2, more=[None, None, None, floats(1), floats(1)]),
    "room for 2 tokens": grouped(1, [3], 2, sliding_window_cache=1, local_window_size=3),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    with pytest.raises(ValueError, match=message):
        run(*REFUSED[message], "cpu")
