"""PyTorch's side of the movement benchmark, on a CUDA device."""

from collections.abc import Callable
from functools import partial
from statistics import median
from time import monotonic

import torch
from movement_problem import HOT_POSITIONS, Problem, Timings
from torch.nn import functional

SAMPLES = 7
REPEATS = 12
WARM_UP_SECONDS = 0.2
PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}


def median_seconds(run: Callable[[], object]) -> float:
    """On the device. Each sample starts behind a busy GPU, so that launching is not timed."""
    samples = []
    for _ in range(SAMPLES + 2):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        for _ in range(3):
            run()
        start.record()
        for _ in range(REPEATS):
            run()
        end.record()
        end.synchronize()
        samples.append(float(start.elapsed_time(end)) / 1e3 / REPEATS)
    return median(samples[2:])


def warm_up(run: Callable[[], object]) -> None:
    """The GPU slows down while the host compiles."""
    end = monotonic() + WARM_UP_SECONDS
    while monotonic() < end:
        run()
        torch.cuda.synchronize()


def noise(shape: list[int], dtype: str) -> torch.Tensor:
    return (torch.rand(shape, device="cuda") * 255).to(getattr(torch, dtype))


def draw_indices(kind: str, count: int) -> torch.Tensor:
    if kind == "shuffled":
        return torch.randperm(count, device="cuda")
    if kind == "consecutive":
        return torch.arange(count, device="cuda")
    return torch.randint(HOT_POSITIONS if kind == "hot" else count, (count,), device="cuda")


def function_of(problem: Problem) -> Callable[..., torch.Tensor]:
    """The problem as a PyTorch user would write it."""
    window = tuple(
        slice(crop, extent - crop, abs(step))
        for crop, extent, step in zip(problem.crops, problem.shape, problem.steps, strict=True)
    )
    flipped = [axis for axis, step in enumerate(problem.steps) if step < 0]
    widths = [margin for margin in reversed(problem.margins) if margin for _ in range(2)]
    indices = draw_indices(problem.indices, problem.shape[problem.axis])[: problem.picks or None]
    scale, bias = torch.rand(2, 3, 1, 1, device="cuda")
    result_dtype = getattr(torch, problem.normalised or problem.dtype)
    is_view = any(problem.crops) or set(problem.steps) != {1}
    is_plain_copy = problem.op == "copy" and not is_view and problem.order == sorted(problem.order)

    def function(*inputs: torch.Tensor) -> torch.Tensor:
        if problem.op == "concat":
            return torch.cat(inputs, problem.axis)
        if is_plain_copy:
            return inputs[0].clone()
        x = inputs[0][window]
        x = (x.flip(flipped) if flipped else x).permute(problem.order)
        if problem.op == "pad":
            x = functional.pad(x, widths, PAD_MODES[problem.pad_mode])
        elif problem.op == "gather":
            x = x.index_select(problem.axis, indices)
        elif problem.op == "pixel_shuffle":
            x = functional.pixel_shuffle(x, 2)
        if problem.normalised:
            x = x.to(torch.float32, memory_format=torch.contiguous_format) * scale + bias
        return x.to(result_dtype).contiguous()

    return function


def time_peers(problem: Problem, traffic: int, with_compiler: bool) -> Timings:
    inputs = [noise(shape, problem.dtype) for shape in problem.input_shapes]
    eager = function_of(problem)
    functions = {"PyTorch eager": eager}
    if with_compiler:
        torch.compiler.reset()
        functions["torch.compile"] = compiled = torch.compile(eager, dynamic=False)
        torch.testing.assert_close(compiled(*inputs), eager(*inputs))

    source = noise([traffic // 2], "uint8")
    copy = partial(torch.empty_like(source).copy_, source)
    warm_up(copy)
    peers = {name: median_seconds(partial(peer, *inputs)) for name, peer in functions.items()}
    return Timings(peers, median_seconds(copy))
