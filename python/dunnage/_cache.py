"""A paged cache of attention's keys and values, and its sequences."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, SupportsIndex

from . import _dtypes, _native
from ._device import Device, default_device, tracing
from ._errors import OutOfRangeError
from ._forks import Guard
from ._operands import floats, integers
from ._tensor import Operand, Tensor, queue

if TYPE_CHECKING:
    from ._dtypes import DTypeLike
    from ._native import Handle

_FIRST_CAPACITY = 256


class Step(NamedTuple):
    """What `Cache.extend` gives for one run of a model. Each has a row for each sequence."""

    table: Tensor  # For `attention`: the new length, and then the pages.
    slots: Tensor  # For `Cache.append`: where each column's entries go, or -1.
    columns: tuple[int, ...]  # That of the row's first new token.


@dataclass(frozen=True)
class CacheReport:
    page_tokens: int
    pages: int  # Of each pool.
    used_pages: int  # Of those, the ones that some sequence holds,
    shared_pages: int  # and that several do.
    sequences: int
    page_bytes: int  # Of one page in all pools.
    bytes: int


def _positive(name: str, value: int | None) -> int:
    """An option as C takes it, where 0 is the default."""
    if value is not None and value <= 0:
        raise ValueError(f"{name} is {value}; expected 1 or more, or None")
    return value or 0


class Cache:
    """Pools of pages for `layers` layers, each with `heads` keys and values for a token.

    `dtype` is float16, bfloat16, float32 or int8. The pools begin with `pages` pages, and grow
    within `memory_budget` and the device's budget. A fused function may take a cache or capture
    one, and is traced again when the pools have grown or been trimmed.
    """

    def __init__(
        self,
        layers: int,
        heads: int,
        size: int,
        *,
        dtype: DTypeLike = _dtypes.float16,
        value_size: int | None = None,
        page_tokens: int | None = None,
        pages: int | None = None,
        memory_budget: int | None = None,
        device: Device | str | None = None,
    ) -> None:
        self.device, self.dtype = default_device(device), _dtypes.as_dtype(dtype)
        self.layers = layers
        self._guard = Guard()
        self._dropped: list[list[Handle]] = []  # Of sequences that were collected, in any thread.
        self._handle = _native.cache_create(
            self.device._queue,
            layers,
            heads,
            size,
            self.dtype.code,
            _positive("value_size", value_size),
            _positive("page_tokens", page_tokens),
            _positive("pages", pages),
            _positive("memory_budget", memory_budget),
        )
        self.page_tokens = _native.cache_report(self._handle)["page_tokens"]
        self._geometry = (self.dtype, layers, heads, size, value_size or size, self.page_tokens)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[Handle]:
        """Takes the lock, frees the sequences that were dropped, and gives the device's queue."""
        if tracing.get() is not None:
            raise RuntimeError(
                "a fused function can only append to a cache and read it; "
                "extend or change its sequences before the call"
            )
        with self._guard.lock:
            while self._dropped:
                self._dropped.pop().clear()
            yield self.device._queue

    def _pool(self, layer: int, *, values: bool) -> Tensor:
        if not -self.layers <= layer < self.layers:
            raise OutOfRangeError(f"layer is {layer}; the cache has {self.layers}")
        trace = tracing.get()
        with self._guard.lock:
            if trace is not None and self not in trace.caches:
                trace.caches[self] = _native.graph_cache(trace.graph, self._handle)
            source = self._handle if trace is None else trace.caches[self]
            return Tensor(_native.cache_pool(source, layer % self.layers, values), self.device)

    def _signature(self) -> tuple[object, ...]:
        """A program that was traced with one cache serves any whose signature is the same."""
        with self._guard.lock:
            return *self._geometry, _native.shape(_native.cache_pool(self._handle, 0, False))[0]

    def _states(self) -> list[Handle]:
        with self._guard.lock:
            return _native.cache_states(self._handle)

    def keys(self, layer: int, /) -> Tensor:
        """The pool [pages, page tokens, heads, size], until the pools grow or are trimmed."""
        return self._pool(layer, values=False)

    def values(self, layer: int, /) -> Tensor:
        """Likewise."""
        return self._pool(layer, values=True)

    def sequence(self) -> Sequence:
        """A new, empty one."""
        with self._changing():
            return Sequence(self, _native.sequence_create(self._handle))

    def restore(self, data: bytes, /) -> Sequence:
        """A new sequence from what `Sequence.save` gave, in any cache of this type and shape."""
        with self._changing() as on:
            return Sequence(self, _native.sequence_restore(on, self._handle, data))

    def extend(
        self,
        sequences: Iterable[Sequence | None],
        tokens: int | Iterable[int] = 1,
        /,
        *,
        width: int | None = None,
        capacity: int | None = None,
    ) -> Step:
        """Lengthens each sequence by `tokens`, or by its own number of them. None is an idle row.

        The step has `width` columns, by default the most tokens. A row with fewer has them last,
        unless its sequence stays shorter than that. The table has room for `capacity` tokens, by
        default a power of two from 256 on, so that its shape seldom changes. If the pool is full
        this raises MemoryError; after any failure every sequence is as it was.
        """
        rows = list(sequences)
        counts = list(tokens) if isinstance(tokens, Iterable) else [tokens] * len(rows)
        if len(counts) != len(rows):
            raise ValueError(f"tokens has {len(counts)} numbers for {len(rows)} sequences")
        for row in rows:
            if row is not None and not isinstance(row, Sequence):
                raise TypeError(f"expected a dunnage.Sequence or None, not {type(row).__name__}")
            if row is not None and row.cache is not self:
                raise ValueError("a sequence belongs to another cache")

        with self._changing() as on:
            batch = tuple(
                (None if row is None else row._live(), operator.index(count))
                for row, count in zip(rows, counts, strict=True)
            )
            ends = (_native.sequence_length(h) + count for h, count in batch if h is not None)
            usual = 1 << (max([_FIRST_CAPACITY, *ends]) - 1).bit_length()
            pages = -(-(_positive("capacity", capacity) or usual) // self.page_tokens)
            table, slots = (
                _native.create(on, _dtypes.int32.code, (len(rows), extent))
                for extent in (1 + pages, _positive("width", width) or max([0, *counts]))
            )
            columns = _native.cache_extend(on, batch, table, slots)
        return Step(Tensor(table, self.device), Tensor(slots, self.device), columns)

    def append(self, layer: int, slots: Operand, keys: Operand, values: Operand, /) -> None:
        """Writes a layer's new entries, each [batch, heads, tokens, size], at a step's slots."""
        writes = [(self.keys(layer), keys), (self.values(layer), values)]
        entries = [floats(x, pool) for pool, x in writes]
        at = integers("slots", slots, writes[0][0])
        for (pool, _), x in zip(writes, entries, strict=True):
            _native.append(queue(pool), pool._handle, at, x)

    def trim(self, pages: int = 0, /) -> None:
        """Shrinks the pools to `pages`, or to those in use. Earlier steps no longer hold."""
        with self._changing() as on:
            _native.cache_trim(on, self._handle, pages)

    @property
    def report(self) -> CacheReport:
        with self._changing():
            return CacheReport(**_native.cache_report(self._handle))

    def __reduce__(self) -> str:
        raise TypeError("a cache cannot be copied or pickled; save its sequences")

    def __repr__(self) -> str:
        return f"<dunnage.Cache of {self.layers} layers, {self.dtype}, on {self.device}>"


class Sequence:
    """Tokens in a cache. Get one from `Cache.sequence`, `Cache.restore` or `fork`."""

    __slots__ = ("__weakref__", "_box", "cache")

    def __init__(self, cache: Cache, handle: Handle) -> None:
        self.cache = cache
        self._box = [handle]  # Whoever empties it, under the cache's lock, frees the sequence.

    def _live(self) -> Handle:
        if not self._box:
            raise ValueError("the sequence was freed")
        return self._box[0]

    @property
    def length(self) -> int:
        with self.cache._guard.lock:
            return _native.sequence_length(self._live())

    def fork(self) -> Sequence:
        """Another with the same tokens. The two share each page until one appends to it."""
        with self.cache._changing():
            return Sequence(self.cache, _native.sequence_fork(self._live()))

    def truncate(self, length: SupportsIndex, /) -> None:
        """Keeps the first `length` tokens."""
        with self.cache._changing():
            _native.sequence_truncate(self._live(), operator.index(length))

    def save(self) -> bytes:
        """Its entries, for `Cache.restore`."""
        with self.cache._changing() as on:
            return _native.sequence_save(on, self._live())

    def free(self) -> None:
        """Gives its pages back now, as dropping it would."""
        with self.cache._changing():
            self._box.clear()

    def __del__(self) -> None:
        # Collection can happen while the cache is in use, so the cache frees it when it next is.
        self.cache._dropped.append(self._box)

    def __copy__(self) -> Sequence:
        return self.fork()

    def __deepcopy__(self, memo: object) -> Sequence:
        return self.fork()

    def __reduce__(self) -> str:
        raise TypeError("a sequence cannot be pickled; keep the bytes that its save() gives")

    def __repr__(self) -> str:
        state = f"of {self.length} tokens" if self._box else "freed"
        return f"<dunnage.Sequence {state}>"
