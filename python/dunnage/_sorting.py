"""Finding the largest elements, and sorting. Equal elements keep their order, and −0 equals 0."""

from __future__ import annotations

from . import _native
from ._creation import empty
from ._functions import deliver
from ._indexing import resolve_axis
from ._operands import first_tensor, floats
from ._tensor import Operand, Tensor, queue, result
from ._views import reshape


def _extreme(x: Tensor, axis: int | None, keepdims: bool, smallest: bool) -> Tensor:
    rows, along = (reshape(x, -1), 0) if axis is None else (x, resolve_axis(axis, x.ndim))
    found = result(x, _native.argmax(queue(x), None, rows._handle, along, smallest))
    if not keepdims:
        return found.squeeze(along)
    return reshape(found, (1,) * x.ndim) if axis is None else found


def argmax(
    x: Tensor, /, axis: int | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """The position of the first maximum, or NaN. With no axis, in row-major order."""
    return deliver(_extreme(first_tensor(x), axis, keepdims, False), out)


def argmin(
    x: Tensor, /, axis: int | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    return deliver(_extreme(first_tensor(x), axis, keepdims, True), out)


def top_k(x: Tensor, k: int, /, axis: int = -1, *, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The `k` largest elements in falling order, or the smallest in rising order, and their
    positions. NaN is the largest of all."""
    on, axis = queue(x), resolve_axis(axis, first_tensor(x).ndim)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"k is {k}; expected 0 to {x.shape[axis]}, the extent of axis {axis}")
    values = empty((*x.shape[:axis], k, *x.shape[axis + 1 :]), x.dtype, device=x.device)
    indices = _native.top_k(on, None, values._handle, x._handle, axis, k, not largest)
    return values, result(x, indices)


def sort(x: Tensor, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """It is always stable, as is `argsort`."""
    axis = resolve_axis(axis, first_tensor(x).ndim)
    return top_k(x, x.shape[axis], axis, largest=descending)[0]


def argsort(
    x: Tensor, /, axis: int = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    on, axis = queue(x), resolve_axis(axis, first_tensor(x).ndim)
    return result(x, _native.top_k(on, None, None, x._handle, axis, x.shape[axis], not descending))


def nms(
    boxes: Operand,
    scores: Tensor,
    /,
    overlap: float,
    *,
    most: int | None = None,
    score_threshold: float | None = None,
) -> Tensor:
    """Non-maximum suppression of `boxes` [batch, boxes, 4], two opposite corners of each, by
    `scores` [batch, classes, boxes]. From the best down, a class chooses each box that scores more
    than `score_threshold`, unless its intersection with a chosen one is more than `overlap` of
    their union. Gives the numbers of the first `most` choices of each class, filled up with −1."""
    on, count = queue(scores), scores.shape[resolve_axis(-1, scores.ndim)]
    numbers = overlap, count if most is None else min(most, count)
    threshold = score_threshold is not None, score_threshold or 0
    chosen = _native.nms(on, None, floats(boxes, scores), scores._handle, *numbers, *threshold)
    return result(scores, chosen)
