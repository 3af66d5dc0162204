"""Finds which leaf wrote which part of a text, for values and for prefills.

States keep no history, so that equal ones can share a mask. This does: it runs the readings side by side, in
order of preference, and of two that meet it keeps the first. So each part takes as much as it can.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from lmfe_heal.errors import PrefillError, UsageError
from lmfe_heal.parsers.combinators.leaves import Entry, Leaf
from lmfe_heal.parsers.combinators.places import Closing, Finish, Noted, Opening, Place, Transcribing
from lmfe_heal.parsers.engine.expectations import expected_at
from lmfe_heal.parsers.engine.frontier import Frontier
from lmfe_heal.parsers.engine.protocol import ending
from lmfe_heal.parsers.engine.state import State, any_of, start_of
from lmfe_heal.parsers.metering import allow_for_text, check_time

Notes = list[tuple[Any, str]]
"""Each note that was passed, with the text from there to the next."""

_Passed = tuple[Place, int, int]


class _Trail(NamedTuple):
    """The places passed, the last first. Each lasts from its own offset to that of the next."""

    place: Place
    offset: int
    earlier: _Trail | None


class _Reading(NamedTuple):
    state: State
    entry: Entry
    trail: _Trail


class Reader:
    def __init__(self, first: Place, *, lenient: bool) -> None:
        self._lenient = lenient
        self._first_states: dict[Leaf, State] = {}
        self.offset = 0
        self.readings: list[_Reading] = []
        self.finished: _Trail | None = None
        self._enter(first, None, Frontier())

    def read(self, data: bytes) -> bool:
        """Says whether some reading takes it all. A lenient one stops at the very byte that none takes."""
        allow_for_text(4 * len(data))  # It may go byte by byte.
        start = 0
        while start < len(data):
            check_time()
            end = start + 1 if self._lenient else self._next_boundary(data, start + 1)
            piece, start = data[start:end], end
            moved = [(state, *rest) for old, *rest in self.readings if (state := old.feed(piece))]
            if not moved:
                return False
            self.offset, self.readings, self.finished = self.offset + len(piece), [], None
            frontier = Frontier()
            for reading in map(_Reading._make, moved):
                self._keep(reading, frontier)
                if reading.state.can_end():
                    self._enter(reading.entry.then, reading.trail, frontier)
        return True

    def _next_boundary(self, data: bytes, start: int) -> int:
        """No leaf can end before a byte that nothing after it starts with."""
        letters = [reading.entry.then.first_letters for reading in self.readings]
        found = _any_of(frozenset[int]().union(*letters)).search(data, start)
        return found.start() if found else len(data)

    def notes(self, data: bytes) -> list[Notes]:
        """For each reading of `data`, which is all that it has read. A finished one comes first."""
        trails = [self.finished, *[reading.trail for reading in self.readings]]
        return [_notes(_passed(trail, len(data)), data) for trail in trails if trail]

    def _enter(self, first: Place, earlier: _Trail | None, frontier: Frontier) -> None:
        pending = [_Trail(first, self.offset, earlier)]
        while pending:
            check_time()
            trail = pending.pop()
            place = trail.place
            if not frontier.admits(place.position(), place.room()):
                continue
            if isinstance(place, Entry):
                if place.leaf not in self._first_states:
                    self._first_states[place.leaf] = place.leaf.alone(lenient=self._lenient)
                self._keep(_Reading(self._first_states[place.leaf], place, trail), frontier)
            elif isinstance(place, Finish):
                self.finished = trail
            pending += [_Trail(onward, self.offset, trail) for onward in reversed(place.onward())]

    def _keep(self, reading: _Reading, frontier: Frontier) -> None:
        if frontier.admits((reading.entry.position(), reading.state.identity()), reading.entry.room()):
            self.readings.append(reading)


@lru_cache(maxsize=256)
def _any_of(letters: frozenset[int]) -> re.Pattern[bytes]:
    return re.compile(b"[%s]" % re.escape(bytes(letters)) if letters else rb"\Z")


def resume(first: Place, prefill: bytes) -> State:
    """The state after text that the user wrote. Raises `PrefillError`."""
    reader = Reader(first, lenient=True)
    is_read = reader.read(prefill)
    read = prefill[: reader.offset]
    moves = [entry.leaf.start(entry.then, read[trail.offset :]) for _, entry, trail in reader.readings]
    state = any_of([start_of(move) for move in [*moves, reader.finished and ending(True)] if move])
    if is_read and state:
        return state
    if state is None:  # It stops inside the name of a special token.
        read = read[: reader.readings[0].trail.offset]
        state = resume(first, read)
    offset = len(read.decode(errors="ignore"))
    raise PrefillError(prefill.decode(errors="replace"), offset=offset, expected=expected_at(state))


def value_of(first: Place, text: str) -> Any:
    data = text.encode()
    # The strict reading comes first: leniently, a union's earlier part may take what a later part wrote.
    for lenient in (False, True):
        reader = Reader(first, lenient=lenient)
        if reader.read(data) and reader.finished:
            return _evaluate(reader.finished, data)
    raise UsageError(f"{text!r:.80} is not a whole output of this parser, so it has no value")


def _passed(last: _Trail | None, end: int) -> list[_Passed]:
    passed = []
    while last:
        passed.append((last.place, last.offset, end))
        end, last = last.offset, last.earlier
    return passed[::-1]


def _evaluate(last: _Trail, data: bytes) -> Any:
    passed = iter(_passed(last, len(data)))
    groups: list[list[Any]] = [[]]
    for place, start, end in passed:
        if isinstance(place, Transcribing):
            inside = list(_rest_of_group(passed))
            closing = inside[-1][0]
            assert isinstance(closing, Closing)
            groups[-1].append(closing.build(_notes(inside, data)))
        elif isinstance(place, Opening):
            groups.append([])
        elif isinstance(place, Closing):
            value = place.build(groups.pop())
            groups[-1].append(value)
        elif isinstance(place, Entry):
            groups[-1].append(place.leaf.value(data[start:end].decode()))
    return groups[0][0]


def _rest_of_group(passed: Iterator[_Passed]) -> Iterator[_Passed]:
    depth = 1
    while depth:
        yield (step := next(passed))
        depth += isinstance(step[0], Opening) - isinstance(step[0], Closing)


def _notes(passed: Iterable[_Passed], data: bytes) -> Notes:
    spans: list[list[Any]] = []
    for place, start, end in passed:
        if isinstance(place, Noted):
            spans.append([place.note, start, end])
        elif spans:
            spans[-1][2] = end
    return [(note, data[start:end].decode()) for note, start, end in spans]
