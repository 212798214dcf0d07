"""What a long call tells of its progress."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Watcher: TypeAlias = Callable[[int, int], object]
Progress: TypeAlias = Watcher | bool | None

_WIDTH = 30
_REDRAW_SECONDS = 0.05
_PATIENCE_SECONDS = 0.2  # A shorter call shows no bar unless it is asked to.


@contextmanager
def watching(progress: Progress) -> Iterator[Watcher | None]:
    """The caller's function, or one that draws a bar on standard error, which goes at the end."""
    if callable(progress):
        yield progress
        return
    if not (sys.stderr and sys.stderr.isatty() if progress is None else progress):
        yield None
        return

    due, drawn = time.monotonic() + (0 if progress else _PATIENCE_SECONDS), False

    def draw(done: int, total: int) -> None:
        nonlocal due, drawn
        if done < total and time.monotonic() >= due:
            due, drawn = time.monotonic() + _REDRAW_SECONDS, True
            bar = "#" * (done * _WIDTH // total)
            text = f"\r[{bar:{_WIDTH}}] {done / 1e6:,.0f} of {total / 1e6:,.0f} MB"
            print(text, end="", file=sys.stderr, flush=True)

    try:
        yield draw
    finally:
        if drawn:
            print("\r\033[K", end="", file=sys.stderr, flush=True)
