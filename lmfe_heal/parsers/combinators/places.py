"""A place is the frame of a combined parser: a point between two leaves, with all that follows it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.engine.dfa import byte_table
from lmfe_heal.parsers.engine.frontier import Frontier, Room
from lmfe_heal.parsers.engine.protocol import Completion, Frame, Move, ending
from lmfe_heal.parsers.metering import charge, check_time

Build = Callable[[list[Any]], Any]
"""Makes a group's value of the values of its parts."""

Bound = tuple[float, float]
"""The bytes that finish something from anywhere in it, and the bytes more for each `[` or `{`."""

_PLACE_SIZE = 700
_table_of = lru_cache(maxsize=256)(byte_table)


class Scope(NamedTuple):
    bound: Callable[[], Bound]
    """That of the whole parser."""
    special_tokens: Mapping[str, int]
    """The markers that the vocabulary has as special tokens."""
    places: WeakValueDictionary[Hashable, Place]
    path: tuple[Hashable, ...] = ()
    """Where in the tree of nodes. The rounds of a repeat have the same path, and differ in `room`."""
    room: Room = ()
    end_tokens: frozenset[str] = frozenset()
    """The names, among a node's `enders`, of those that end an output in the vocabulary."""
    go_to: Callable[[Hashable], Place] | None = None
    """The place of each state of the innermost `Machine`."""
    is_lasting: bool = False
    """Whether its places serve all parsers. See `Shared`."""

    def child(self, index: Hashable, *counters: tuple[int, float]) -> Scope:
        return Scope._make((*self[:3], (*self.path, index), self.room + counters, *self[5:]))

    def place(self, kind: Callable[..., Place], *arguments: Any) -> Place:
        """Places are made as they are reached, and a repeat comes back to the same ones."""
        key = self.path, self.room
        return self.places.get(key) or self.places.setdefault(key, kind(self, *arguments))


class Place(Frame):
    initials: frozenset[int] = frozenset()
    """The bytes that `start` may read first."""
    has_shortcut = False
    """Whether its `starts` read all that its ways on would, and more quickly."""
    has_all_initials = False
    """Whether its `initials` hold those of its ways on."""
    name_initials: frozenset[int] = frozenset()
    """The first bytes of the names of the special tokens that it may read first."""

    def __init__(self, scope: Scope) -> None:
        charge(_PLACE_SIZE)
        self.scope = scope
        if scope.is_lasting:
            self.signature, self.is_lasting = object(), True

    def onward(self) -> Sequence[Place]:
        """The places that it leads to without reading, the preferred first."""
        return ()

    def start(self) -> Move | None:
        """What reads on from here."""
        return None

    def starts(self) -> list[Move]:
        return [move] if (move := self.start()) else []

    def _reachable(self, is_last: Callable[[Place], bool] = attrgetter("has_shortcut")) -> Iterator[Place]:
        frontier, seen, pending = Frontier(), set[Place](), list[Place]([self])
        while pending:
            check_time()
            place = pending.pop()
            if frontier.admits(place.position(), room) if (room := place.room()) else place not in seen:
                seen.add(place)
                yield place
                if not is_last(place):
                    pending += reversed(place.onward())

    def after(self, label: Any) -> Move | list[Move]:
        return self._kept_moves if self.is_lasting else self._moves()

    @cached_property
    def _kept_moves(self) -> Move | list[Move]:
        return self._moves()

    def _moves(self) -> Move | list[Move]:
        moves = [move for place in self._reachable() for move in place.starts()]
        return moves[0] if len(moves) == 1 else moves

    @cached_property
    def first_initials(self) -> frozenset[int]:
        """The bytes that may be read next."""
        places = self._reachable(lambda place: place.has_shortcut or place.has_all_initials)
        return frozenset[int]().union(*{place.initials for place in places})

    @property
    def first_bytes(self) -> bytes | None:
        """The same as a `byte_table`, if there are any."""
        return _table_of(self.first_initials) if self.first_initials else None

    @cached_property
    def first_letters(self) -> frozenset[int]:
        """The same where special tokens stand as their names."""
        places = self._reachable(lambda place: False)
        return frozenset[int]().union(*[place.initials | place.name_initials for place in places])

    def completions(self, label: Any) -> Iterable[Completion]:
        """It goes by the tree and not by `after`, in which a repeat would offer rounds for ever."""
        onward = self.onward()
        return [(b"", ending(True, place)) for place in onward] if onward else super().completions(label)

    def most_needed(self, depth: int, openers: int) -> float:
        base, per_opener = self.scope.bound()
        return base + per_opener * openers

    def position(self) -> Hashable:
        return self.scope.path

    def room(self) -> Room:
        return self.scope.room


class Finish(Place):
    def start(self) -> Move:
        return ending(True)


class Fork(Place):
    def __init__(self, scope: Scope, unfold: Callable[[], Sequence[Place]]) -> None:
        super().__init__(scope)
        self._unfold = unfold

    def onward(self) -> Sequence[Place]:
        return self._onward

    @cached_property
    def _onward(self) -> Sequence[Place]:
        return self._unfold()


class Round(Fork):
    """Before a round of a repeat. Its last way on is the quickest to the end."""

    def onward(self) -> Sequence[Place]:
        return self._unfold()  # Kept, they would lead back to it.

    def completions(self, label: Any) -> Iterable[Completion]:
        return [(b"", ending(True, self.onward()[-1]))]


class Opening(Fork):
    """Before a group of parts."""


class Closing(Place):
    """After a group."""

    def __init__(self, scope: Scope, build: Build, then: Place) -> None:
        super().__init__(scope)
        self.build = build
        self.then = then

    def onward(self) -> Sequence[Place]:
        return (self.then,)


class Noted(Place):
    """Where a transcript takes a note."""

    def __init__(self, scope: Scope, note: Any, then: Place) -> None:
        super().__init__(scope)
        self.note = note
        self.then = then

    def onward(self) -> Sequence[Place]:
        return (self.then,)


class Transcribing(Opening):
    """Before a group whose value is made of notes, and not of its parts' values."""
