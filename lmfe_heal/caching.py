"""One bound, in bytes, on all that the process remembers of parsers and masks.

Cached things hold each other: a mask keeps a pattern alive, and a step keeps masks. So they are not weighed
one by one. Whatever a cache may come to hold is charged when it is made, and once the charges pass the
capacity every cache is emptied, and grows again.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Protocol, TypeVar, cast
from weakref import ref

from lmfe_heal.errors import UsageError

F = TypeVar("F", bound=Callable[..., Any])


def _capacity() -> int:
    megabytes = os.environ.get("LMFE_HEAL_MEMORY_MAX_MB") or "160"
    if not megabytes.isdecimal():
        raise UsageError(f"LMFE_HEAL_MEMORY_MAX_MB must be a whole number, not {megabytes!r}")
    return int(megabytes) << 20


CAPACITY = _capacity()

charged = 0
"""Bytes since the caches were last emptied. Racing threads may lose a charge, which does no harm."""

generation = 0
"""How often they have been emptied. What can't be emptied in place is made anew once this has changed."""


class Holder(Protocol):
    def forget(self) -> None:
        """Drops all that can be worked out again. Another thread may be using it."""


_resets: list[Callable[[], None]] = []
_holders: set[ref[Holder]] = set()


def charge(size: int) -> None:
    global charged
    charged += size


def shared_cache(maxsize: int) -> Callable[[F], F]:
    """`lru_cache` for a module's function whose arguments or results may be large, and have been charged."""

    def decorate(function: F) -> F:
        cached = lru_cache(maxsize)(function)
        _resets.append(cached.cache_clear)
        return cast(F, cached)

    return decorate


def on_emptying(reset: F) -> F:
    _resets.append(reset)
    return reset


def track(holder: Holder) -> None:
    """Has it emptied with the rest, for as long as it lives."""
    _holders.add(ref(holder, _holders.discard))


def empty_all() -> None:
    global charged, generation
    charged, generation = 0, generation + 1
    for reset in _resets:
        reset()
    for reference in _holders.copy():
        if (holder := reference()) is not None:
            holder.forget()
