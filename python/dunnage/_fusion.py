"""Running a function of tensors as one compiled graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, cast, overload

from . import _dtypes, _native
from ._cache import Cache
from ._device import Device, Trace, tracing
from ._forks import Guard
from ._operands import first_tensor
from ._options import GraphOptions, SpeedsLike, graph_options
from ._packing import Packing, from_rows, to_rows
from ._tensor import Tensor, handle

if TYPE_CHECKING:
    from ._native import Handle

Result = TypeVar("Result")

_PROGRAMS_KEPT = 32


@dataclass(frozen=True)
class Report:
    """What one run of a compiled graph takes."""

    kernels: int  # A concat counts as one.
    barriers: int
    weights_bytes: int
    arena_bytes: int
    lower_bound_bytes: int
    no_reuse_bytes: int
    optimal: bool
    reuse_barriers: int  # Those that only the reuse of memory forces.
    blocks: int  # Of the arena.
    copied_bytes: int  # Written by kernels that only move elements.


class _Meaning(NamedTuple):
    """What a tensor has besides its stored values. A graph's inputs and outputs have only those."""

    pieces: int  # The stored values, then any scale, then any zero point.
    axis: int
    block: int
    channels: int
    packing: Packing = None


def _take_apart(x: Handle) -> tuple[list[Handle], _Meaning]:
    channels, found = _native.channels(x), _native.quantization(x)
    if found is None:
        rows, packing = to_rows(x)
        return [rows], _Meaning(1, 0, 0, channels, packing)
    both, axis, block = found
    pieces = [_native.with_quantization(x, None), *(p for p in both if p is not None)]
    return pieces, _Meaning(len(pieces), axis, block, channels)


def _put_together(pieces: list[Handle], meaning: _Meaning) -> Handle:
    """Takes its pieces off the front of the list."""
    x, *found = (pieces.pop(0) for _ in range(meaning.pieces))
    if found:
        zero_point = found[1] if len(found) > 1 else None
        x = _native.with_quantization(x, (found[0], zero_point, meaning.axis, meaning.block))
    x = from_rows(x, meaning.packing)
    return x if meaning.channels < 0 else _native.with_channels(x, meaning.channels)


class _Layout(NamedTuple):
    """A view within the run of elements that it spans, which is what a program is given."""

    dtype: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    span: int


def _flatten(x: Handle) -> tuple[Handle, _Layout]:
    shape, strides = _native.shape(x), _native.strides(x)
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    offset = -sum(reach for reach in reaches if reach < 0)
    span = 0 if 0 in shape else 1 + sum(map(abs, reaches))
    flat = _native.restride(x, (span,), (1,), _native.offset(x) - offset)
    return flat, _Layout(_native.dtype(x), shape, strides, offset, span)


class _Argument(NamedTuple):
    layouts: tuple[_Layout, ...]
    meaning: _Meaning


class _CacheArgument(NamedTuple):
    first: int  # The position of the first argument that is this cache.
    signature: tuple[object, ...]


@dataclass
class _Program:
    handle: Handle
    results: list[_Meaning]
    container: type[Any] | None  # What held the function's results, unless there was only one.
    kept: list[object]  # The workspace knows their weights by address, so none may be used again.
    caches: list[int | Cache]  # Its states: arguments, by their positions, and captured caches.
    captured: dict[Cache, tuple[object, ...]]  # With the signatures that they had.

    def is_stale(self) -> bool:
        return any(cache._signature() != then for cache, then in self.captured.items())

    def states(self, arguments: tuple[Any, ...]) -> tuple[Handle, ...]:
        caches = (arguments[each] if isinstance(each, int) else each for each in self.caches)
        return tuple(state for cache in caches for state in cache._states())


def _declare(graph: Handle, position: int, argument: _Argument) -> Handle:
    pieces = []
    for number, layout in enumerate(argument.layouts):
        flat = _native.graph_input(
            graph, f"argument {position}.{number}", layout.dtype, (layout.span,)
        )
        pieces.append(_native.restride(flat, layout.shape, layout.strides, layout.offset))
    return _put_together(pieces, argument.meaning)


