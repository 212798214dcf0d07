"""Sessions of ONNX Runtime that use the provider, and small seeded models of the usual kinds."""

import contextlib
from pathlib import Path

import dunnage.onnxruntime
import numpy as np
import onnxruntime
from onnx_decoders import Graph
from onnx_support import assert_matches, reference_session


def open_session(model, device="cpu", fallback=False, change=None, **provider):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(not fallback)))
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    dunnage.onnxruntime.add_provider(options, device, **provider)
    if change:
        change(options)
    source = model if isinstance(model, str | Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options, enable_fallback=0)


def assignment(session):
    """The sorted ops of each of the provider's parts, and those that it left."""
    parts, left = [], []
    for part in session.get_provider_graph_assignment_info():
        ops = sorted(node.op_type for node in part.get_nodes())
        if part.ep_name == dunnage.onnxruntime.PROVIDER:
            parts.append(ops)
        else:
            left += ops
    return sorted(parts), sorted(left)


@contextlib.contextmanager
def counting():
    """Afterwards the dict has what the provider's counters have gained."""
    gained, before = {}, dunnage.onnxruntime.counters()
    yield gained
    gained |= {name: now - before[name] for name, now in dunnage.onnxruntime.counters().items()}


def agree(model, feeds, device="cpu", **options):
    """Gives the session, which ran kernels and matched the CPU provider for each feed."""
    session, reference = open_session(model, device, **options), reference_session(model)
    for feed in feeds:
        with counting() as gained:
            found = session.run(None, feed)
        assert gained["kernels"] > 0
        for actual, expected in zip(found, reference.run(None, feed), strict=True):
            assert_matches(actual, expected)
    return session


def convolve(g, x, given, width, size=3, stride=1):
    weights = g.random.standard_normal((width, given, size, size)) / np.sqrt(given * size**2)
    y = g.Conv(x, weights, pads=[size // 2] * 4, strides=[stride] * 2)
    scale, variance = g.random.uniform(0.5, 1.5, (2, width))
    return g.BatchNormalization(y, scale, g.weight(width), g.weight(width), variance)


def resnet():
    g = Graph()
    x = g.Relu(convolve(g, g.input("image", ("batch", 3, "height", "width")), 3, 16, 7, 2))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for _ in range(2):
        y = g.Relu(convolve(g, g.Relu(convolve(g, x, 16, 8, 1)), 8, 8))
        x = g.Relu(g.Add(x, convolve(g, y, 8, 16, 1)))
    g.output("logits", g.Gemm(g.Flatten(g.GlobalAveragePool(x)), g.weight(16, 10), g.weight(10)))
    return g.model()


def encoder():
    g = Graph()
    ids, mask = (g.input(name, ("batch", "tokens"), np.int64) for name in ("ids", "mask"))
    places = g.Gather(g.weight(64, 32), g.Range(0, g.extent(ids, 1), 1))
    x = g.LayerNormalization(g.Add(g.Gather(g.weight(50, 32), ids), places), np.ones(32))
    bias = g.Mul(g.Sub(1.0, g.Cast(g.Unsqueeze(mask, [1, 2]), to=1)), -1e4)
    q, k, v = (
        g.Transpose(g.Reshape(g.MatMul(x, g.weight(32, 32)), [0, 0, 4, 8]), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    y = g.MatMul(g.Softmax(g.Add(g.Div(g.MatMul(q, k), 8**0.5), bias)), v)
    x = g.Add(x, g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, 32]))
    y = g.Add(g.MatMul(x, g.weight(32, 64)), g.weight(64))
    y = g.Mul(g.Mul(y, 0.5), g.Add(g.Erf(g.Div(y, 2**0.5)), 1.0))
    g.output("states", g.LayerNormalization(g.Add(x, g.MatMul(y, g.weight(64, 32))), np.ones(32)))
    return g.model()


def detector():
    """Its outputs' shapes depend on the picture."""
    g = Graph()
    x = convolve(g, g.input("image", (1, 3, "height", "width")), 3, 8, 3, 2)
    x = convolve(g, g.Mul(x, g.Sigmoid(x)), 8, 7, 3, 2)
    rows = g.Reshape(x, [1, 7, -1])
    boxes, scores = g.Split(rows, [4, 3], axis=1, outputs=2)
    boxes = g.Transpose(g.Abs(boxes), perm=[0, 2, 1])
    kept = g.NonMaxSuppression(boxes, g.Sigmoid(scores), [9], [0.3], [0.7], center_point_box=1)
    g.output("boxes", g.Gather(boxes, g.Gather(kept, 2, axis=1), axis=1))
    g.output("classes", g.Gather(kept, 1, axis=1))
    return g.model()
