"""JSON values in a hashable form whose `==` is JSON's equality."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lmfe_heal.parsers.metering import charge

# The kinds of value, as bits.
NULL, TRUE, FALSE, STRING, NUMBER, ARRAY, OBJECT = KINDS = (1, 2, 4, 8, 16, 32, 64)
ALL_KINDS = 127
CONTAINERS = ARRAY | OBJECT


class _Atom:
    """Python's own True and False won't do: they equal 1 and 0."""

    def __init__(self, kind: int) -> None:
        self.kind = kind


Value = Any
"""One of `ATOMS`, a str, an int, a float, a tuple (an array) or a frozenset of pairs (an object)."""

Position = Any
"""A key or an index."""

ATOMS = {kind: _Atom(kind) for kind in (NULL, TRUE, FALSE)}
FRESH = _Atom(0)
"""Stands for a value that is still to be written, and that will equal no other."""

_KIND_OF_TYPE = {str: STRING, int: NUMBER, float: NUMBER, tuple: ARRAY, frozenset: OBJECT}


def kind_of(value: Value) -> int:
    return _KIND_OF_TYPE.get(type(value)) or value.kind


def strings_in(value: Value) -> Iterator[str]:
    """All strings in a value, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, tuple | frozenset):
        for part in value:
            yield from strings_in(part)


def count_parts(value: Value, enough: int) -> int:
    """Stops once past `enough`. Parts may be shared, so a value that takes little room may be vast."""
    parts = [value]
    for part in parts:
        if len(parts) > enough:
            break
        if isinstance(part, tuple | frozenset):
            parts += part
    return len(parts)


class Written:
    """What an unfinished array or object holds so far. `members` is kept only where values are compared."""

    __slots__ = ("as_constraint", "keys", "members", "size")

    def __init__(self, size: int, keys: frozenset[str], members: tuple[tuple[Position, Value], ...]) -> None:
        self.size = size
        self.keys = keys
        self.members = members
        self.as_constraint: Any = None
        """For a set: what the next item must satisfy so as to differ."""

    def plus(self, position: Position, value: Value = None) -> Written:
        charge(60 * len(self.keys) + 8 * len(self.members))
        return Written(
            self.size + 1,
            self.keys | {position} if isinstance(position, str) else self.keys,
            self.members if value is None else (*self.members, (position, value)),
        )


NOTHING_WRITTEN = Written(0, frozenset(), ())
