"""Tables of answers about one grammar, within the process's bound on memory."""

from collections.abc import Hashable
from typing import Any, TypeVar

from lmfe_heal.caching import Cache

T = TypeVar("T")

_ENTRY_SIZE = 400


class Memo(Cache):
    """Any entry may be gone at any time, so none may be needed to make sense of another."""

    def __init__(self) -> None:
        self._tables: list[dict[Any, Any]] = []

    def table(self) -> dict[Any, Any]:
        self._tables.append({})
        return self._tables[-1]

    def keep(self, table: dict[Any, Any], key: Hashable, value: T, size: int = 0) -> T:
        self.charge(_ENTRY_SIZE + size)
        table[key] = value
        return value

    def clear(self) -> None:
        for table in self._tables:
            table.clear()
