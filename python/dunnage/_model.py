"""ONNX models."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar, Unpack

import numpy as np
import numpy.typing as npt

from . import _dtypes, _native, _transfer
from ._device import Device, get_device, tracing
from ._dtypes import DType
from ._forks import Guard
from ._options import GraphKeywords, SpeedsLike, graph_options
from ._report import Planned, Report, report_of, warn_if_unasked
from ._state import State
from ._tensor import Operand, Tensor

if TYPE_CHECKING:
    from ._native import Handle


_Inputs: TypeAlias = Mapping[str, Operand] | None
_Kept = TypeVar("_Kept")


class Port(NamedTuple):
    """An input or an output of a model, as its file declares it."""

    name: str
    dtype: DType | None
    shape: tuple[int | str | None, ...] | None  # An extent that is not fixed has a name, or None.
    optional: bool  # An input with an initializer.


def _ports(model: Handle, *, outputs: bool) -> tuple[Port, ...]:
    return tuple(
        Port(name, _dtypes.BY_CODE.get(dtype), shape, optional)
        for name, dtype, shape, optional, _ in _native.model_ports(model, outputs)
    )


def by_name(what: str, values: Mapping[str, Any] | None) -> Iterable[tuple[str, Any]]:
    if values is not None and not isinstance(values, Mapping):
        raise TypeError(f"{what} is a {type(values).__name__}; expected a dict by name")
    return () if values is None else values.items()


def encoded(name: str) -> bytes:
    if not isinstance(name, str):
        raise TypeError(f"the name {name!r} is no string")
    return name.encode(errors="surrogateescape")


class Model:
    """An ONNX model, from a path or from its bytes. Threads may share it; their runs take turns.

    It keeps the programs of the last `programs` sets of shapes that it ran with. Its random ops
    give new values in each run, in a sequence that `seed` decides. A run fails once its loops
    have taken `loop_limit` turns in all.

    A `precision` of float16 or bfloat16 stores and multiplies a float32 model in that type, and
    float32 runs a narrow model wide. With `check_finite`, a run is slow, and raises an error that
    names the first node whose result is not finite.

    A model that exceeds `memory_budget`, or whose arena exceeds `arena_budget`, is rewritten to
    fit, at the least cost in time that `speeds` predict. `disabled_rewrites` names those that must
    not be used, and `pinned_limit` bounds the host memory that streamed weights are pinned in.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes,
        device: Device | str | None = "auto",
        *,
        programs: int = 16,
        seed: int = 0,
        loop_limit: int = 1_000_000,
        **options: Unpack[GraphKeywords],
    ) -> None:
        self._options = graph_options(options)
        self._programs = operator.index(programs)
        if self._programs < 1:
            raise ValueError(f"programs is {programs}; expected 1 or more")
        self._seed = operator.index(seed)
        if not 0 <= self._seed < 2**64:
            raise ValueError(f"seed is {seed}; expected 0 to 2**64 - 1")
        self._loop_limit = operator.index(loop_limit)
        if not 1 <= self._loop_limit < 2**64:
            raise ValueError(f"loop_limit is {loop_limit}; expected 1 to 2**64 - 1")
        if isinstance(model, bytes | bytearray | memoryview):
            self._source: str | bytes = bytes(model)  # The library reads the weights from here.
            parsed = _native.model_parse(self._source)
        else:
            os.stat(os.fspath(model))  # Raises the exact kind of OSError.
            self._source = os.path.abspath(model)
            parsed = _native.model_open(model)
        self._parsed = parsed
        self.device = get_device(device)
        self.inputs = _ports(parsed, outputs=False)
        self.outputs = _ports(parsed, outputs=True)
        self.report: Report | None = None  # Of the last run.
        self._types = {port.name: port.dtype for port in self.inputs}
        self._shaping = {
            name for name, *_, shaping in _native.model_ports(parsed, False) if shaping
        }
        self._has_cuts = _native.model_has_cuts(parsed)
        self._runner = _native.runner_create(
            parsed, self.device._queue, self._programs, self._seed, self._loop_limit, self._options
        )
        self._guard = Guard()
        # A state learns of an error from its queue's last event, so no other thread may use that.
        self._state_queue = _native.queue_like(self.device._queue)
        self._retired: list[Handle] = []

    def __reduce__(self) -> tuple[object, ...]:
        reopen = functools.partial(
            type(self),
            programs=self._programs,
            seed=self._seed,
            loop_limit=self._loop_limit,
            **self._options.keywords(),
        )
        return reopen, (self._source, self.device)

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in side] for side in (self.inputs, self.outputs))
        return f"<dunnage.Model from {inputs} to {outputs} on {self.device}>"

    @property
    def compilations(self) -> int:
        """How many programs it has compiled so far."""
        with self._guard.lock:
            return _native.runner_compilations(self._runner)

    def _input(
        self, name: str, value: Operand, *, cuts: bool = False
    ) -> tuple[bytes, int, tuple[int, ...], object]:
        if isinstance(value, Tensor) and value.quantization is not None:
            raise ValueError(
                f"input {name!r} is quantized; use dequantize, or with_quantization(x, None)"
            )
        if isinstance(value, Tensor) and value.packing is not None:
            raise ValueError(f"input {name!r} is packed; use dequantize, or with_packing(x, None)")
        trace = tracing.get()
        if isinstance(value, Tensor) and (
            trace or (value.device is self.device and (cuts or name not in self._shaping))
        ):
            return encoded(name), value.dtype.code, value.shape, value._handle

        declared = self._types.get(name)
        untyped = declared is not None and not hasattr(value, "dtype")
        array = np.asarray(value, declared if untyped else None)
        if trace:
            return self._input(name, Tensor(_transfer.upload(trace.device, array), trace.device))
        dtype, stored = _transfer.stored_form(array, packed=True)
        return encoded(name), dtype.code, array.shape, stored

    def _inputs(
        self, inputs: _Inputs, *, cuts: bool = False
    ) -> tuple[tuple[bytes, int, tuple[int, ...], object], ...]:
        """With `cuts`, the run itself downloads what it needs on the host."""
        return tuple(
            self._input(name, value, cuts=cuts) for name, value in by_name("inputs", inputs)
        )

    def _chosen(self, outputs: Iterable[str] | None, state: State | None) -> tuple[str, ...]:
        offered = tuple(port.name for port in self.outputs) if state is None else state._outputs
        if outputs is None:
            return offered
        if isinstance(outputs, str):
            raise TypeError(f"outputs is a string; expected a list of names, as [{outputs!r}]")
        names = tuple(dict.fromkeys(outputs))
        if not names and state is None:
            raise ValueError("outputs is empty; expected one or more names")
        for name in names:
            if name not in offered:
                raise ValueError(f"there is no output {name!r}; expected some of {list(offered)}")
        return names

    def plan(
        self,
        inputs: _Inputs = None,
        /,
        *,
        dims: Mapping[str, int] | None = None,
        memory_budget: int | None = None,
        arena_budget: int | None = None,
        speeds: SpeedsLike | None = None,
        profile: str | None = None,
    ) -> Report:
        """What a run would take, and the least budgets, with nothing allocated or compiled.

        Inputs that are not given have the shapes of the file, whose named extents are in `dims`.
        Budgets and speeds that are given take the place of the model's own. So does the GPU that
        `profile` names, such as "rtx4090", which the machine need not have.
        """
        given = self._inputs(inputs)
        extents = tuple((encoded(name), extent) for name, extent in by_name("dims", dims))
        keywords = self._options.keywords()
        if memory_budget is not None:
            keywords["memory_budget"] = memory_budget
        if arena_budget is not None:
            keywords["arena_budget"] = arena_budget
        if speeds is not None:
            keywords["speeds"] = speeds
        options = graph_options(keywords)
        queue = self.device._queue if profile is None else _native.open_stand_in(profile)
        figures, graph = _native.model_plan(self._parsed, queue, given, extents, options)
        return report_of(figures, Planned(graph, (self._parsed, self._source, given)))

    def _take_report(self, figures: dict[str, Any]) -> None:
        before, self.report = self.report, report_of(figures)
        if before is None or before.whole_peak_bytes != self.report.whole_peak_bytes:
            warn_if_unasked(self.report, 4)

    def _run(
        self, inputs: _Inputs, chosen: Iterable[str] | None, keep: Callable[[Tensor], _Kept]
    ) -> dict[str, _Kept]:
        """`keep` saves each output from the arena, which the next run writes over."""
        names = self._chosen(chosen, None)
        cuts = self._has_cuts or names != self._chosen(None, None)
        given = self._inputs(inputs, cuts=cuts)
        queue = self.device._queue
        with self._guard.lock:
            if cuts:
                wanted = tuple(map(encoded, names))
                outputs, report = _native.runner_compute(self._runner, queue, given, wanted)
            else:
                outputs, report = _native.runner_run(self._runner, queue, given)
            self._take_report(report)
            return {
                name: keep(Tensor(output, self.device))
                for name, output in zip(names, outputs, strict=True)
            }

    def state(
        self,
        pairs: Mapping[str, str] | Iterable[tuple[str, str]] | None = None,
        *,
        dims: Mapping[str, int] | None = None,
    ) -> State:
        """A state for `run`, which keeps some outputs on the device as the next run's inputs.

        `pairs` names each such input and its output. By default `past_key_values.*` get
        `present.*`. They start as zeros: empty along an axis that grows, with the batch of the
        first run, and with any other extents that the file leaves open from `dims`.
        """
        listed = list(pairs.items() if isinstance(pairs, Mapping) else pairs or ())
        if pairs is not None and not listed:
            raise ValueError("pairs is empty; expected the names of inputs and their outputs")
        if any(isinstance(pair, str) or len(pair) != 2 for pair in listed):
            raise TypeError("pairs must be a dict from inputs to outputs, or a list of such pairs")
        # A name tells which side it is on, so a pair may come in either order.
        ordered = [
            (b, a) if b in self._types and a not in self._types else (a, b) for a, b in listed
        ]
        names = tuple((encoded(past), encoded(present)) for past, present in ordered)
        extents = tuple((encoded(name), extent) for name, extent in by_name("dims", dims))
        with self._guard.lock:
            return State(self, _native.state_create(self._runner, names, extents))

    def _release_retired(self) -> None:
        """A run in another thread may be using their cache. The next run then releases them."""
        if self._guard.lock.acquire(blocking=False):
            self._retired.clear()
            self._guard.lock.release()

    def _run_with(
        self,
        state: State,
        inputs: _Inputs,
        chosen: Iterable[str] | None,
        keep: Callable[[Tensor], _Kept],
    ) -> dict[str, _Kept]:
        if not isinstance(state, State):
            raise TypeError(f"state is a {type(state).__name__}; expected one from Model.state")
        if state.model is not self:
            raise ValueError("the state belongs to another model")
        names = self._chosen(chosen, state)
        given = self._inputs(inputs)
        with self._guard.lock:
            self._retired.clear()
            try:
                outputs, report = _native.state_run(
                    state._handle, self._state_queue, given, len(state._outputs)
                )
                self._take_report(report)
                named = dict(zip(state._outputs, outputs, strict=True))
                kept = {name: keep(Tensor(named[name], self.device)) for name in names}
                _native.state_wait(state._handle)
            except BaseException:
                _native.state_undo(state._handle)
                raise
            return kept

    def run(
        self,
        inputs: _Inputs = None,
        /,
        *,
        state: State | None = None,
        outputs: Iterable[str] | None = None,
    ) -> dict[str, npt.NDArray[Any]]:
        """The outputs by name. The first run with these shapes compiles the model for them.

        With a state, the inputs and the outputs lack those that it pairs. Without one, `outputs`
        names the only ones to compute, and inputs that those do not need may be left out.
        """
        if tracing.get() is not None:
            raise TypeError("a fused function cannot read a model's outputs; use run_on_device")
        if state is not None:
            return self._run_with(state, inputs, outputs, Tensor.numpy)
        return self._run(inputs, outputs, Tensor.numpy)

    def run_on_device(
        self,
        inputs: _Inputs = None,
        /,
        *,
        state: State | None = None,
        outputs: Iterable[str] | None = None,
    ) -> dict[str, Tensor]:
        """As `run`, but gives tensors, and waits only at a model's cuts and to keep a state whole.

        A fused function takes the model in.
        """
        if (trace := tracing.get()) is None:
            if state is not None:
                return self._run_with(state, inputs, outputs, Tensor.copy)
            return self._run(inputs, outputs, Tensor.copy)
        if state is not None:
            raise TypeError("a fused function cannot take a state")
        given = self._inputs(inputs)
        for port in self.inputs:
            if not port.optional and port.name not in (inputs or ()):
                raise ValueError(f"input {port.name!r} is missing")
        seed = self._seed + sum(kept is self for kept in trace.kept)  # Each call draws anew.
        trace.kept.append(self)
        built = _native.model_build(self._parsed, trace.graph, given, seed)
        named = dict(zip(self._chosen(None, None), built, strict=True))
        # An output may be an input or a weight. A copy that is not needed costs a graph nothing.
        return {
            name: Tensor(named[name], trace.device).copy() for name in self._chosen(outputs, None)
        }
