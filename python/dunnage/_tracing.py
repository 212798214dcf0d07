"""From a function and the arguments of one call to a program, and from its outputs to results."""

from __future__ import annotations

from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass
from types import NoneType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from . import _native
from ._cache import Cache
from ._device import Device, Trace, tracing
from ._nesting import Container, open_container, refill
from ._options import GraphOptions
from ._ports import Layout, Meaning, flatten, put_together, take_apart
from ._tensor import Tensor, handle

if TYPE_CHECKING:
    from ._native import Handle


_PLAIN = (NoneType, int, float, str, bytes, np.generic)


class _TensorArgument(NamedTuple):
    layouts: tuple[Layout, ...]
    meaning: Meaning


class _CacheArgument(NamedTuple):
    signature: tuple[object, ...]


class _Constant(NamedTuple):
    value: object
    text: str = ""  # 1, 1.0 and True are equal, and so are 0.0 and -0.0, but their graphs differ.


@dataclass(frozen=True)
class _Given:
    """One of a call's objects."""

    position: int


def _is_constant(value: object) -> bool:
    if isinstance(value, (Tensor, Cache)):
        return False
    try:
        hash(value)  # A type may have a hash that its content defeats, as a mapping proxy's does.
    except TypeError:
        return False
    return not isinstance(value, tuple) or all(map(_is_constant, value))


class Call:
    """The objects in a call's arguments, each container before its items.

    The first is a dict of the arguments, by position or name. Calls with equal signatures share a
    program.
    """

    def __init__(self, arguments: tuple[object, ...], keywords: dict[str, object]) -> None:
        given: dict[int | str, object] = dict(enumerate(arguments))
        given.update(keywords)
        self.objects: list[Any] = [given]
        self.signature: list[object] = [Container(dict, tuple(given), ())]  # One for each object.
        self.inputs: list[Handle] = []  # The runs of memory that the tensors' pieces span.
        self._positions: dict[int, int] = {}  # By the objects' ids.
        for value in given.values():
            self._add(value)

    def _add(self, value: object) -> None:
        position = len(self.objects)
        self.objects.append(value)
        if _is_constant(value):
            self.signature.append(_Constant(value, repr(value)))
        elif (first := self._positions.setdefault(id(value), position)) != position:
            self.signature.append(_Given(first))
        elif isinstance(value, Tensor):
            pieces, meaning = take_apart(value._handle)
            flats, layouts = zip(*map(flatten, pieces), strict=True)
            self.inputs += flats
            self.signature.append(_TensorArgument(layouts, meaning))
        elif isinstance(value, Cache):
            self.signature.append(_CacheArgument(value._signature()))
        elif (opened := open_container(value)) is not None:
            self.signature.append(opened[0])
            for item in opened[1]:
                self._add(item)
        else:
            raise TypeError(
                f"an argument is a {type(value).__name__}; expected a tensor or a constant, "
                "or a dict, list or tuple of them"
            )

    def device(self) -> Device | None:
        for value in self.objects:
            if isinstance(value, (Tensor, Cache)):
                return value.device
        return None


class _StandIns:
    """What the function is called with while it is traced: an object for each of the call's."""

    def __init__(self, call: Call, graph: Handle, device: Device) -> None:
        self._call, self._graph, self._device = call, graph, device
        self.objects: list[Any] = []
        self.inputs: list[Handle] = []
        self._contents: dict[int, tuple[Container, list[Any]]] = {}  # At first, by position.
        self._add("")

    def _declare(self, name: str, argument: _TensorArgument) -> Tensor:
        pieces = []
        for part, layout in zip(("", "'s scale", "'s zero point"), argument.layouts, strict=False):
            flat = _native.graph_input(self._graph, name + part, layout.dtype, (layout.span,))
            self.inputs.append(flat)
            pieces.append(_native.restride(flat, layout.shape, layout.strides, layout.offset))
        return Tensor(put_together(pieces, argument.meaning), self._device)

    def _add(self, name: str) -> object:
        position = len(self.objects)
        entry = self._call.signature[position]
        self.objects.append(self._call.objects[position])
        if isinstance(entry, _Given):
            self.objects[position] = self.objects[entry.position]
        elif isinstance(entry, _TensorArgument):
            self.objects[position] = self._declare(name, entry)
        elif isinstance(entry, Container):
            names = (f"{name}[{key!r}]" if name else f"argument {key}" for key in entry.keys)
            items = [self._add(each) for each in names]
            self.objects[position] = entry.build(items)
            if position > 0:
                self._contents[position] = entry, items
        return self.objects[position]

    def call(self, function: Callable[..., object]) -> object:
        given = self.objects[0].items()
        keywords = {key: value for key, value in given if isinstance(key, str)}
        return function(*(value for key, value in given if key not in keywords), **keywords)

    def changed(self) -> Iterator[int]:
        """The positions of the dicts and lists whose items the function has changed."""
        for position, (container, items) in self._contents.items():
            now = open_container(self.objects[position])
            assert now is not None
            if now[0] != container or any(a is not b for a, b in zip(now[1], items, strict=True)):
                yield position


class _Built(NamedTuple):
    container: Container
    items: list[_Recipe]


@dataclass(frozen=True)
class _Output:
    index: int


# How to make what the function returned, or left in a container, from a later call and its outputs.
_Recipe: TypeAlias = _Output | _Given | _Constant | _Built


