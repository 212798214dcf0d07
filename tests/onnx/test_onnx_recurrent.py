"""LSTM, GRU, RNN and DynamicQuantizeLSTM, against their definitions and ONNX Runtime."""

import dunnage
import ml_dtypes
import numpy as np
import pytest
from onnx_support import (
    assert_matches,
    count_kernels,
    floats,
    make_model,
    node,
    on_each_device,
    one_node,
    reference_session,
)
from recurrence_reference import recur

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
OUTPUTS = {"LSTM": "y h c", "GRU": "y h", "RNN": "y h"}
DIRECTIONS = "forward", "reverse", "bidirectional"


def operands(op, steps, batch, size, direction="forward", omitted="", features=5, **_):
    """In the op's order. `omitted` has the first letters of those to leave out."""
    count, sums = 1 + (direction == "bidirectional"), GATES[op] * size
    lengths = np.random.default_rng(batch).integers(1, steps + 1, batch, np.int32)
    named = {
        "x": floats(steps, batch, features),
        "w": floats(count, sums, features) / np.float32(features**0.5),
        "r": floats(count, sums, size, seed=1) / np.float32(size**0.5),
        "b": floats(count, 2 * sums) / 2,
        "l": lengths,
        "h": floats(count, batch, size, seed=2),
        "c": floats(count, batch, size, seed=3),
        "p": floats(count, 3 * size, seed=4) / 2,
    }
    arrays = [None if name in omitted else array for name, array in named.items()]
    return arrays if op == "LSTM" else arrays[:6]


def definition(op, inputs, direction="forward", linear_before_reset=0, input_forget=0, **options):
    x, w, r, b, lengths, h, c, p = (
        None if array is None else array.astype(np.float64) for array in [*inputs, None, None][:8]
    )
    first, second = np.split(np.zeros((len(w), 2 * w.shape[1])) if b is None else b, 2, axis=1)
    cell = {"LSTM": "lstm", "RNN": "plain"}.get(op, "gru")
    if linear_before_reset:
        cell, options["reset_bias"] = "gru_reset_after", second[:, -r.shape[2] :].copy()
        second[:, -r.shape[2] :] = 0
    sums = np.einsum("tbi,dsi->tdbs", x, w) + (first + second)[:, None]
    results = recur(
        cell,
        sums,
        r,
        reverse=direction == "reverse",
        lengths=lengths,
        hidden=h,
        cell_state=c,
        peepholes=p,
        coupled=input_forget,
        **options,
    )
    return results[: 2 + (op == "LSTM")]


def build(op, inputs, outputs=None, **attributes):
    attributes["hidden_size"] = inputs[2].shape[2]
    return one_node(op, inputs, outputs or OUTPUTS[op], domain="", opset=22, **attributes)


def run(model, feed, device):
    return list(dunnage.Model(model.SerializeToString(), device).run(feed).values())


def assert_all_match(actual, expected, tolerance=2e-5):
    for mine, theirs in zip(actual, expected, strict=True):
        assert_matches(mine, theirs.astype(mine.dtype), tolerance)


# The sizes end within a vector, a strip, a block and a GPU's stage, and the batches within a tile.
CASES = [
    ("LSTM", 6, 1, 7, "blhcp", {}),
    ("LSTM", 5, 5, 70, "", {"direction": "bidirectional"}),
    ("LSTM", 4, 7, 33, "", {"direction": "reverse", "clip": 0.7, "input_forget": 1}),
    ("LSTM", 3, 2, 275, "", {"direction": "bidirectional"}),
    ("LSTM", 1, 53, 16, "", {}),
    ("GRU", 6, 3, 20, "", {"direction": "bidirectional"}),
    ("GRU", 3, 11, 131, "", {"direction": "reverse", "clip": 0.7}),
    ("GRU", 5, 6, 96, "", {"direction": "bidirectional", "linear_before_reset": 1}),
    ("GRU", 4, 1, 64, "blh", {"linear_before_reset": 1}),
    ("GRU", 301, 2, 3, "", {"direction": "bidirectional"}),
    ("RNN", 7, 4, 65, "", {"direction": "bidirectional", "clip": 0.9}),
    ("RNN", 4, 9, 1, "lh", {"direction": "reverse"}),
]


