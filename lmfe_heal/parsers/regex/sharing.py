"""How equal states become one object, and how the memory of explored states stays bounded."""

from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar
from weakref import WeakValueDictionary

from lmfe_heal.caching import SHARED
from lmfe_heal.parsers.regex.limits import spend

T = TypeVar("T")

_alive: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
_PART_SIZE = 50


def interned(kind: Callable[..., T], *parts: Hashable) -> T:
    """`kind(*parts)`, the same object for as long as anything holds it.

    Racing threads may each get their own. That costs some sharing and changes no answer.
    """
    key = (kind, *parts)
    found: T | None = _alive.get(key)
    if found is None:
        spend(1)
        SHARED.charge(500 + (_PART_SIZE * len(parts[0]) if isinstance(parts[0], tuple | frozenset) else 0))
        found = _alive.setdefault(key, kind(*parts))
    return found


class Explored(Protocol):
    def forget(self) -> None:
        """Drops the links to other states. They can be computed again."""


MAX_EXPLORED = 8000  # Each keeps a few objects alive, and a full collection stops to scan them all.
_explored: deque[Explored] = deque()


def remember(state: Explored, weight: int = 1) -> None:
    """Call before a state keeps its moves. The oldest states give up theirs.

    Otherwise a live start state would hold every state that was ever reached from it.
    """
    SHARED.charge(400 * weight)
    _explored.extend([state] * min(weight, MAX_EXPLORED // 2))
    _forget_beyond(MAX_EXPLORED)


@SHARED.part
def _forget_beyond(count: int = 0) -> None:
    try:
        while len(_explored) > count:
            _explored.popleft().forget()
    except IndexError:  # Another thread took the last.
        pass
