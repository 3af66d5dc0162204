"""A state of the engine: a lexer state over a continuation, or a choice of several such readings."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from operator import is_
from typing import Any, NamedTuple

from lmfe_heal import kernel
from lmfe_heal.parsers.engine.frontier import Frontier, Room, widest_first
from lmfe_heal.parsers.engine.protocol import END, Bottom, End, Frame, LexerState, Move
from lmfe_heal.parsers.engine.tables import current_tables
from lmfe_heal.parsers.metering import check_time

Continuation = tuple[Frame, "Continuation"] | None
"""The stack of frames, the innermost first. States share its lower parts."""

BOTTOM: Continuation = (Bottom(), None)

_SHALLOW = 12
_LONGEST_READ = 256
"""Each lexeme copies the bytes that are left, so a long text is read in pieces."""


class State(NamedTuple):
    """A point in the output from which that can still be finished."""

    lexer: LexerState
    continuation: Any
    """A `Continuation`."""

    def __hash__(self) -> int:
        raise TypeError("a stack may be too deep to hash; use identity()")

    @staticmethod
    def after(move: Move, below: Continuation = BOTTOM) -> State:
        lexer, frames = move
        for frame in frames:
            below = frame, below
        return State(lexer, below)

    def feed(self, data: bytes) -> State | None:
        """The state after `data`, or None if it is rejected."""
        state, tables = self, current_tables()
        for start in range(0, len(data), _LONGEST_READ):
            piece = data[start : start + _LONGEST_READ]
            following: State | bool | None = kernel.feed(tables, state, piece)
            if following is False:
                following = (state.lexer if isinstance(state.lexer, Choice) else Choice([state])).feed(piece)
            if not isinstance(following, State):
                return None
            state = following
        return state

    def feed_special(self, name: str) -> State | None:
        """The state after a special token, or None if it is rejected."""
        return self.feed_special_if(name.__eq__)

    def feed_special_if(self, is_meant: Callable[[str], bool]) -> State | None:
        ready = [
            each for each in self.between_lexemes() if (name := each.lexer.special_name) and is_meant(name)
        ]
        return any_of([following for state in ready for following in state.ended(True)])

    def after_token(self) -> State:
        readings = self.readings()
        told = [state.lexer.after_token() for state in readings]
        if all(lexer is state.lexer for lexer, state in zip(told, readings, strict=True)):
            return self
        return any_of([State(lexer, below) for lexer, (_, below) in zip(told, readings, strict=True)]) or self

    def ended(self, label: Hashable) -> list[State]:
        """What follows if the lexeme ends here with this label."""
        found, tables, pending = [], current_tables(), [(label, self.continuation)]
        for label, (frame, below) in pending:
            for move in tables.alternatives(frame, label):
                state = State.after(move, below)
                if state.lexer.is_final:
                    pending.append((state.lexer.label, state.continuation))
                else:
                    found.append(state)
        return found

    def can_end(self) -> bool:
        return any(state.lexer is END for state in self.between_lexemes())

    def special_names(self) -> set[str]:
        """Those of the special tokens that may come next."""
        return {name for state in self.between_lexemes() if (name := state.lexer.special_name)}

    def readings(self) -> list[State]:
        return self.lexer.readings if isinstance(self.lexer, Choice) else [self]

    def between_lexemes(self) -> Iterator[State]:
        """Its readings, and those that they lead to without reading a byte."""
        pending = [*self.readings()]
        for state in pending:
            yield state
            if state.lexer.label is not None:
                pending += state.ended(state.lexer.label)

    def frames(self) -> Iterator[Frame]:
        """The innermost first."""
        below = self.continuation
        while below is not None:
            frame, below = below
            yield frame

    def is_common(self) -> bool:
        """Whether other outputs are likely to come to its very objects, which are few enough to hash."""
        lexer, below = self
        for _ in range(_SHALLOW):
            if below is None or not below[0].is_shared:
                break
            below = below[1]
        return below is None and (lexer.is_shared or lexer.known_row is not None)

    def as_move(self) -> Move:
        """Its lexer state, and its frames but the lowest."""
        return self.lexer, tuple(self.frames())[-2::-1]

    def identity(self) -> tuple[Hashable, Room]:
        """Equal only for states that allow the same. The first part leaves out their counters."""
        lexer, frames = self.lexer, list(self.frames())
        room = lexer.room() + tuple([counter for frame in frames for counter in frame.room()])
        return (lexer.position(), *[frame.position() for frame in frames]), room

    def most_needed(self, openers: int) -> float:
        """A bound on the bytes that a budget needs after any further text with so many `[` and `{`."""
        return max(
            sum([frame.most_needed(depth, openers) for depth, frame in enumerate(state.frames())])
            for state in self.readings()
        )

    def describe(self) -> str:
        """Where in the output it stands, in words for a person."""
        for state in self.readings():
            words = None
            for frame in state.frames():
                words = frame.describe(words)
            if words:
                return words
        return ""


class Choice(LexerState):
    """The readings of an ambiguous text, each with its own continuation. Equal choices share their masks."""

    __slots__ = ("_key", "is_shared", "readings")

    def __init__(self, readings: list[State]) -> None:
        self.readings = readings
        self._key = frozenset([state.identity() for state in readings])
        self.is_shared = all(_is_shared(state) for state in readings)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Choice) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def read(self, data: bytes) -> list[LexerState | End]:
        return []  # The kernel leaves a list to `feed`.

    def feed(self, data: bytes) -> State | None:
        tables = current_tables()
        following: State | None = tables.others.get((self, data))
        if following is None and (following := self._feed(data)) and self.is_shared:
            tables.keep(tables.others, (self, data), following, 400 * len(following.readings()))
        return following

    def _feed(self, data: bytes) -> State | None:
        tables = current_tables()
        moved = [kernel.feed(tables, state, data) for state in self.readings]
        if all(map(is_, moved, self.readings)):  # As inside a string.
            return State(self, None)
        if False not in moved:
            return any_of(moved)
        # Merging those that have read as much keeps the ways to split a token from multiplying.
        by_bytes_left = {0: list[State](), len(data): self.readings}
        while left := max(by_bytes_left):
            waiting = by_bytes_left.pop(left)
            for state in waiting if waiting is self.readings else _needed(waiting):
                check_time()
                found = state.lexer.read(data[-left:])
                for reading in found if isinstance(found, list) else [found] if found else []:
                    if isinstance(reading, LexerState):
                        by_bytes_left[0].append(State(reading, state.continuation))
                    else:
                        by_bytes_left.setdefault(len(reading[1]), []).extend(state.ended(reading[0]))
        return any_of(by_bytes_left[0])

    def landmarks(self) -> tuple[bytes, ...]:
        return tuple(sorted({word for state in self.readings for word in state.lexer.landmarks()}))


def _is_shared(state: State) -> bool:
    is_own = state.lexer.position() is state.lexer and not state.lexer.is_shared and not state.lexer.known_row
    return not is_own and all(frame.is_shared for frame in state.frames())


def any_of(states: Iterable[State | None]) -> State | None:
    """One state for them all, or None if there is none. A reading that is alone runs in the kernel."""
    readings = _needed([reading for state in states if state for reading in state.readings()])
    return State(Choice(readings), None) if len(readings) > 1 else next(iter(readings), None)


def start_of(moves: Move | list[Move], below: Continuation = BOTTOM) -> State:
    """The state that some first moves lead to."""
    states = [State.after(move, below) for move in (moves if isinstance(moves, list) else [moves])]
    start = any_of(
        [s for each in states for s in (each.ended(each.lexer.label) if each.lexer.is_final else [each])]
    )
    assert start is not None
    return start


def _merged(readings: list[State]) -> list[State]:
    """Makes one of those that differ only in the top frame, if that can stand for several."""
    kept: list[State] = []
    places: dict[tuple[LexerState, int], int] = {}
    for state in readings:
        if state.continuation is None:
            kept.append(state)
            continue
        lexer, (frame, below) = state
        if frame.merges and (place := places.setdefault((lexer, id(below)), len(kept))) < len(kept):
            both = frame.merged(kept[place].continuation[0])
            if both is not None:
                kept[place] = State(lexer, (both, below))
                continue
        kept.append(state)
    return kept


def _needed(readings: list[State]) -> list[State]:
    if len(readings) < 2:
        return readings
    frontier = Frontier()
    readings = _merged(readings)
    known = sorted(
        [(state.identity(), state) for state in readings], key=lambda pair: widest_first(pair[0][1])
    )
    return [state for identity, state in known if frontier.admits(*identity)]
