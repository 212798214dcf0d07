"""Attention, which never stores its scores."""

from __future__ import annotations

from . import _native
from ._operands import floats, integers
from ._tensor import Operand, Tensor, queue, result, target


def attention(
    q: Tensor,
    k: Operand,
    v: Operand,
    /,
    *,
    mask: Operand | None = None,
    causal: bool = False,
    scale: float | None = None,
    softcap: float | None = None,
    window: int | None = None,
    lengths: Operand | None = None,
    page_table: Operand | None = None,
    first_position: int | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """softmax(q @ kᵀ × scale + mask) @ v, for `q` [batch, heads, queries, size] and `k` and `v`
    [batch, key heads, keys, size]. A bool `mask` is true where a query sees a key, and a query
    that sees none gives zeros. `softcap` bounds the scores with a tanh.

    Each sequence has `lengths` keys. A row of `page_table` is a length and then pages of `k` and
    `v`, which are then [pages, page tokens, key heads, size]. The queries are a sequence's last
    tokens, unless `first_position` places them. With `causal` they see no later key, and with
    `window` none that many positions earlier, or more."""
    on = queue(q)
    if scale == 0 or window == 0:
        raise ValueError(f"{'scale' if scale == 0 else 'window'} is 0; give None for the default")
    handle = _native.attention(
        on,
        target(out),
        q._handle,
        floats(k, q),
        floats(v, q),
        None if mask is None else floats(mask, q),
        None if lengths is None else integers("lengths", lengths, q),
        None if page_table is None else integers("page_table", page_table, q),
        causal,
        scale or 0,
        softcap or 0,
        window or 0,
        first_position is not None,
        first_position or 0,
    )
    return result(q, handle, out)
