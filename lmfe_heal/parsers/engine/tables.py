"""The one place for what has been worked out for a parser.

Lexer states and frames never hold what follows them, so nothing here forms a cycle: dropping the parser frees
it all at once.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, TypeVar
from weakref import ref

from lmfe_heal.caching import Cache
from lmfe_heal.parsers.engine.protocol import End, Frame, LexerState, Move
from lmfe_heal.parsers.limits import DEFAULT_LIMITS, Limits
from lmfe_heal.parsers.metering import Meter, running

T = TypeVar("T")

_ENTRY_SIZE = 700
"""About what an entry takes, with the lexer state or the frames that were made for it."""

_MOST_ENTRIES = 20_000
"""A table is emptied at this length, which bounds the pause when it is freed."""


class Tables(Cache, Meter):
    """The kernel looks in `reads` and `moves`, and calls the method of that name for what is missing."""

    __slots__ = ("moves", "reads")  # The kernel finds these sooner than members of a dict.

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self.reads: dict[tuple[LexerState, bytes], Any] = {}
        self.moves: dict[tuple[Frame, Hashable], Move | list[Move]] = {}
        self.others: dict[Hashable, Any] = {}
        """Such as the first state, and a schema's constraints."""
        self._dependents: set[ref[Cache]] = set()

    def read(self, lexer: LexerState, data: bytes) -> LexerState | End | list[LexerState | End] | None:
        result = lexer.read(data)
        if lexer.is_shared and (type(result) is tuple or getattr(result, "is_shared", False)):
            self.keep(self.reads, (lexer, data), result)
        return result

    def move(self, frame: Frame, label: Hashable) -> Move | list[Move]:
        move = frame.after(label)
        if not frame.is_shared:
            return move
        if isinstance(move, list):
            return self.keep(self.moves, (frame, label), move, _ENTRY_SIZE * len(move))
        return self.keep(self.moves, (frame, label), move) if not move[1] or move[1][0].is_shared else move

    def alternatives(self, frame: Frame, label: Hashable) -> Sequence[Move]:
        moves = self.moves.get((frame, label)) or self.move(frame, label)
        return moves if isinstance(moves, list) else (moves,)

    def keep(self, table: dict[Any, Any], key: Hashable, value: T, size: int = 0) -> T:
        if len(table) > _MOST_ENTRIES:
            table.clear()
        self.charge(_ENTRY_SIZE + size)
        kept: T = table.setdefault(key, value)
        return kept

    def clear_too(self, cache: Cache) -> None:
        """For a cache that holds its frames, or whose growth it is charged for."""
        self._dependents.add(ref(cache))

    def clear(self) -> None:
        for table in (self.reads, self.moves, self.others):
            table.clear()
        for reference in self._dependents.copy():
            if (cache := reference()) is None:
                self._dependents.discard(reference)
            elif cache is not self:
                cache.clear()


class _NoTables(Tables):
    def new_job(self) -> None:
        return None

    def clear_too(self, cache: Cache) -> None:
        pass

    def keep(self, table: dict[Any, Any], key: Hashable, value: T, size: int = 0) -> T:
        return value


_NO_TABLES = _NoTables(DEFAULT_LIMITS)


def current_tables() -> Tables:
    """Those of the parser whose call is running."""
    tables = running.job.meter
    return tables if isinstance(tables, Tables) else _NO_TABLES
