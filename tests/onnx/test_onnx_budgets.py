"""Imported models under budgets, and what the process then takes."""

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
