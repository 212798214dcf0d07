"""Times bidirectional recurrent layers against ONNX Runtime, on one CPU thread or on a device.

A layer has as many input features as hidden units. The two take turns, and each figure is the least
of its runs, in processor time on the CPU.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import dunnage
import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def layer(op: str, size: int) -> bytes:
    random = np.random.default_rng(0)
    sums = GATES[op] * size
    weights = [
        numpy_helper.from_array(random.standard_normal(shape, np.float32) * size**-0.5, name)
        for name, shape in {"w": (2, sums, size), "r": (2, sums, size), "b": (2, 2 * sums)}.items()
    ]
    node = helper.make_node(op, [*"xwrb"], ["y"], direction="bidirectional", hidden_size=size)
    if op == "GRU":
        node.attribute.append(helper.make_attribute("linear_before_reset", 1))
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["steps", "batch", size])
    graph = helper.make_graph([node], op, [x], [helper.make_empty_tensor_value_info("y")], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    return bytes(model.SerializeToString())


def least_times(clock: Callable[[], float], *calls: Callable[[], object]) -> list[float]:
    least = [np.inf] * len(calls)
    for _ in range(8):
        for i, call in enumerate(calls):
            start = clock()
            call()
            least[i] = min(least[i], clock() - start)
    return least


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", choices=GATES, default="LSTM")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    device = dunnage.Device(arguments.device, threads=1)
    clock = time.process_time if arguments.device == "cpu" else time.perf_counter
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1

    print("| Hidden units | Batch | Dunnage, ms | ONNX Runtime, ms |\n|---|---|---|---|")
    for size in 64, 128, 256, 512:
        file = layer(arguments.op, size)
        model, session = dunnage.Model(file, device), onnxruntime.InferenceSession(file, options)
        for batch in 1, 32:
            shape = arguments.steps, batch, size
            feed = {"x": np.random.default_rng(1).standard_normal(shape, np.float32)}
            np.testing.assert_allclose(model.run(feed)["y"], session.run(None, feed)[0], atol=1e-4)
            ours, theirs = least_times(
                clock, partial(model.run, feed), partial(session.run, None, feed)
            )
            print(f"| {size} | {batch} | {ours * 1e3:.2f} | {theirs * 1e3:.2f} |")


if __name__ == "__main__":
    main()
