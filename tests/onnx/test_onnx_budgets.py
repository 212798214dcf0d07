"""Imported models under budgets, and what the process then takes."""

import itertools
import os
import subprocess
import sys

import dunnage
import numpy as np
import pytest
from onnx_support import floats, ints, make_model, node, save

SCALES = np.float32([1, 1, 1.7, 2])

# Each takes "wide" to "layer". They are the nodes that the importer makes several ops of.
LAYERS = {
    "transposed": [node("ConvTranspose", "wide taps", "layer", strides=[2, 2], pads=[1] * 4)],
    "transposed_unevenly": [
        node("ConvTranspose", "wide taps", "layer", strides=[3, 2], output_padding=[1, 1])
    ],
    "transposed_with_dilation": [
        node("ConvTranspose", "wide taps", "layer", strides=[2, 2], dilations=[2, 3])
    ],
    **{
        mode: [node("Resize", "wide - scales", "layer", mode=mode)]
        for mode in ("nearest", "linear", "cubic")
    },
    "reflected": [node("Pad", "wide pads", "layer", mode="reflect")],
    "log_softmax": [node("LogSoftmax", "wide", "layer", axis=1)],
    "group_norm": [
        node("Reshape", "wide flat", "groups"),
        node("InstanceNormalization", "groups pair pair", "normalized"),
        node("Shape", "wide", "shape"),
        node("Reshape", "normalized shape", "layer"),
    ],
}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_quarter_of_the_arena_gives_the_same_outputs(layer):
    x = floats(1, 1, 45, 52)
    weights = {
        "widen": floats(16, 1, 3, 3),
        "taps": floats(16, 16, 4, 4),
        "narrow": floats(1, 16, 3, 3),
        "scales": SCALES,
        "pads": ints(0, 0, 3, 1, 0, 0, 2, 4),
        "flat": ints(0, 2, -1),
        "pair": floats(2),
    }
    nodes = [node("Conv", "x widen", "wide"), *LAYERS[layer], node("Conv", "layer narrow")]
    source = make_model(nodes, {"x": x}, weights).SerializeToString()
    whole = dunnage.Model(source, "cpu")
    expected = whole.run({"x": x})["y"]
    budget = whole.report.arena_bytes // 4
    fitted = dunnage.Model(source, "cpu", arena_budget=budget)
    actual = fitted.run({"x": x})["y"]
    assert fitted.report.arena_bytes <= budget
    tolerance = 1e-5 if layer == "group_norm" else 0
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


# Each takes "wide" to "layer" by way of sums over the whole picture.
STATISTICS = {
    "response_norm": [
        node("ReduceL2", "wide places", "lengths"),
        node("ReduceMean", "lengths channels", "mean"),
        node("Div", "lengths mean", "gains"),
        node("Mul", "wide gains", "layer"),
    ],
    "attention_across_channels": [
        node("Reshape", "wide heads", "queries"),
        node("Tanh", "queries", "keys"),
        node("Transpose", "keys", "columns", perm=[0, 2, 1]),
        node("MatMul", "queries columns", "products"),
        node("Mul", "products temperatures", "scores"),
        node("Softmax", "scores", "shares"),
        node("MatMul", "shares queries", "mixed"),
        node("Shape", "wide", "shape"),
        node("Reshape", "mixed shape", "layer"),
    ],
}


@pytest.mark.parametrize("precision", [None, "float16"])
@pytest.mark.parametrize("size", [(64, 80), (67, 79)], ids=["even", "ragged"])
@pytest.mark.parametrize("layer", STATISTICS)
def test_sums_over_a_picture_are_gathered_in_tiles(layer, size, precision):
    x = floats(1, 1, *size)
    weights = {
        "widen": floats(32, 1, 1, 1),
        "mix": floats(32, 32, 1, 1) / 8,
        "narrow": floats(1, 32, 1, 1),
        "places": ints(2, 3),
        "channels": ints(1),
        "heads": ints(2, 16, -1),
        "temperatures": floats(2, 1, 1) / 4096,
    }
    nodes = [
        node("Conv", "x widen", "first"),
        node("Conv", "first mix", "wide"),
        *STATISTICS[layer],
        node("Conv", "layer narrow"),
    ]
    source = make_model(nodes, {"x": x}, weights).SerializeToString()
    whole = dunnage.Model(source, "cpu", precision=precision)
    expected = whole.run({"x": x})["y"]
    budget = whole.report.arena_bytes // 6
    fitted = dunnage.Model(source, "cpu", precision=precision, arena_budget=budget)
    error = np.abs(fitted.run({"x": x})["y"] - expected).max()
    assert error <= (5e-3 if precision else 1e-5) * np.abs(expected).max()


