"""The options that say how a graph is compiled, for `Model` and `fuse`."""

from __future__ import annotations

import json
import math
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias, TypedDict

from . import _dtypes, _native
from ._plan import count

_REWRITES = _native.rewrites()


class Speeds(NamedTuple):
    """What times are predicted from. One that is None is that of a typical device of its kind."""

    float32_flops: float | None = None  # Of a large product; a multiply-add counts twice.
    float16_flops: float | None = None
    memory_bytes_per_second: float | None = None  # Read and written by a large copy.
    bus_bytes_per_second: float | None = None  # One way, from pinned host memory.
    kernel_seconds: float | None = None  # Of an empty kernel that waits for the one before.
    copy_bytes_per_second: float | None = None  # Of a large write from ordinary memory.
    wait_seconds: float | None = None  # To submit an empty kernel, and learn that it has run.


SpeedsLike: TypeAlias = "Speeds | Mapping[str, Any] | str | os.PathLike[str]"


def _speeds(given: SpeedsLike) -> Speeds:
    if isinstance(given, str | os.PathLike):
        with open(given, "rb") as file:
            try:
                return _speeds(dict(json.load(file)))
            except (TypeError, ValueError) as error:
                raise ValueError(f"{os.fspath(given)} is no file of speeds: {error}") from None
    named = given._asdict() if isinstance(given, Speeds) else given
    if isinstance(named, Mapping):
        named = named.get("speeds", named)  # The report of `dunnage doctor` has them there.
    if not isinstance(named, Mapping):
        raise TypeError(f"speeds is a {type(named).__name__}; expected Speeds, a dict or a path")
    for name, speed in named.items():
        if name not in Speeds._fields:
            raise ValueError(f"{name!r} is no speed; expected some of {list(Speeds._fields)}")
        if speed is not None and not (
            isinstance(speed, numbers.Real) and 0 < float(speed) < math.inf
        ):
            raise ValueError(f"{name} is {speed!r}; expected a number above 0")
    return Speeds(**named)


def _rewrite_bits(names: str | Iterable[str]) -> int:
    chosen = {names} if isinstance(names, str) else set(names)
    for name in chosen - {*_REWRITES, "all"}:
        raise ValueError(f"disabled_rewrites has {name!r}; expected some of {_REWRITES}, or 'all'")
    return sum(1 << bit for bit, name in enumerate(_REWRITES) if chosen & {name, "all"})


class GraphKeywords(TypedDict, total=False):
    """As `Model` and `fuse` take them. None asks for the default."""

    precision: _dtypes.DTypeLike | None
    check_finite: bool
    memory_budget: int | None
    arena_budget: int | None
    pinned_limit: int | None
    speeds: SpeedsLike | None
    disabled_rewrites: str | Iterable[str]


class GraphOptions(NamedTuple):
    """As the library takes them: 0 asks for the default."""

    precision: int
    check_finite: bool
    memory_budget: int
    arena_budget: int
    pinned_limit: int
    disabled_rewrites: int
    speeds: tuple[float, ...] | None

    def keywords(self) -> GraphKeywords:
        """Those that `graph_options` would make the same options of."""
        return {
            "precision": _dtypes.BY_CODE.get(self.precision),
            "check_finite": self.check_finite,
            "memory_budget": self.memory_budget or None,
            "arena_budget": self.arena_budget or None,
            "pinned_limit": self.pinned_limit or None,
            "speeds": Speeds(*(each or None for each in self.speeds)) if self.speeds else None,
            "disabled_rewrites": [
                name for bit, name in enumerate(_REWRITES) if self.disabled_rewrites >> bit & 1
            ],
        }


def graph_options(given: GraphKeywords) -> GraphOptions:
    known = list(GraphKeywords.__annotations__)
    for name in given.keys() - known:
        raise TypeError(f"there is no option {name!r}; those of a graph are {known}")
    pinned_limit, speeds = given.get("pinned_limit"), given.get("speeds")
    return GraphOptions(
        _dtypes.precision_code(given.get("precision")),
        bool(given.get("check_finite")),
        count("memory_budget", given.get("memory_budget")),
        count("arena_budget", given.get("arena_budget")),
        # No weight fits in one byte, so that pins none.
        1 if pinned_limit == 0 else count("pinned_limit", pinned_limit, 0),
        _rewrite_bits(given.get("disabled_rewrites", ())),
        None if speeds is None else tuple(float(speed or 0) for speed in _speeds(speeds)),
    )
