"""The dicts, lists and tuples that hold a fused function's arguments and results."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple


class Container(NamedTuple):
    """One without its items."""

    kind: type[Any]  # dict, list, tuple or a named tuple.
    keys: tuple[Any, ...]
    key_types: tuple[type[Any], ...]  # 1, 1.0 and True are equal, but do not act alike.

    def build(self, items: Iterable[object]) -> Any:  # noqa: ANN401
        if self.kind is dict:
            return dict(zip(self.keys, items, strict=True))
        return getattr(self.kind, "_make", self.kind)(items)


def open_container(value: object) -> tuple[Container, list[Any]] | None:
    """A container and its items; None for anything else."""
    if isinstance(value, Mapping):
        return Container(dict, tuple(value), tuple(map(type, value))), list(value.values())
    if not isinstance(value, list | tuple):
        return None
    kind = list if isinstance(value, list) else type(value) if hasattr(value, "_make") else tuple
    return Container(kind, tuple(range(len(value))), ()), list(value)


def refill(container: Any, content: Any) -> None:  # noqa: ANN401
    """Gives a dict or a list the items of another."""
    if isinstance(container, list):
        container[:] = content
    else:
        container.clear()
        container.update(content)
