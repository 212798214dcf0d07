"""The memory planner: from buffers' lifetimes to offsets in one arena. It needs no device."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from . import _native

_VERDICTS = ("fits", "impossible", "not_found")


class PlanGap(NamedTuple):
    """During [lower, upper) a buffer needs no memory, or only its bytes [kept_from, kept_to)."""

    lower: int
    upper: int
    kept_from: int = 0
    kept_to: int = 0


class PlanBuffer(NamedTuple):
    """`size` bytes that are live during [lower, upper)."""

    lower: int
    upper: int
    size: int
    alignment: int | None = None  # The default is the plan's.
    name: str | None = None  # For messages. The default is its index.
    gaps: Sequence[PlanGap | tuple[int, int]] = ()  # In order of time, and not overlapping.
    pin: int | None = None  # The offset that it must have.
    hint: int | None = None  # Hints that form a whole, valid plan are the plan to beat.


_Buffers: TypeAlias = Iterable[PlanBuffer | Sequence[Any]]


@dataclass(frozen=True)
class Plan:
    offsets: tuple[int, ...]
    arena_bytes: int  # Where the highest buffer ends.
    lower_bound_bytes: int  # The most bytes that are live at once.
    no_reuse_bytes: int  # The sum of the sizes, each rounded up to its alignment.
    steps: int  # The effort that was spent.
    verdict: Literal["fits", "impossible", "not_found"]  # On the capacity.
    optimal: bool  # Proven: no smaller arena exists.


def count(name: str, value: int | None, least: int = 1) -> int:
    """A number as the library takes it, where zero asks for the default."""
    if value is not None and not hasattr(value, "__index__"):
        raise TypeError(f"{name} is a {type(value).__name__}; expected an integer")
    if value is not None and not least <= operator.index(value) < 2**64:
        raise ValueError(f"{name} is {value}; expected {least} to 2**64 - 1")
    return 0 if value is None else operator.index(value)


def _gap(given: Sequence[int]) -> tuple[int, ...]:
    lower, upper, kept_from, kept_to = PlanGap(*given)
    return lower, upper, count("kept_from", kept_from, 0), count("kept_to", kept_to, 0)


def _buffer(given: Sequence[Any]) -> tuple[object, ...]:
    lower, upper, size, alignment, name, gaps, pin, hint = PlanBuffer(*given)
    if pin is not None and hint not in (None, pin):
        raise ValueError(f"it has both the pin {pin} and the hint {hint}")
    return (
        (operator.index(lower), operator.index(upper)),
        (count("size", operator.index(size), 0), count("alignment", alignment)),
        name,
        tuple(map(_gap, gaps)),
        (count("offset", hint if pin is None else pin, 0), pin is not None, hint is not None),
    )


def _buffers(buffers: _Buffers) -> tuple[object, ...]:
    found: list[object] = []
    for given in buffers:
        try:
            found.append(_buffer(given))
        except (TypeError, ValueError) as error:
            raise type(error)(f"buffer {len(found)}: {error}") from None
    return tuple(found)


def _limits(alignment: int, capacity: int | None, largest_block: int | None) -> tuple[int, ...]:
    return (
        count("alignment", alignment),
        count("capacity", capacity),
        count("largest_block", largest_block),
    )


def _plan(figures: dict[str, Any]) -> Plan:
    figures["verdict"] = _VERDICTS[figures["verdict"]]
    return Plan(**figures)


def plan(
    buffers: _Buffers,
    /,
    *,
    alignment: int = 1,
    capacity: int | None = None,
    largest_block: int | None = None,
    effort: int | None = None,
    time_limit: float | None = None,
) -> Plan:
    """The smallest plan that `effort` steps find, or the first within `capacity`.

    A buffer is a PlanBuffer or its first fields, such as (lower, upper, size). None crosses a
    multiple of `largest_block`. The plan is always valid, but above the capacity unless its verdict
    is "fits". With a `time_limit`, in seconds, it depends on the machine.
    """
    if time_limit is not None and not time_limit > 0:
        raise ValueError(f"time_limit is {time_limit}; expected more than 0 seconds")
    nanoseconds = 0 if time_limit is None else math.ceil(min(time_limit * 1e9, 2**62))
    options = *_limits(alignment, capacity, largest_block), count("effort", effort), nanoseconds
    return _plan(_native.plan(_buffers(buffers), options, None))


def check_plan(
    buffers: _Buffers,
    offsets: Iterable[int],
    /,
    *,
    alignment: int = 1,
    capacity: int | None = None,
    largest_block: int | None = None,
) -> Plan:
    """The figures of a plan from any source. An invalid one raises ValueError, naming buffers."""
    problem = _buffers(buffers)
    given = tuple(count("an offset", operator.index(offset), 0) for offset in offsets)
    if len(given) != len(problem):
        raise ValueError(f"there are {len(given)} offsets for {len(problem)} buffers")
    return _plan(_native.plan(problem, (*_limits(alignment, capacity, largest_block), 0, 0), given))