class _Outputs:
    """Finds recipes, and declares the outputs that they need."""

    def __init__(self, graph: Handle, call: Call, stand_ins: _StandIns) -> None:
        self._graph = graph
        self.meanings: list[Meaning] = []
        self._constants = {id(x) for x in call.objects if _is_constant(x)}
        pairs = enumerate(zip(call.signature, stand_ins.objects, strict=True))
        self._given = {
            id(x): _Given(i) for i, (entry, x) in pairs if not isinstance(entry, _Constant | _Given)
        }

    def _declare(self, x: Tensor) -> _Output:
        pieces, meaning = take_apart(x._handle)
        for number, piece in enumerate(pieces):
            _native.graph_output(self._graph, f"result {len(self.meanings)}.{number}", piece)
        self.meanings.append(meaning)
        return _Output(len(self.meanings) - 1)

    def recipe(self, value: object, *, returned: bool) -> _Recipe:
        """An argument stays the caller's own object, except that a `returned` tensor is new."""
        if id(value) in self._given and not (returned and isinstance(value, Tensor)):
            return self._given[id(value)]
        if isinstance(value, Tensor):
            return self._declare(value)
        # Another object could hold the graph's tensors, which mean nothing afterwards.
        if isinstance(value, _PLAIN) or id(value) in self._constants:
            return _Constant(value)
        return self.contents(value, returned=returned)

    def contents(self, value: object, *, returned: bool) -> _Built:
        if (opened := open_container(value)) is None:
            raise TypeError(
                f"a result is a {type(value).__name__}; expected a dunnage.Tensor, a number, "
                "text or None, or a dict, list or tuple of them"
            )
        return _Built(opened[0], [self.recipe(item, returned=returned) for item in opened[1]])


def _follow(recipe: _Recipe, call: Call, outputs: list[Tensor]) -> object:
    if isinstance(recipe, _Output):
        return outputs[recipe.index]
    if isinstance(recipe, _Given):
        return call.objects[recipe.position]
    if isinstance(recipe, _Constant):
        return recipe.value
    return recipe.container.build(_follow(item, call, outputs) for item in recipe.items)


@dataclass
class Program:
    handle: Handle
    outputs: list[Meaning]
    result: _Recipe
    changes: dict[int, _Built]  # The new contents of containers, by their positions in a call.
    updated: list[tuple[int, int]]  # The number of each state that is a call's input, and which.
    kept: list[object]  # The workspace knows their weights by address, so none may be used again.
    caches: list[int | Cache]  # The other states: arguments, by position, and captured caches.
    captured: dict[Cache, tuple[object, ...]]  # With the signatures that they had.

    def is_stale(self) -> bool:
        return any(cache._signature() != then for cache, then in self.captured.items())

    def _bind(self, call: Call) -> tuple[tuple[Handle, ...], tuple[Handle, ...]]:
        """The inputs and the states."""
        inputs = list(call.inputs)
        states: list[Handle] = []
        for each in self.caches:
            states += (call.objects[each] if isinstance(each, int) else each)._states()
        for number, index in self.updated:
            states.insert(number, call.inputs[index])
            inputs.remove(call.inputs[index])
        return tuple(inputs), tuple(states)

    def run(self, call: Call, device: Device, out: Tensor | None) -> object:
        for position in self.changes:
            if not isinstance(call.objects[position], list | MutableMapping):
                kind = type(call.objects[position]).__name__
                raise TypeError(f"the function stores into a {kind}, which cannot be changed")
        given: list[Handle | None] = [None] * sum(meaning.pieces for meaning in self.outputs)
        if out is not None:
            if self.result != _Output(0) or self.outputs[0].pieces > 1 or self.outputs[0].packing:
                raise ValueError("out is given, but the function's result is not one bare tensor")
            given[0] = handle(out)
        inputs, states = self._bind(call)
        pieces = _native.program_run(self.handle, device._queue, inputs, states, tuple(given))
        outputs = [Tensor(put_together(pieces, meaning), device) for meaning in self.outputs]
        for position, content in self.changes.items():
            refill(call.objects[position], _follow(content, call, outputs))
        return _follow(self.result, call, outputs) if out is None else out


def compile_call(
    function: Callable[..., object],
    call: Call,
    device: Device,
    workspace: Handle,
    options: GraphOptions,
) -> Program:
    graph = _native.graph_create(device._queue, workspace, options)
    stand_ins = _StandIns(call, graph, device)
    trace = Trace(device, graph, _native.graph_queue(graph), [], {})
    token = tracing.set(trace)
    try:
        returned = stand_ins.call(function)
    finally:
        tracing.reset(token)

    outputs = _Outputs(graph, call, stand_ins)
    result = outputs.recipe(returned, returned=True)
    changes = {
        i: outputs.contents(stand_ins.objects[i], returned=False) for i in stand_ins.changed()
    }
    numbers = (_native.graph_state_number(graph, flat) for flat in stand_ins.inputs)
    updated = sorted((number, index) for index, number in enumerate(numbers) if number >= 0)
    positions = {x: i for i, x in enumerate(call.objects) if isinstance(x, Cache)}
    return Program(
        _native.graph_compile(graph),
        outputs.meanings,
        result,
        changes,
        updated,
        trace.kept,
        caches=[positions.get(cache, cache) for cache in trace.caches],
        captured={cache: cache._signature() for cache in trace.caches if cache not in positions},
    )