@on_each_device
@pytest.mark.parametrize(("op", "steps", "batch", "size", "omitted", "attributes"), CASES)
def test_a_layer_is_its_definition(device, op, steps, batch, size, omitted, attributes):
    inputs = operands(op, steps, batch, size, omitted=omitted, **attributes)
    model, feed = build(op, inputs, **attributes)
    actual = run(model, feed, device)
    assert_all_match(actual, definition(op, inputs, **attributes))
    assert_all_match(actual, reference_session(model).run(None, feed))


@pytest.mark.parametrize("seed", range(60))
def test_random_layers_on_the_cpu(seed):
    random = np.random.default_rng(seed)
    op = str(random.choice(list(GATES)))
    attributes = {"direction": str(random.choice(DIRECTIONS))}
    if op != "RNN":
        attributes["input_forget" if op == "LSTM" else "linear_before_reset"] = seed % 2
    omitted = "".join(name for name in "blhcp" if random.random() < 0.4)
    inputs = operands(op, *random.integers(1, [9, 20, 200]), omitted=omitted, **attributes)
    model, feed = build(op, inputs, **attributes)
    assert_all_match(run(model, feed, "cpu"), definition(op, inputs, **attributes))


@on_each_device
def test_activations_take_their_parameters_in_turn(device):
    lists = [
        (
            ["HardSigmoid", "Elu", "Softsign", "Sigmoid", "ScaledTanh", "LeakyRelu"],
            {"activation_alpha": [0.3, 0.8, 1.5, 0.1], "activation_beta": [0.4, 0.6]},
            [("hard_sigmoid", 0.3, 0.4), ("elu", 0.8), ("softsign",)],
            [("sigmoid",), ("scaled_tanh", 1.5, 0.6), ("leaky_relu", 0.1)],
        ),
        (
            ["Affine", "Softplus", "Relu", "hardsigmoid", "ThresholdedRelu", "Tanh"],
            {"activation_alpha": [0.1, 0.2, 0.3], "activation_beta": [0.45]},
            [("affine", 0.1, 0.45), ("softplus",), ("relu",)],
            [("hard_sigmoid", 0.2, 0.5), ("thresholded_relu", 0.3), ("tanh",)],
        ),
    ]
    inputs = operands("LSTM", 3, 2, 9, "bidirectional")
    for names, parameters, *activations in lists:
        model, feed = build(
            "LSTM", inputs, direction="bidirectional", activations=names, **parameters
        )
        actual = run(model, feed, device)
        assert_all_match(actual, definition("LSTM", inputs, activations=activations))
        assert_all_match(actual, reference_session(model).run(None, feed))


@on_each_device
@pytest.mark.parametrize("op", GATES)
def test_the_batch_may_come_first(device, op):
    inputs = operands(op, 5, 3, 70, "bidirectional")
    y, *states = definition(op, inputs)
    turned = [x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(inputs)]
    model, feed = build(op, turned, direction="bidirectional", layout=1)
    expected = y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)
    assert_all_match(run(model, feed, device), expected)


@on_each_device
@pytest.mark.parametrize(("dtype", "unit"), [(np.float16, 2**-10), (ml_dtypes.bfloat16, 2**-7)])
def test_narrow_floats_round_once(device, dtype, unit):
    inputs = operands("LSTM", 12, 2, 70, "bidirectional")
    inputs = [x if x.dtype == np.int32 else x.astype(dtype) for x in inputs]
    model, feed = build("LSTM", inputs, direction="bidirectional")
    for actual, exact in zip(run(model, feed, device), definition("LSTM", inputs), strict=True):
        assert actual.dtype == dtype
        np.testing.assert_allclose(actual.astype(np.float64), exact, rtol=0.51 * unit, atol=2e-6)


@on_each_device
@pytest.mark.parametrize("op", GATES)
def test_nothing_past_a_length_counts(device, op):
    inputs = operands(op, 5, 3, 70, "bidirectional")
    inputs[4] = np.array([2, 0, 5], np.int32)
    model, feed = build(op, inputs, direction="bidirectional")
    expected = reference_session(model).run(None, feed)
    feed["x0"][2:, 0] = feed["x0"][:, 1] = np.nan
    assert_all_match(run(model, feed, device), expected)


