"""Small ONNX models for tests, and the ways to run them."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper, parser

ROOT = Path(__file__).resolve().parents[2]
DEVICES = os.environ.get("DUNNAGE_TEST_DEVICES", "cpu,vulkan").split(",")
on_each_device = pytest.mark.parametrize("device", DEVICES)


def outside_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{path} is not there")
    return path


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def node(op, inputs, outputs="y", **attributes):
    """`inputs` and `outputs` are names between spaces, with "-" for an omitted one."""
    inputs, outputs = ([n.strip("-") for n in names.split()] for names in (inputs, outputs))
    return helper.make_node(op, inputs, outputs, **attributes)


def declare(name, like):
    """`like` is an array, or a type and a shape."""
    dtype, shape = like if isinstance(like, tuple) else (like.dtype, like.shape)
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def make_model(nodes, inputs, weights=None, outputs="y", opset=18):
    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, like) for name, like in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs.split()],
        [
            numpy_helper.from_array(np.asarray(array), name)
            for name, array in (weights or {}).items()
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def parse_model(graph):
    """From a graph in ONNX's textual syntax."""
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {graph}')


def save(model, folder, name="model.onnx"):
    path = folder / name
    path.write_bytes(model.SerializeToString())
    return path


def reference_session(model):
    """ONNX Runtime on a model or a path, computing each node as it is written."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model if isinstance(model, str | Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options)


def assert_matches(actual, expected, tolerance=1e-4):
    """The largest difference is within `tolerance` of the largest value."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    assert np.abs(actual - expected).max(initial=0) <= tolerance * np.abs(expected).max(initial=0)


def cli(*arguments, **options):
    command = [os.environ["DUNNAGE_CLI"], *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def cli_json(*arguments):
    finished = cli(*arguments, "--json")
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


def assert_one_line_failure(finished, *words, status=1):
    assert (finished.returncode, finished.stdout) == (status, ""), finished.stderr
    assert finished.stderr.count("\n") == 1, finished.stderr
    for word in words:
        assert word in finished.stderr, finished.stderr


def one_node(op, inputs, outputs="y", domain="com.microsoft", opset=23, **attributes):
    """A model of one node, and its feed. `inputs` are arrays, with None for an omitted one."""
    feed = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    names = " ".join(f"x{i}" if f"x{i}" in feed else "-" for i in range(len(inputs)))
    nodes = [node(op, names, outputs, domain=domain, **attributes)]
    model = make_model(nodes, feed, outputs=outputs.replace("-", ""), opset=opset)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, feed


def count_kernels(model, folder):
    return cli_json("plan", save(model, folder), "--device", "cpu")["kernels"]
