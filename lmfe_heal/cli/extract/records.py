"""Reads JSONL and CSV. A record that can't be read keeps its place, with the reason."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

from lmfe_heal.cli.inputs import NOT_UTF8, refuse_utf16
from lmfe_heal.errors import UsageError

_DELIMITERS = ",;\t|"
_LAST_HEADER_LINE = 100
_UNDECODED = re.compile("[\ud800-\udfff]")


class RecordFormat(str, Enum):
    jsonl = "jsonl"
    csv = "csv"


_FORMATS = {
    ".jsonl": RecordFormat.jsonl,
    ".ndjson": RecordFormat.jsonl,
    ".csv": RecordFormat.csv,
    ".tsv": RecordFormat.csv,
}


@dataclass(frozen=True)
class Record:
    line: int
    """Where it starts in the file, from 1."""
    values: dict[str, Any] = field(default_factory=dict)
    """Those of the fields that were asked for. One that is missing is None."""
    fault: str | None = None


def read_records(
    path: Path, names: Sequence[str], format: RecordFormat | None, delimiter: str | None
) -> list[Record]:
    format = format or _FORMATS.get(path.suffix.lower())
    if format is None:
        raise UsageError(f"the name {path.name!r} does not say if it is JSONL or CSV; give --format")
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"can't read {str(path)!r}: {error.strerror}") from None
    refuse_utf16(data, str(path))
    text = data.decode("utf-8-sig", errors="surrogateescape")
    if not text.strip():
        return []
    lines = io.StringIO(text, newline=None).readlines()  # splitlines() would split inside records too.
    if format is RecordFormat.jsonl:
        return _read_jsonl(lines, names)
    return list(_read_csv(lines, names, delimiter))


def _read_jsonl(lines: list[str], names: Sequence[str]) -> list[Record]:
    # Files that were joined end to end have a byte-order mark at each seam.
    stripped = (line.lstrip("\ufeff").strip() for line in lines)
    records = [_json_record(number, line, names) for number, line in enumerate(stripped, 1) if line]
    readable = [record for record in records if not record.fault]
    if records and not readable:
        raise UsageError(
            f"JSONL has one JSON object on each line, but line {records[0].line} {records[0].fault}"
        )
    for name in names:
        if records and all(record.values[name] is None for record in readable):
            raise UsageError(f"no record has the field {name!r}")
    return records


def _json_record(number: int, line: str, names: Sequence[str]) -> Record:
    if _UNDECODED.search(line):
        return Record(number, fault=NOT_UTF8)
    try:
        data = json.loads(line, parse_constant=lambda _: None)  # NaN is how some tools write a gap.
    except json.JSONDecodeError as error:
        return Record(number, fault=f"is not JSON: {error.msg} (column {error.colno})")
    except (ValueError, RecursionError):
        return Record(number, fault="is nested too deeply, or has too long a number")
    if not isinstance(data, dict):
        return Record(number, fault="is not a JSON object")
    return Record(number, {name: _look_up(data, name) for name in names})


def _look_up(data: Any, name: str) -> Any:
    if name in data:
        return data[name]
    for key in name.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _read_csv(lines: list[str], names: Sequence[str], delimiter: str | None) -> Iterator[Record]:
    csv.field_size_limit(min(sys.maxsize, 2**31 - 1))
    header_line, delimiter, header = _find_header(lines, names, delimiter)
    columns = {name: _columns_named(name, header) for name in names}
    for name, found in columns.items():
        if len(found) > 1:
            raise UsageError(f"the header on line {header_line} has {len(found)} columns named {name!r}")
    width = _width(header)
    for number, cells in _rows(lines, delimiter):
        if number <= header_line or cells == header:
            continue
        if isinstance(cells, csv.Error):
            yield Record(number, fault=f"has a quote that is not closed, or text after one ({cells})")
        elif len(cells) < width or _width(cells) > len(header):
            advice = f"quote a cell that holds {delimiter!r} or a line break"
            yield Record(number, fault=f"has {len(cells)} cells, but the header has {width}; {advice}")
        else:
            values = {name: cells[index] for name, [index] in columns.items()}
            is_text = not any(map(_UNDECODED.search, values.values()))
            yield Record(number, values) if is_text else Record(number, fault=NOT_UTF8)


def _find_header(lines: list[str], names: Sequence[str], delimiter: str | None) -> tuple[int, str, list[str]]:
    """The first row with all the names, under the delimiter that gives it the most columns."""
    rows = [
        (number, candidate, cells)
        for candidate in delimiter or _DELIMITERS
        for number, cells in _rows(lines[:_LAST_HEADER_LINE], candidate)
        if isinstance(cells, list)
    ]
    headers = [row for row in rows if all(_columns_named(name, row[2]) for name in names)]
    if headers:
        # A title may be the name of the one column that is wanted, so a wider row just below it wins.
        first = min(number for number, _, _ in headers)
        following = min((number for number, _, _ in rows if number > first), default=first)
        return max((row for row in headers if row[0] <= following), key=lambda row: (_width(row[2]), -row[0]))
    likeliest = max(
        rows,
        key=lambda row: (sum(bool(_columns_named(name, row[2])) for name in names), _width(row[2]), -row[0]),
        default=(1, "", []),
    )
    number, _, cells = likeliest
    if any(map(_UNDECODED.search, cells)):
        raise UsageError(f"line {number} {NOT_UTF8}")
    missing = ", ".join(repr(name) for name in names if not _columns_named(name, cells))
    raise UsageError(
        f"no header has the column {missing}; line {number} has {', '.join(map(repr, cells)):.200}"
    )


def _rows(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str] | csv.Error]]:
    """Rows that are not blank, by their first line. A stray quote costs only its own line."""
    read = 0
    while read < len(lines):
        start = read
        rest = (lines[index] for index in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if _width(cells):
                    yield read + 1, cells
                read = start + reader.line_num
        except csv.Error as error:
            read += 1
            yield read, error


def _columns_named(name: str, cells: list[str]) -> list[int]:
    exact = [index for index, cell in enumerate(cells) if cell.strip() == name]
    return exact or [index for index, cell in enumerate(cells) if cell.strip().casefold() == name.casefold()]


def _width(cells: list[str]) -> int:
    """Without the empty cells that spreadsheets leave at the end."""
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)
