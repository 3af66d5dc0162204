"""Keeps the readings of an ambiguous text few."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import islice

Room = tuple[tuple[int, float], ...]
"""For each counter that is running: the least and the most that it still allows."""

_COMPARED = 16
"""Readings come in order, so one that covers another is near it. An exact count leaves many that don't."""


class Frontier:
    """Of two readings that differ only in their counters, one that allows no more than the other can go."""

    __slots__ = ("_rooms",)

    def __init__(self) -> None:
        self._rooms: dict[Hashable, dict[Room, None]] = {}

    def admits(self, position: Hashable, room: Room) -> bool:
        """Notes a reading, unless an earlier one covers it."""
        rooms = self._rooms.setdefault(position, {})
        if room in rooms or any(_covers(other, room) for other in islice(reversed(rooms), _COMPARED)):
            return False
        rooms[room] = None
        return True


def _covers(wide: Room, narrow: Room) -> bool:
    return all(a[0] <= b[0] and a[1] >= b[1] for a, b in zip(wide, narrow, strict=True))


def widest_first(room: Room) -> list[tuple[int, float]]:
    """A sort key under which a room comes before those that it covers."""
    return [(least, -most) for least, most in room]
