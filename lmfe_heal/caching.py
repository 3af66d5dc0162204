"""One bound, in bytes, on all that the process remembers of parsers and masks.

Whatever is remembered belongs to one `Cache`, which is charged its estimated size. Past the bound the oldest
caches are emptied, a few at a time. None takes a lock: losing an entry, or two threads making the same one,
changes no mask.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar, cast
from weakref import ref

from lmfe_heal.errors import UsageError

F = TypeVar("F", bound=Callable[..., Any])


def _capacity() -> int:
    megabytes = os.environ.get("LMFE_HEAL_MEMORY_MAX_MB") or "160"
    if not megabytes.isdecimal():
        raise UsageError(f"LMFE_HEAL_MEMORY_MAX_MB must be a whole number, not {megabytes!r}")
    return int(megabytes) << 20


CAPACITY = _capacity() * 7 // 10
"""The rest is for the holes that evicted entries leave in the heap."""

charged = 0
"""At least the size of all caches. Those that were dropped are taken off when it passes the capacity."""

chores: deque[Callable[[], None]] = deque()
"""Emptying that is due. Each call from the user does one, so that none pauses for long."""

_caches: dict[ref[Cache], None] = {}
"""Those that hold anything, the oldest first."""


class Cache:
    size = 0

    def charge(self, size: int) -> None:
        global charged
        if not self.size:
            _caches[ref(self, _drop)] = None
        self.size += size
        charged += size

    def clear(self) -> None:
        """Drops all that can be worked out again. Another thread may be using it."""
        raise NotImplementedError


def _drop(reference: ref[Cache]) -> None:
    _caches.pop(reference, None)


def make_room() -> None:
    global charged
    if charged > CAPACITY:
        caches = [cache for reference in list(_caches) if (cache := reference())]
        charged = sum([cache.size for cache in caches])
        for cache in caches:
            if charged <= CAPACITY - CAPACITY // 128:
                break
            charged -= cache.size
            cache.clear()
            _drop(ref(cache))
            cache.size = 0
    with suppress(IndexError):  # Another thread may take the last.
        chores.popleft()()


class _Shared(Cache):
    """What all parsers share: the terms and states of patterns, sets of numbers, punctuation."""

    def __init__(self) -> None:
        self.parts: list[Callable[[], None]] = []

    def clear(self) -> None:
        if not chores:
            chores.extend(self.parts)

    def part(self, clear: F) -> F:
        self.parts.append(clear)
        return clear


SHARED = _Shared()


def shared_cache(maxsize: int) -> Callable[[F], F]:
    """`lru_cache` for a function whose arguments or results may be large, and were charged to `SHARED`."""

    def decorate(function: F) -> F:
        cached = lru_cache(maxsize)(function)
        SHARED.part(cached.cache_clear)
        return cast(F, cached)

    return decorate
