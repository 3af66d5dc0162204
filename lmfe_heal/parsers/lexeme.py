"""Lexemes: the small byte automata whose masks are worth keeping."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Protocol


class Targets(Protocol):
    def __getitem__(self, byte_class: int, /) -> Lexeme | None: ...


Row = tuple[bytes, Targets]


def byte_table(members: Iterable[int]) -> bytes:
    """256 bytes, with 1 at each member and 0 elsewhere."""
    table = bytearray(256)
    for byte in members:
        table[byte] = 1
    return bytes(table)


ANY_BYTE = byte_table(range(256))
NO_MOVES: Row = (bytes(256), (None,))


class Lexeme:
    """One state of a deterministic automaton over bytes, from which it can still be finished.

    Masks are cached by a state's identity, so equal states should be one object across parsers.
    """

    __slots__ = ("__weakref__", "known_row")

    followers: bytes | None = None
    """Where the lexeme may end here: a `byte_table` with every byte that what follows may start with."""

    label: Hashable = None
    """How it ended, for whatever follows."""

    counts: bool = False
    """Whether arriving here adds one to the lexeme's length."""

    def __init__(self) -> None:
        self.known_row: Row | None = None

    def expand(self) -> Row:
        """Computes `row`. It runs on first use, so only the states that text reaches are built."""
        return NO_MOVES

    def row(self) -> Row:
        """(classes, targets): a byte leads to `targets[classes[byte]]`, which is None if it is rejected."""
        row = self.known_row
        if row is None:
            row = self.known_row = self.expand()
        return row

    def step(self, byte: int) -> Lexeme | None:
        classes, targets = self.known_row or self.row()
        return targets[classes[byte]]

    def fits(self, least: int, most: int | None) -> bool:
        """Whether it can be finished with a further length in this range. Only length limits ask."""
        raise NotImplementedError

    def stretches_from(self) -> int | None:
        """n, if the further lengths that finish it are known to be exactly n, n + 1 and so on."""
        return None
