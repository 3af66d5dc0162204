"""A place is a point between two leaves, with all that follows it. Places are made as they are reached."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from lmfe_heal.caching import charge
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.combinators.choice import WHOLE, Deferred, any_of, first_bytes
from lmfe_heal.parsers.combinators.frontier import Frontier, Room
from lmfe_heal.parsers.combinators.threads import Thread
from lmfe_heal.parsers.lexeme import byte_table
from lmfe_heal.parsers.metering import check_time
from lmfe_heal.parsers.protocol import STATE_SIZE, State

if TYPE_CHECKING:
    from lmfe_heal.parsers.combinators.leaves import Leaf
    from lmfe_heal.parsers.combinators.nodes import Node

Build = Callable[[list[Any]], Any]
"""Makes a group's value of the values of its parts."""


class Scope(NamedTuple):
    root: Node
    special_names: frozenset[str] = frozenset()
    """The markers that the vocabulary has as special tokens."""
    path: tuple[int, ...] = ()
    """Where in the tree of nodes. The rounds of a repeat have the same path, and differ in `room`."""
    room: Room = ()

    def child(self, index: int, *counters: tuple[int, float]) -> Scope:
        return Scope(self.root, self.special_names, (*self.path, index), self.room + counters)


class Place(Deferred):
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.path, self.room = scope.path, scope.room

    def onward(self) -> Sequence[Place]:
        """The places that it leads to without reading, the preferred first."""
        return ()

    def start(self) -> Thread | State | None:
        """What reads on from here."""
        return None

    @cached_property
    def state(self) -> State:
        frontier, pending, readings = Frontier(), list[Place]([self]), []
        while pending:
            check_time()
            charge(STATE_SIZE)
            place = pending.pop()
            if frontier.admits(place.path, place.room):
                readings.append(place.start())
                pending += reversed(place.onward())
        state = any_of(readings)
        assert state is not None
        return state

    @cached_property
    def first_bytes(self) -> bytes:
        """A `byte_table` of what may be read next."""
        return byte_table(first_bytes(self.state))


class Finish(Place):
    def start(self) -> State:
        return WHOLE


class Entry(Place):
    """Before a leaf."""

    def __init__(self, leaf: Leaf, then: Place, scope: Scope) -> None:
        super().__init__(scope)
        self.leaf = leaf
        self.then = then

    def onward(self) -> Sequence[Place]:
        return (self.then,) if self.leaf.may_be_empty else ()

    def start(self) -> Thread | State | None:
        return self._start

    @cached_property
    def _start(self) -> Thread | State | None:
        return self.leaf.start(self.then, b"")


class Fork(Place):
    def __init__(self, unfold: Callable[[], Sequence[Place]], scope: Scope) -> None:
        super().__init__(scope)
        self._unfold = unfold

    def onward(self) -> Sequence[Place]:
        return self._onward

    @cached_property
    def _onward(self) -> Sequence[Place]:
        return self._unfold()


class Round(Fork):
    """Before a round of a repeat. Its last way on is the quickest to the end."""


class Opening(Fork):
    """Before a group of parts."""


class Closing(Place):
    """After a group."""

    def __init__(self, build: Build, then: Place, scope: Scope) -> None:
        super().__init__(scope)
        self.build = build
        self.then = then

    def onward(self) -> Sequence[Place]:
        return (self.then,)
