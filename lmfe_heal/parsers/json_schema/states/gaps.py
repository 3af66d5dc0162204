"""The lexeme between two values or keys: punctuation, the first bytes of what comes next, and whitespace."""

from __future__ import annotations

from collections.abc import Hashable

from lmfe_heal.caching import charge, shared_cache
from lmfe_heal.parsers.json_schema.logic import values
from lmfe_heal.parsers.lexeme import ANY_BYTE, Lexeme, Row, byte_table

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
def gap(lead: str, kinds: int, closer: str, limit: int) -> Lexeme:
    """`lead`, then the opener of a value of one of these kinds; or else `closer`. Either may be empty."""
    before = f" {lead} " if lead else " "
    paths = [(before + opener, opener) for kind, opener in OPENERS.items() if kind & kinds]
    return _stage((*paths, *([(f" {closer}", closer)] if closer else [])), limit)


class _Gap(Lexeme):
    """`room` is how much more whitespace may come. Class 1 is whitespace, and the rest lead `onward`."""

    __slots__ = ("_classes", "_onward", "_room", "_spaced", "followers", "label")

    def __init__(
        self, classes: bytes, onward: tuple[Lexeme, ...], room: int, label: Hashable, followers: bytes | None
    ) -> None:
        self.known_row = None
        self._classes = classes
        self._onward = onward
        self._room = room
        self._spaced: _Gap | None = None
        self.label = label
        self.followers = followers

    def row(self) -> Row:
        """Not kept: a token of a hundred spaces reaches as many states, all for the collector to scan."""
        if self._room and self._spaced is None:
            charge(120)
            self._spaced = _Gap(self._classes, self._onward, self._room - 1, self.label, self.followers)
        return self._classes, (None, self._spaced, *self._onward)


@shared_cache(2048)
def _stage(paths: _Paths, limit: int) -> Lexeme:
    first, label = paths[0]
    if not first:
        return _Gap(bytes(256), (), 0, label, ANY_BYTE)
    onward: dict[str, list[tuple[str, str]]] = {}
    for left, label in paths:
        left = left.lstrip(" ")
        if left != NUMBER:
            onward.setdefault(left[0], []).append((left[1:], label))
    classes = bytearray(_WHITESPACE)
    for number, char in enumerate(onward, 2):
        classes[ord(char)] = number
    targets = tuple([_stage(tuple(rest), limit) for rest in onward.values()])
    ending = (NUMBER, _NUMBER_STARTS) if (f" {NUMBER}", NUMBER) in paths else (None, None)
    state = _Gap(bytes(classes), targets, limit if first.startswith(" ") else 0, *ending)
    state.known_row = state.row()
    return state
