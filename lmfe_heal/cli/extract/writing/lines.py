"""JSONL and CSV. Such a file is its own checkpoint: a row counts once its last newline is there."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO

from lmfe_heal.cli.extract.numbers import to_json, to_text
from lmfe_heal.cli.extract.writing.columns import Column, cells_of
from lmfe_heal.cli.extract.writing.rows import ForeignRowError, Line, Row
from lmfe_heal.parsers.json_schema.decimals import WrittenFloat

# Terminals obey the first, some readers take the next two for line ends, and a surrogate has no UTF-8.
_ESCAPED = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@－＋＝＠]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_QUOTED = re.compile('[",;\t\r\n]')  # A spreadsheet may split at any of these, whatever we meant.


def is_start_of(opening: bytes, data: bytes) -> bool:
    """Whether a cut-off row began so. A power cut may leave zeros where the last bytes were to go."""
    return opening.startswith(data.rstrip(b"\0")[: len(opening)])


class _Lines:
    header: bytes | None = b""

    def write(self, file: BinaryIO, rows: Callable[[], Iterator[Row]]) -> None:
        file.write(self.header or b"")
        file.writelines(row.data for row in rows())


class Jsonl(_Lines):
    OPENING = b'{"record": '

    def row(self, result: Line) -> Row:
        text = _ESCAPED.sub(lambda found: f"\\u{ord(found[0]):04x}", to_json(result))
        return _row(result, text.encode() + b"\n")

    def read(self, file: BinaryIO) -> Iterator[Row]:
        return (_row(result, data) for result, data in self.results(file))

    def results(self, file: BinaryIO) -> Iterator[tuple[Line, bytes]]:
        file.seek(0)
        for data in file:
            if not data.endswith(b"\n") and is_start_of(self.OPENING, data):
                file.seek(-len(data), 1)
                return
            try:
                result = json.loads(data, parse_float=WrittenFloat) if data.startswith(self.OPENING) else {}
            except (ValueError, RecursionError):
                raise ForeignRowError from None
            if not (isinstance(result.get("record"), int) and result.keys() >= {"finish_reason", "key"}):
                raise ForeignRowError
            yield result, data


class Csv(_Lines):
    def __init__(self, columns: Sequence[Column], delimiter: str) -> None:
        self._columns = [column._replace(shape="text") for column in columns]
        self._delimiter = delimiter
        self._header = self.header = self._line([column.name for column in columns])
        # With no row below it, nothing is lost if it gives way to this one.
        self._other_header = re.compile(rb"record.line.finish_reason.*key\r\n")
        self._start = re.compile(rf"(\d+){delimiter}\d+{delimiter}(\w+){delimiter}".encode())
        self._end = re.compile(rf"{delimiter}([0-9a-f]{{12}})\r?\n".encode())

    def row(self, result: Line) -> Row:
        return _row(result, self._line(cells_of(self._columns, result)))

    def read(self, file: BinaryIO) -> Iterator[Row]:
        file.seek(0)
        if (header := file.read(len(self._header))) != self._header:
            header += file.read(1 << 20)
            if not (is_start_of(self._header, header) or self._other_header.fullmatch(header)):
                raise ForeignRowError
            file.seek(0)
            return
        lines, quotes = [], 0
        for line in file:
            lines.append(line)
            quotes += line.count(b'"')
            if quotes % 2 == 0 and line.endswith(b"\n"):
                data, lines = b"".join(lines), []
                start, end = self._start.match(data), self._end.search(line[-15:])
                if not (start and end):
                    raise ForeignRowError
                yield Row(int(start[1]), start[2].decode(), end[1].decode(), data)
        rest = b"".join(lines)
        # After an edit that leaves a quote open, many whole rows would pass for one that was cut off.
        if not re.match(rb"\d|\0|\Z", rest) or self._end.search(rest):
            raise ForeignRowError
        file.seek(-len(rest), 1)

    def _line(self, cells: Sequence[Any]) -> bytes:
        """Not by `csv.writer`, which fails on a zero byte in Python 3.10."""
        return (self._delimiter.join(map(_cell, cells)) + "\r\n").encode(errors="backslashreplace")


def _cell(value: Any) -> str:
    text = to_text(value)
    if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text


def _row(result: Line, data: bytes) -> Row:
    return Row(result.get("record", 0), result["finish_reason"], result.get("key", ""), data)
