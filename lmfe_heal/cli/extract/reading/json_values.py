"""Reads JSONL, and JSON that is an array of objects or several objects in a row."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from lmfe_heal.cli.extract.reading.records import LARGEST_VALUE, UNDECODED, Record
from lmfe_heal.cli.inputs import NOT_UTF8
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.json_schema.decimals import WrittenFloat

# NaN is how some tools write a gap.
_DECODER = json.JSONDecoder(parse_float=WrittenFloat, parse_constant=lambda _: None)
_TOO_MUCH = "is nested too deeply, or has too long a number"
# Files that were joined end to end have a byte-order mark at each seam.
_SPACE = re.compile("[\\s\ufeff]*")
_CUT_NUMBER = re.compile(r"[.eE+-]*\Z")
_LEAST_READ = 1 << 14


def read_jsonl(lines: Iterable[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if text := line.lstrip("\ufeff").strip():
            try:
                yield _record(number, text, _DECODER.decode(text))
            except json.JSONDecodeError as error:
                fault = f"is not JSON: {error.msg} (column {error.colno})"
                yield Record(number, fault=NOT_UTF8 if UNDECODED.search(text) else fault)
            except (ValueError, RecursionError):
                yield Record(number, fault=_TOO_MUCH)


def read_json(pieces: Iterator[str]) -> Iterator[Record]:
    """Raises for a fault of syntax, since nothing shows where the next record starts."""
    window = _Window(pieces)
    while window.peek():
        if not window.skip("["):
            yield window.record()
        elif not window.skip("]"):
            yield window.record()
            while not window.skip("]"):
                if not window.skip(","):
                    found = window.peek()
                    reason = f"found {found!r}, not ',' or ']'" if found else "the array is not closed"
                    raise _not_json(window.line, reason)
                yield window.record()


def _record(line: int, text: str, data: Any) -> Record:
    if UNDECODED.search(text):
        return Record(line, fault=NOT_UTF8)
    return Record(line, data) if isinstance(data, dict) else Record(line, fault="is not a JSON object")


def _not_json(line: int, reason: str) -> UsageError:
    return UsageError(f"line {line} of the records is not JSON: {reason}")


class _Window:
    """The part of a text that holds the next value."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces
        self._text, self._start = "", 0
        self.line = 1

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._start)
            assert space is not None
            self._advance(space.end())
            if self._start < len(self._text) or not self._widen():
                return self._text[self._start : self._start + 1]

    def skip(self, character: str) -> bool:
        is_there = self.peek() == character
        self._start += is_there
        return is_there

    def record(self) -> Record:
        self.peek()
        while True:
            try:
                data, end = _DECODER.raw_decode(self._text, self._start)
            except json.JSONDecodeError as error:
                line = self.line + self._text.count("\n", self._start, error.pos)
                # No word of JSON goes on past a line's end, so more text can't mend a fault before one.
                if self._text.find("\n", error.pos) >= 0 or not self._widen():
                    found = self._text[error.pos : error.pos + 30].partition("\n")[0]
                    raise _not_json(line, f"{error.msg}, found {found!r}") from None
            except (ValueError, RecursionError):
                raise UsageError(f"the record on line {self.line} {_TOO_MUCH}") from None
            else:
                if not (_CUT_NUMBER.match(self._text, end) and self._widen()):
                    record = _record(self.line, self._text[self._start : end], data)
                    self._advance(end)
                    return record

    def _advance(self, end: int) -> None:
        self.line += self._text.count("\n", self._start, end)
        self._start = end

    def _widen(self) -> bool:
        """Doubles what is left, so that a long value is parsed only a few times. False at the end."""
        parts = [self._text[self._start :]]
        if len(parts[0]) > LARGEST_VALUE:
            raise _not_json(self.line, f"a record does not end within {LARGEST_VALUE:,} characters")
        wanted = max(len(parts[0]), _LEAST_READ)
        while wanted > 0 and (piece := next(self._pieces, "")):
            parts.append(piece)
            wanted -= len(piece)
        if len(parts) > 1:
            self._text, self._start = "".join(parts), 0
        return len(parts) > 1