@pytest.mark.parametrize("outputs", ["y", "- h", "- - c"])
def test_any_output_may_be_the_only_one(outputs):
    inputs = operands("LSTM", 4, 2, 6)
    model, feed = build("LSTM", inputs, outputs)
    assert_all_match(run(model, feed, "cpu"), [definition("LSTM", inputs)[outputs.count("-")]])


def exported_layer(steps):
    """As PyTorch writes a bidirectional one."""
    x, w, r, b = operands("LSTM", steps, 3, 70, "bidirectional")[:4]
    nodes = [
        node("LSTM", "x w r b", "both", direction="bidirectional", hidden_size=70),
        node("Transpose", "both", "turned", perm=[0, 2, 1, 3]),
        node("Reshape", "turned shape"),
    ]
    weights = {"w": w, "r": r, "b": b, "shape": np.array([0, 0, -1])}
    return make_model(nodes, {"x": x}, weights), {"x": x}


@on_each_device
def test_an_exported_layer_is_three_kernels_at_any_length(device, tmp_path):
    model, feed = exported_layer(4)
    assert_all_match(run(model, feed, device), reference_session(model).run(None, feed))
    assert [count_kernels(exported_layer(steps)[0], tmp_path) for steps in (4, 900)] == [3, 3]


@on_each_device
@pytest.mark.parametrize(("dtype", "per_channel"), [(np.int8, True), (np.uint8, False)])
def test_dynamic_quantize_lstm(device, dtype, per_channel):
    inputs = operands("LSTM", 6, 3, 70, "bidirectional", features=24)
    quantized, parameters = list(inputs), []
    for i in 1, 2:
        # Seven bits, with which ONNX Runtime's sums saturate on no processor.
        scale = np.abs(inputs[i]).max(2 if per_channel else (1, 2), keepdims=True) / 63
        levels, zero = np.round(inputs[i] / scale), 0 if dtype == np.int8 else 70
        inputs[i], quantized[i] = levels * scale, (levels + zero).astype(dtype).swapaxes(1, 2)
        parameters += [scale.squeeze(), np.full(scale.squeeze().shape, zero, dtype)]
    model, feed = one_node(
        "DynamicQuantizeLSTM",
        quantized + parameters,
        "y h c",
        direction="bidirectional",
        hidden_size=70,
    )
    actual = run(model, feed, device)
    step = np.ptp(inputs[0]) / np.float32(255)
    inputs[0] = np.round(inputs[0] / step) * step
    assert_all_match(actual, definition("LSTM", inputs))
    assert_all_match(actual, reference_session(model).run(None, feed), 0.01)


@pytest.mark.parametrize(
    ("index", "value", "attributes", "message"),
    [
        (0, floats(4, 5), {}, "X has shape .* expected rank 3"),
        (0, floats(4, 2, 5).astype(np.float64), {}, "X is float64"),
        (1, floats(1, 24, 4), {}, r"W .*\[1, 24, 5\]"),
        (2, floats(1, 18, 6), {}, r"weights has shape \[1, 18, 6\]; expected \[1, 24, 6\]"),
        (3, floats(1, 24), {}, r"B .*\[1, 48\]"),
        (4, np.ones(3, np.int32), {}, r"lengths has shape \[3\]; expected \[2\]"),
        (5, floats(1, 3, 6), {}, "initial_hidden has shape"),
        (7, floats(1, 6), {}, "peepholes has shape"),
        (0, None, {"direction": "sideways"}, "direction 'sideways'"),
        (0, None, {"clip": -1.0}, "clip is -1"),
        (0, None, {"activations": ["Tanh"] * 7}, "7 activations; expected 3"),
        (0, None, {"activations": ["Tanh", "Swish", "Tanh"]}, "activation 'Swish'"),
    ],
)
def test_a_bad_node_is_refused(index, value, attributes, message):
    inputs = operands("LSTM", 4, 2, 6)
    inputs[index] = inputs[index] if value is None else value
    with pytest.raises((ValueError, dunnage.UnsupportedError), match=message):
        run(*build("LSTM", inputs, **attributes), "cpu")
