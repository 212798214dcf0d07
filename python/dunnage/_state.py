"""What a model keeps from one run to the next."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

from . import _native

if TYPE_CHECKING:
    from ._model import Model
    from ._native import Handle


@dataclass(frozen=True)
class StateReport:
    """What a state holds on the device."""

    pairs: int
    paged_pairs: int
    tensor_bytes: int  # Of the other pairs.
    cache_bytes: int  # Of the cache, which the state shares with its forks.
    used_bytes: int  # Of its pages that any of them holds,
    shared_bytes: int  # and that several do.
    compilations: int  # By the model so far, for any state or none.


class State:
    """Outputs of a model that stay on the device, and are inputs of its next run.

    `Model.state` makes one, and `Model.run` takes it. A run that raises leaves it as it was.
    """

    def __init__(self, model: Model, handle: Handle) -> None:
        self.model = model
        self._handle = handle
        self._outputs = tuple(
            port.name
            for index, port in enumerate(model.outputs)
            if not _native.state_holds_output(handle, index)
        )

    def __del__(self) -> None:
        self.model._retired.append(self.__dict__.pop("_handle"))
        self.model._release_retired()

    def __repr__(self) -> str:
        return f"<dunnage.State of {self.report.pairs} pairs and {self.length} tokens>"

    def __copy__(self) -> State:
        return self.fork()

    def __deepcopy__(self, _: object) -> State:
        return self.fork()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a state stays on its device, and cannot be pickled")

    @property
    def length(self) -> int:
        """The tokens along the pairs' growing axis, padding included; 0 if none grows."""
        with self.model._guard.lock:
            return _native.state_length(self._handle)

    @property
    def report(self) -> StateReport:
        with self.model._guard.lock:
            return StateReport(**_native.state_report(self._handle))

    def fork(self) -> State:
        """Another state with the same content. They share its memory until one changes it."""
        with self.model._guard.lock:
            return State(self.model, _native.state_fork(self._handle))

    def truncate(self, length: int) -> None:
        """Keeps the first `length` tokens."""
        length = operator.index(length)
        with self.model._guard.lock:
            _native.state_truncate(self._handle, length)

    def reset(self) -> None:
        """Makes it as it was before its first run. The next may have another batch."""
        self.truncate(0)
