"""What a compiled graph takes."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native

if TYPE_CHECKING:
    from ._native import Handle


class Planned(NamedTuple):
    graph: Handle
    kept: object  # The owners of the memory that its constants lie in.


@dataclass(frozen=True)
class Report:
    """What one run of a compiled graph takes."""

    kernels: int  # A concat counts as one.
    barriers: int
    weights_bytes: int  # On the device.
    arena_bytes: int
    lower_bound_bytes: int
    no_reuse_bytes: int
    optimal: bool
    reuse_barriers: int  # Those that only the reuse of memory forces.
    blocks: int  # Of the arena.
    copied_bytes: int  # Written by kernels that only move elements.

    peak_bytes: int = 0  # All the device memory that it takes, but for states.
    whole_peak_bytes: int = 0  # With no budget.
    whole_arena_bytes: int = 0
    memory_budget: int | None = None
    arena_budget: int | None = None
    fitted: bool = False  # It was rewritten.
    fitted_to_free_memory: bool = False  # No budget was given, but the device had too little.
    resident_bytes: int = 0  # The same as weights_bytes.
    streamed_bytes: int = 0  # Weights that stay on the host.
    pinned_bytes: int = 0  # Of those.
    pinned_limit: int | None = None
    parked_bytes: int = 0  # Host memory for the tensors that wait there.
    crossing_bytes: int = 0  # Over the bus, with the inputs and the outputs.
    flops: float = 0.0
    extra_flops: float = 0.0  # Those of them that the budget costs.
    relative_time: float = 1.0  # As predicted, to that with no budget.
    predicted_seconds: float | None = None  # If speeds were given.

    # A search can take seconds, so it waits until its result is asked for.
    @cached_property
    def least_budget_bytes(self) -> int | None:
        """The least `memory_budget` that works. None unless the report is from `Model.plan`."""
        return self._least(arena=False)

    @cached_property
    def least_arena_bytes(self) -> int | None:
        """The same for `arena_budget`."""
        return self._least(arena=True)

    def _least(self, *, arena: bool) -> int | None:
        planned: Planned | None = vars(self).get("_planned")
        return None if planned is None else _native.graph_least(planned.graph, arena)

    def __getstate__(self) -> dict[str, Any]:
        names = [field.name for field in fields(self)] + ["least_budget_bytes", "least_arena_bytes"]
        return {name: getattr(self, name) for name in names}


def report_of(figures: dict[str, Any], planned: Planned | None = None) -> Report:
    for name in "memory_budget", "arena_budget", "pinned_limit", "predicted_seconds":
        figures[name] = figures[name] or None
    report = Report(**figures, resident_bytes=figures["weights_bytes"])
    vars(report)["_planned"] = planned
    return report


def warn_if_unasked(report: Report, stacklevel: int) -> None:
    """`stacklevel` is as the caller would give it to `warnings.warn`."""
    if report.fitted_to_free_memory:
        warnings.warn(
            f"the graph needs {report.whole_peak_bytes:,} bytes, so it was fitted to the "
            f"{report.memory_budget:,} that the device has free; give a memory_budget to choose",
            RuntimeWarning,
            stacklevel + 1,
        )
