"""Locks that a forked child can take, whichever of its parent's threads held them."""

from __future__ import annotations

import os
import threading
import weakref


class Guard:
    """Has a `lock` that is free in a forked child, where the thread that held it does not exist."""

    __slots__ = ("__weakref__", "lock")

    def __init__(self) -> None:
        self.lock = threading.Lock()
        _guards.add(self)


_guards: weakref.WeakSet[Guard] = weakref.WeakSet()


def _renew_locks() -> None:
    for guard in _guards:
        guard.lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_locks)
