"""The lexeme between two values or keys: punctuation, the first bytes of what comes next, and whitespace."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from lmfe_heal.caching import SHARED, shared_cache
from lmfe_heal.parsers.engine.dfa import ANY_BYTE, DfaState, Row, byte_table
from lmfe_heal.parsers.engine.protocol import Completion, End, LexerState, ending
from lmfe_heal.parsers.json_schema.logic import values
from lmfe_heal.parsers.json_schema.states.frames import JsonFrame

NUMBER = "#"
"""The label where a number starts. Unlike the other openers, its first byte is left to be read."""

OPENERS = {
    values.NULL: "null",
    values.TRUE: "true",
    values.FALSE: "false",
    values.STRING: '"',
    values.NUMBER: NUMBER,
    values.ARRAY: "[",
    values.OBJECT: "{",
}

_NUMBER_STARTS = byte_table(b"-0123456789")
_WHITESPACE = byte_table(b" \t\n\r")

_Paths = tuple[tuple[str, str], ...]
"""(what is left to read, label). A space stands for any whitespace."""


@shared_cache(1024)
def gap(lead: str, kinds: int, closer: str, limit: int) -> DfaState:
    """`lead`, then the opener of a value of one of these kinds; or else `closer`. Either may be empty."""
    before = f" {lead} " if lead else " "
    paths = [(before + opener, opener) for kind, opener in OPENERS.items() if kind & kinds]
    return _stage((*paths, *([(f" {closer}", closer)] if closer else [])), limit)


class _Gap(DfaState):
    """`room` is how much more whitespace may come. Class 1 is whitespace, and the rest lead `onward`."""

    __slots__ = ("_classes", "_onward", "_room", "_spaced", "exits", "followers", "is_final", "label")

    def __init__(
        self,
        classes: bytes,
        onward: tuple[_Gap, ...],
        room: int,
        label: Hashable,
        exits: dict[Hashable, bytes],
    ) -> None:
        self.known_row = None
        self._classes = classes
        self._onward = onward
        self._room = room
        self._spaced: _Gap | None = None
        self.label = label
        self.followers = _NUMBER_STARTS if label == NUMBER else ANY_BYTE if label else None
        self.is_final = self.followers is ANY_BYTE
        self.exits = exits
        """Each label that it can still end with, and the bytes to it."""

    def row(self) -> Row:
        """Kept only by `read`: a token of a hundred spaces reaches as many states, all for the collector."""
        if self._room and self._spaced is None:
            SHARED.charge(150)
            self._spaced = _Gap(self._classes, self._onward, self._room - 1, self.label, self.exits)
        return self._classes, (None, self._spaced, *self._onward)

    def read(self, data: bytes) -> LexerState | End | list[LexerState | End] | None:
        state: DfaState | None = self
        for byte in data:
            if state is not None and not state.is_final:
                state.known_row = state.row()
                state = state.step(byte)
        return super().read(data)

    def completions(self, frame: JsonFrame) -> Iterable[Completion]:  # type: ignore[override]
        closers = [(self.exits[closer], ending(closer, frame)) for closer in "]}" if closer in self.exits]
        return closers or [frame.complete_gap(self.exits)]

    def completion_key(self) -> Hashable:
        return self._onward, self.label


@shared_cache(2048)
def _stage(paths: _Paths, limit: int) -> _Gap:
    first, label = paths[0]
    exits: dict[Hashable, bytes] = {end: left.replace(" ", "").strip(NUMBER).encode() for left, end in paths}
    if not first:
        return _Gap(bytes(256), (), 0, label, exits)
    onward: dict[str, list[tuple[str, str]]] = {}
    for left, label in paths:
        left = left.lstrip(" ")
        if left != NUMBER:
            onward.setdefault(left[0], []).append((left[1:], label))
    classes = bytearray(_WHITESPACE)
    for number, char in enumerate(onward, 2):
        classes[ord(char)] = number
    targets = tuple([_stage(tuple(rest), limit) for rest in onward.values()])
    room, may_end = limit if first.startswith(" ") else 0, (f" {NUMBER}", NUMBER) in paths
    state = _Gap(bytes(classes), targets, room, NUMBER if may_end else None, exits)
    state.known_row = state.row()
    return state