def test_the_large_nodes_of_a_long_graph_get_more_tiles():
    """An upscaler's many layers are small, and its last few are large."""
    names = ["x", *(f"v{i}" for i in range(500))]
    nodes = [node("Conv", f"{a} same", b) for a, b in itertools.pairwise(names)]
    nodes += [node("Conv", f"{names[-1]} widen", "wide"), node("Conv", "wide narrow")]
    shapes = {"same": (1, 1), "widen": (256, 1), "narrow": (1, 256)}
    weights = {name: floats(*shape, 1, 1) for name, shape in shapes.items()}
    model = make_model(nodes, {"x": (np.float32, (1, 1, 512, 512))}, weights)
    plan = dunnage.Model(model.SerializeToString(), "cpu").plan(profile="discrete")
    assert plan.least_budget_bytes < plan.peak_bytes // 500


def test_a_table_of_distances_is_made_in_tiles_and_stays_unchecked():
    """The load's logarithm of 0 is thrown away, as in T5's position bias."""
    length = 1100
    x = floats(length, 4)
    nodes = [
        node("Range", "zero length one", "places"),
        node("Unsqueeze", "places last", "column"),
        node("Sub", "column places", "offsets"),
        node("Abs", "offsets", "distances"),
        node("Log", "distances", "logarithms"),
        node("Max", "logarithms zero", "table"),
        node("MatMul", "table x"),
    ]
    numbers = {"zero": 0, "one": 1, "length": length}
    weights = {name: np.float32(number) for name, number in numbers.items()} | {"last": ints(1)}
    source = make_model(nodes, {"x": x}, weights).SerializeToString()
    expected = dunnage.Model(source, "cpu", check_finite=True).run({"x": x})["y"]
    fitted = dunnage.Model(source, "cpu", check_finite=True, memory_budget=1 << 20)
    np.testing.assert_array_equal(fitted.run({"x": x})["y"], expected)


@pytest.mark.parametrize("precision", [None, "bfloat16"])
@pytest.mark.parametrize("tied", [False, True], ids=["alone", "tied"])
@pytest.mark.parametrize("shift", range(4))
def test_embeddings_are_gathered_from_the_file(tmp_path, shift, tied, precision):
    """The table lies at each alignment in turn, and a copy of one column takes 160 kB."""
    x = ints(7, -1, 39999, 0, 123).reshape(1, -1)
    nodes = [node("Gather", "table x", "rows"), node("Add", "rows bias")]
    weights = {"table": floats(40000, 8), "bias": floats(8)}
    if tied:
        nodes += [node("Transpose", "table", "head"), node("MatMul", "y head", "logits")]
    model = make_model(nodes, {"x": x}, weights, "y logits" if tied else "y")
    model.producer_name = "p" * (1 + shift)
    path = save(model, tmp_path)
    expected = dunnage.Model(path, "cpu", precision=precision).run({"x": x})
    fitted = dunnage.Model(path, "cpu", precision=precision, memory_budget=100_000)
    np.testing.assert_equal(fitted.run({"x": x}), expected)
    with pytest.raises(IndexError):
        fitted.run({"x": x + 1})


# Prints how much a field of the process's status grows by, from before the model to after its run.
GROWTH = """
import re, sys, dunnage, numpy as np
def read():
    return int(re.search(sys.argv[2] + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
device = dunnage.Device("cpu", threads=1)
before = read()
model = dunnage.Model(sys.argv[1], device, memory_budget=int(sys.argv[3]) or None)
model.run({"x": np.ones(model.inputs[0].shape, np.float32)})
print(read() - before)
"""

needs_linux = pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="it reads /proc")


def growth(path, field, budget):
    command = [sys.executable, "-c", GROWTH, path, field, str(budget)]
    return int(subprocess.run(command, capture_output=True, check=True).stdout)


@needs_linux
def test_tiles_lower_the_peak_of_the_process(tmp_path):
    """Each result has 64 MiB, and the input and the output have 1 MiB."""
    weights = {"a": floats(64, 1, 3, 3), "b": floats(64, 1, 3, 3), "c": floats(1, 64, 1, 1)}
    nodes = [
        node("Conv", "x a", "p", pads=[1] * 4),
        node("Conv", "p b", "q", pads=[1] * 4, group=64),
        node("Conv", "q c"),
    ]
    path = save(make_model(nodes, {"x": floats(1, 1, 512, 512)}, weights), tmp_path)
    assert growth(path, "VmHWM", 0) > 120 << 20
    assert growth(path, "VmHWM", 8 << 20) < 24 << 20


@needs_linux
def test_streamed_weights_cost_only_page_cache(tmp_path):
    """There are 64 MiB of them. Pages of a mapped file are not anonymous."""
    weights = {f"w{i}": np.full((2048, 2048), i + 1, np.float32) for i in range(4)}
    names = ["x", "p", "q", "r", "y"]
    nodes = [node("MatMul", f"{names[i]} w{i}", names[i + 1]) for i in range(4)]
    path = save(make_model(nodes, {"x": floats(8, 2048)}, weights), tmp_path)
    assert growth(path, "RssAnon", 0) > 60 << 20
    assert growth(path, "RssAnon", 8 << 20) < 20 << 20
