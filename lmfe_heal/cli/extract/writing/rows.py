"""What the formats have in common."""

from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple, Protocol

Line = dict[str, Any]
"""A record's result, as a line of JSONL has it."""


class Row(NamedTuple):
    """A result in one format."""

    number: int
    finish_reason: str
    key: str
    data: Any

    @property
    def has_failed(self) -> bool:
        return self.finish_reason in ("length", "error")


class ForeignRowError(Exception):
    """A file holds something that this command did not write."""


class Format(Protocol):
    header: bytes | None
    """What stands before the rows, or None if rows can't be appended. If they can, their data is bytes."""

    def row(self, result: Line) -> Row: ...

    def read(self, file: BinaryIO) -> Iterator[Row]:
        """Where rows can be appended, this leaves the file's position after the last whole one."""

    def write(self, file: BinaryIO, rows: Callable[[], Iterator[Row]]) -> None:
        """Writes a whole file."""
