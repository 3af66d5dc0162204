"""How equal states become one object, and how the memory of explored states stays bounded."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

_alive: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()


def interned(kind: Callable[..., T], *parts: Hashable) -> T:
    """`kind(*parts)`, the same object for as long as anything holds it.

    Racing threads may each get their own. That costs some sharing and changes no answer.
    """
    key = (kind, *parts)
    found: T | None = _alive.get(key)
    if found is None:
        found = _alive.setdefault(key, kind(*parts))
    return found


class Explored(Protocol):
    def forget(self) -> None:
        """Drops the links to other states. They can be computed again."""


MAX_EXPLORED = 30_000
_explored: deque[Explored] = deque()


def remember(state: Explored) -> None:
    """Call before a state keeps its moves. The oldest state gives up its own.

    Otherwise a live start state would hold every state that was ever reached from it.
    """
    _explored.append(state)
    if len(_explored) > MAX_EXPLORED:
        _explored[0].forget()
        # Another thread may have taken that one meanwhile.
        _explored.popleft().forget()
