"""Tensors in a block format, as the plain rows of bytes that pickles and programs hold."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from . import _native

if TYPE_CHECKING:
    from ._native import Handle

Packing: TypeAlias = tuple[str, int] | None  # The format, and the axis that its blocks run along.


def to_rows(x: Handle) -> tuple[Handle, Packing]:
    """A packed tensor's bytes, with the blocks along the last axis. Any other comes as it is."""
    if (found := _native.packing(x)) is None:
        return x, None
    name, axis, _ = found
    others = (other for other in range(len(_native.shape(x))) if other != axis)
    return _native.permute(_native.with_packing(x, None), (*others, axis)), (name, axis)


def from_rows(rows: Handle, packing: Packing) -> Handle:
    if packing is None:
        return rows
    name, axis = packing
    *others, last = range(len(_native.shape(rows)))
    return _native.permute(_native.with_packing(rows, name), (*others[:axis], last, *others[axis:]))