def _compile(
    function: Callable[..., object],
    device: Device,
    workspace: Handle,
    given: tuple[object, ...],
    signature: list[Any],
    options: GraphOptions,
) -> _Program:
    graph = _native.graph_create(device._queue, workspace, options)
    arguments = [
        Tensor(_declare(graph, i, each), device) if isinstance(each, _Argument) else given[i]
        for i, each in enumerate(signature)
    ]
    trace = Trace(device, graph, _native.graph_queue(graph), [], {})
    token = tracing.set(trace)
    try:
        returned = function(*arguments)
    finally:
        tracing.reset(token)

    several = isinstance(returned, tuple | list)
    results = []
    for i, each in enumerate(cast("list[Tensor]", returned if several else [returned])):
        pieces, meaning = _take_apart(handle(each))
        results.append(meaning)
        for number, piece in enumerate(pieces):
            _native.graph_output(graph, f"result {i}.{number}", piece)
    container = None if not several else list if isinstance(returned, list) else tuple
    positions = {given[s.first]: s.first for s in signature if isinstance(s, _CacheArgument)}
    caches = [positions.get(cache, cache) for cache in trace.caches]
    captured = {cache: cache._signature() for cache in trace.caches if cache not in positions}
    return _Program(_native.graph_compile(graph), results, container, trace.kept, caches, captured)


class Fused(Generic[Result]):
    """A function whose ops run as a graph, in the fewest passes. See `fuse`."""

    def __init__(
        self,
        function: Callable[..., Result],
        *,
        precision: _dtypes.DTypeLike | None = None,
        check_finite: bool = False,
        memory_budget: int | None = None,
        arena_budget: int | None = None,
        pinned_limit: int | None = None,
        speeds: SpeedsLike | None = None,
        disabled_rewrites: str | Iterable[str] = (),
    ) -> None:
        functools.update_wrapper(self, function)
        self._options = graph_options(
            precision=precision,
            check_finite=check_finite,
            memory_budget=memory_budget,
            arena_budget=arena_budget,
            pinned_limit=pinned_limit,
            speeds=speeds,
            disabled_rewrites=disabled_rewrites,
        )
        self._function = function
        self._programs: dict[tuple[Any, ...], _Program] = {}  # The most recently used is last.
        self._workspaces: dict[Device, Handle] = {}  # The programs share weights and an arena.
        self._guard = Guard()

    def _workspace(self, device: Device) -> Handle:
        if device not in self._workspaces:
            self._workspaces[device] = _native.workspace_create(device._queue)
        return self._workspaces[device]

    def _drop_oldest(self) -> None:
        # Released here, under the lock that guards the workspace, whoever else holds the record.
        del self._programs.pop(next(iter(self._programs))).handle
        used = {key[0] for key in self._programs}
        self._workspaces = {device: w for device, w in self._workspaces.items() if device in used}

    def _prepare(
        self, arguments: tuple[object, ...]
    ) -> tuple[_Program, Device, tuple[Handle, ...]]:
        device = first_tensor(*arguments).device
        inputs: list[Handle] = []
        signature: list[object] = []
        for argument in arguments:
            if isinstance(argument, Tensor):
                pieces, meaning = _take_apart(argument._handle)
                flats, layouts = zip(*map(_flatten, pieces), strict=True)
                inputs += flats
                signature.append(_Argument(layouts, meaning))
            elif isinstance(argument, Cache):
                first = next(i for i, each in enumerate(arguments) if each is argument)
                signature.append(_CacheArgument(first, argument._signature()))
            elif isinstance(argument, Hashable):
                signature.append(argument)
            else:
                raise TypeError(
                    f"an argument is a {type(argument).__name__}; expected a tensor or a constant"
                )

        # 1, 1.0 and True are equal, and so are 0.0 and -0.0, but they make different graphs.
        key = (device, *(s if isinstance(s, _Argument) else (s, repr(s)) for s in signature))
        program = self._programs.pop(key, None)
        if program is None or program.is_stale():
            workspace = self._workspace(device)
            program = _compile(
                self._function, device, workspace, arguments, signature, self._options
            )
        self._programs[key] = program
        if len(self._programs) > _PROGRAMS_KEPT:
            self._drop_oldest()
        return program, device, tuple(inputs)

    def report(self, *arguments: object) -> Report:
        """The passes and the memory that a call with these arguments takes. Runs nothing."""
        with self._guard.lock:
            return Report(**_native.program_report(self._prepare(arguments)[0].handle))

    def __call__(self, *arguments: object, out: Tensor | None = None) -> Result:
        """`out` takes the result, if that is one tensor. It is contiguous, and not quantized."""
        if tracing.get() is not None:
            returned = self._function(*arguments)
            if out is None:
                return returned
            out[...] = cast("Tensor", returned)
            return cast("Result", out)

        with self._guard.lock:
            program, device, inputs = self._prepare(arguments)
            outputs: tuple[Handle | None, ...] = (None,) * sum(m.pieces for m in program.results)
            if out is not None:
                if program.container or len(outputs) != 1 or program.results[0].packing:
                    raise ValueError(
                        "out is given, but the function's result is not one bare tensor"
                    )
                outputs = (handle(out),)
            states = program.states(arguments)
            pieces = _native.program_run(program.handle, device._queue, inputs, states, outputs)
        if out is not None:
            return cast("Result", out)
        results = [Tensor(_put_together(pieces, meaning), device) for meaning in program.results]
        return cast("Result", program.container(results) if program.container else results[0])


