"""The CPU's side of the movement benchmark: NumPy, ONNX Runtime and, if installed, PyTorch.

Each runs on one thread, reads the same arrays and writes an output that exists already. NumPy
allocates them all, so they lie in huge pages as Dunnage's tensors do.
"""

import ctypes
import importlib.util
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
import onnxruntime
from movement_problem import HOT_POSITIONS, Problem, Timings
from numpy.typing import NDArray
from onnx import helper, numpy_helper

SAMPLES = 5
SLOW_SECONDS = 0.1  # A run this long varies too little to be worth repeating.

Array = NDArray[Any]
Run = Callable[[], object]


@dataclass(frozen=True)
class Operands:
    inputs: list[Array]
    indices: Array
    output: Array


def median_seconds(run: Run) -> float:
    samples: list[float] = []
    while len(samples) <= SAMPLES and (len(samples) < 2 or samples[-1] < SLOW_SECONDS):
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    return median(samples[1:])


def draw_indices(kind: str, count: int, random: np.random.Generator) -> Array:
    if kind == "shuffled":
        return random.permutation(count)
    if kind == "consecutive":
        return np.arange(count)
    return random.integers(min(count, HOT_POSITIONS) if kind == "hot" else count, size=count)


def window_of(problem: Problem) -> tuple[slice, ...]:
    return tuple(
        slice(crop, extent - crop, step)
        if step > 0
        else slice(extent - crop - 1, crop - 1 if crop else -extent - 1, step)
        for crop, extent, step in zip(problem.crops, problem.shape, problem.steps, strict=True)
    )


def result_of(problem: Problem, inputs: list[Array], indices: Array) -> Array:
    view = inputs[0][window_of(problem)].transpose(problem.order)
    if problem.op == "concat":
        return np.concatenate(inputs, problem.axis)
    if problem.op == "gather":
        return view.take(indices, problem.axis)
    if problem.op == "pad":
        mode: Any = problem.pad_mode
        return np.asarray(np.pad(view, [(margin, margin) for margin in problem.margins], mode))
    return view


def numpy_run(problem: Problem, data: Operands) -> Run:
    view = data.inputs[0][window_of(problem)].transpose(problem.order)
    if problem.op == "concat":
        return lambda: np.concatenate(data.inputs, problem.axis, out=data.output)
    if problem.op == "gather":
        # The default mode would copy the output once more.
        return lambda: view.take(data.indices, problem.axis, out=data.output, mode="clip")
    if problem.op == "pad":
        # It takes no output, so it has to allocate one.
        return lambda: result_of(problem, data.inputs, data.indices)
    return lambda: np.copyto(data.output, view)


def torch_run(problem: Problem, data: Operands) -> Run:
    import torch

    torch.set_num_threads(1)
    inputs = [torch.from_numpy(array) for array in data.inputs]
    indices, output = torch.from_numpy(data.indices), torch.from_numpy(data.output)
    window = tuple(
        slice(crop, extent - crop, abs(step))
        for crop, extent, step in zip(problem.crops, problem.shape, problem.steps, strict=True)
    )
    view = inputs[0][window].permute(problem.order)
    flipped = [place for place, axis in enumerate(problem.order) if problem.steps[axis] < 0]
    widths = [margin for margin in reversed(problem.margins) if margin for _ in range(2)]
    aten = torch.ops.aten
    if problem.op == "concat":
        return lambda: torch.cat(inputs, problem.axis, out=output)
    if problem.op == "gather":
        return lambda: torch.index_select(view, problem.axis, indices, out=output)
    if problem.op == "pad" and problem.pad_mode == "reflect":
        return lambda: aten.reflection_pad2d.out(view, widths, out=output)
    if problem.op == "pad":
        return lambda: aten.constant_pad_nd.out(view, widths, out=output)
    if flipped:
        return lambda: aten.flip.out(view, flipped, out=output)
    return lambda: output.copy_(view)


def onnx_nodes(problem: Problem) -> list[tuple[str, list[Any], dict[str, Any]]]:
    """A chain from the first input: each op, its constant inputs and its attributes."""
    nodes: list[tuple[str, list[Any], dict[str, Any]]] = []
    if any(problem.crops) or set(problem.steps) != {1}:
        window = window_of(problem)
        limits = [[part.start for part in window], [part.stop for part in window]]
        nodes.append(("Slice", [*limits, list(range(len(window))), problem.steps], {}))
    if problem.order != sorted(problem.order):
        nodes.append(("Transpose", [], {"perm": problem.order}))
    if problem.op == "pad":
        nodes.append(("Pad", [problem.margins * 2], {"mode": problem.pad_mode}))
    elif problem.op != "copy":
        nodes.append((problem.op.title(), [], {"axis": problem.axis}))
    return nodes or [("Identity", [], {})]


def onnx_runtime_run(problem: Problem, data: Operands) -> Run:
    arrays = data.inputs + ([data.indices] if problem.op == "gather" else [])
    feeds = {f"input{i}": array for i, array in enumerate(arrays)}
    value, *others = feeds
    nodes = []
    constants: list[Any] = []
    for op, arguments, attributes in onnx_nodes(problem):
        names = [f"{op}{i}" for i in range(len(arguments))]
        constants += map(numpy_helper.from_array, map(np.array, arguments), names)
        inputs = [value, *names, *(others if op in ("Concat", "Gather") else [])]
        nodes.append(helper.make_node(op, inputs, [op], **attributes))
        value = op

    *inputs_info, output_info = (
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in [*feeds.items(), (value, data.output)]
    )
    graph = helper.make_graph(nodes, problem.name, inputs_info, [output_info], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    output = data.output
    binding.bind_output(value, "cpu", 0, output.dtype, output.shape, output.ctypes.data)
    return lambda: session.run_with_iobinding(binding)


def memcpy_seconds(size: int) -> float:
    source, destination = np.ones(size, np.uint8), np.ones(size, np.uint8)
    return median_seconds(lambda: ctypes.memmove(destination.ctypes.data, source.ctypes.data, size))


def time_peers(problem: Problem, traffic: int) -> Timings:
    if problem.normalised or problem.op == "pixel_shuffle":
        raise SystemExit(f"{problem.name}: the CPU peers time only copy, pad, concat and gather")
    random = np.random.default_rng(1)
    inputs = [
        random.integers(256, size=shape, dtype=np.uint8).astype(problem.dtype, copy=False)
        for shape in problem.input_shapes
    ]
    indices = draw_indices(problem.indices, problem.shape[problem.axis], random)
    indices = indices[: problem.picks or None]
    expected = np.ascontiguousarray(result_of(problem, inputs, indices))
    data = Operands(inputs, indices, np.empty_like(expected))

    peers = {"NumPy": numpy_run, "PyTorch": torch_run, "ONNX Runtime": onnx_runtime_run}
    if importlib.util.find_spec("torch") is None:
        del peers["PyTorch"]
    seconds = {}
    for name, prepare in peers.items():
        data.output.fill(0)
        run = prepare(problem, data)
        seconds[name] = median_seconds(run)
        allocates = name == "NumPy" and problem.op == "pad"
        if not allocates and not np.array_equal(data.output, expected):
            raise SystemExit(f"{problem.name}, {problem.input_text}: {name} gave another result")
    return Timings(seconds, memcpy_seconds(traffic // 2))
