"""The lexeme between two values or keys: punctuation, the first bytes of what comes next, and whitespace."""

from __future__ import annotations

from functools import lru_cache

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
_WHITESPACE = b" \t\n\r"

_Paths = tuple[tuple[str, str], ...]
"""(what is left to read, label). A space stands for any whitespace."""


@lru_cache(maxsize=4096)
def gap(lead: str, kinds: int, closer: str, limit: int) -> Lexeme:
    """`lead`, then the opener of a value of one of these kinds; or else `closer`. Either may be empty."""
    before = f" {lead} " if lead else " "
    paths = [(before + opener, opener) for kind, opener in OPENERS.items() if kind & kinds]
    return _state((*paths, *([(f" {closer}", closer)] if closer else [])), limit, limit)


class _Gap(Lexeme):
    __slots__ = ("_limit", "_paths", "_room", "followers", "label")

    def __init__(self, paths: _Paths, room: int, limit: int) -> None:
        super().__init__()
        self._paths = paths
        self._room = room
        self._limit = limit
        self.label, self.followers = _ending(paths)

    def expand(self) -> Row:
        classes, onward = _moves(self._paths, self._limit)
        spaced = self._room > 0 and self._paths[0][0].startswith(" ")
        return classes, (None, _state(self._paths, self._room - 1, self._limit) if spaced else None, *onward)


_state = lru_cache(maxsize=32768)(_Gap)


@lru_cache(maxsize=4096)
def _ending(paths: _Paths) -> tuple[str | None, bytes | None]:
    if not paths[0][0]:
        return paths[0][1], ANY_BYTE
    return (NUMBER, _NUMBER_STARTS) if (f" {NUMBER}", NUMBER) in paths else (None, None)


@lru_cache(maxsize=4096)
def _moves(paths: _Paths, limit: int) -> tuple[bytes, tuple[Lexeme, ...]]:
    """Class 1 is whitespace. The classes after it lead to the states given."""
    onward: dict[str, list[tuple[str, str]]] = {}
    for left, label in paths:
        left = left.lstrip(" ")
        if left and left != NUMBER:
            onward.setdefault(left[0], []).append((left[1:], label))
    classes = bytearray(byte_table(_WHITESPACE))
    for number, char in enumerate(onward, 2):
        classes[ord(char)] = number
    return bytes(classes), tuple([_state(tuple(rest), limit, limit) for rest in onward.values()])