@overload
def fuse(
    function: Callable[..., Result],
    /,
    *,
    precision: _dtypes.DTypeLike | None = None,
    check_finite: bool = False,
    memory_budget: int | None = None,
    arena_budget: int | None = None,
    pinned_limit: int | None = None,
    speeds: SpeedsLike | None = None,
    disabled_rewrites: str | Iterable[str] = (),
) -> Fused[Result]: ...
@overload
def fuse(
    *,
    precision: _dtypes.DTypeLike | None = None,
    check_finite: bool = False,
    memory_budget: int | None = None,
    arena_budget: int | None = None,
    pinned_limit: int | None = None,
    speeds: SpeedsLike | None = None,
    disabled_rewrites: str | Iterable[str] = (),
) -> Callable[[Callable[..., Result]], Fused[Result]]: ...
def fuse(
    function: Callable[..., Result] | None = None,
    /,
    *,
    precision: _dtypes.DTypeLike | None = None,
    check_finite: bool = False,
    memory_budget: int | None = None,
    arena_budget: int | None = None,
    pinned_limit: int | None = None,
    speeds: SpeedsLike | None = None,
    disabled_rewrites: str | Iterable[str] = (),
) -> Fused[Result] | Callable[[Callable[..., Result]], Fused[Result]]:
    """Decorates a function of tensors, so that its chains of ops run as single passes.

    The function is traced once for each combination of its tensors' types, shapes and strides and
    of its other arguments' values. It returns a tensor, or a tuple or list of them, which come back
    contiguous. Tensors that it captures are read on each call; arrays and numbers only once.
    A `Cache` that it takes or captures is updated in place.
    All its shapes share one copy of each weight, and one arena.

    The options are as in `Model`. They cover the models and the fused functions that this one
    calls, whose own are not used.
    """
    decorate = functools.partial(
        Fused,
        precision=precision,
        check_finite=check_finite,
        memory_budget=memory_budget,
        arena_budget=arena_budget,
        pinned_limit=pinned_limit,
        speeds=speeds,
        disabled_rewrites=disabled_rewrites,
    )
    return decorate if function is None else decorate(function)
