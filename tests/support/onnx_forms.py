"""Models of one node, for tables of cases."""

import dunnage
import numpy as np
from onnx_support import make_model, node


def f32(*values):
    return np.array(values, np.float32)


def form(op, opset, *operands, outputs="y", **attributes):
    """One node. Its first operand is the graph's input, and the others are initializers."""
    names = ["-" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
    weights = {n: x for n, x in zip(names[1:], operands[1:], strict=True) if x is not None}
    inputs = {"x0": operands[0]}
    nodes = [node(op, " ".join(names), outputs, **attributes)]
    return make_model(nodes, inputs, weights, outputs, opset), inputs


def name_of(case):
    model = case[0]
    return f"{model.graph.node[0].op_type}-{model.opset_import[0].version}"


def run(model, inputs, device):
    return list(dunnage.Model(model.SerializeToString(), device=device).run(inputs).values())
