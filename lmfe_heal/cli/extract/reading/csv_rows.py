"""Reads CSV, with whatever delimiter, and whatever stands above its header."""

import csv
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from lmfe_heal.cli.extract.reading.records import (
    LARGEST_VALUE,
    UNDECODED,
    Record,
    listed,
    nearest,
    with_nearest,
)
from lmfe_heal.cli.inputs import NOT_UTF8
from lmfe_heal.errors import UsageError

_DELIMITERS = ",;\t|"
_LAST_HEADER_LINE = 100


class _Row(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]


def read_csv(lines: Iterator[str], names: Sequence[str], delimiter: str | None) -> Iterator[Record]:
    csv.field_size_limit(LARGEST_VALUE)
    first_lines = list(islice(lines, _LAST_HEADER_LINE))
    header_line, delimiter, header = _find_header(first_lines, names, delimiter)
    columns = {name: _columns_named(name, header) for name in names}
    for name, found in columns.items():
        if len(found) > 1:
            raise UsageError(f"the header on line {header_line} has {len(found)} columns named {name!r}")
    width = _width(header)
    for number, cells in _rows(chain(first_lines, lines), delimiter):
        if number <= header_line or cells == header:
            continue
        if isinstance(cells, csv.Error):
            yield Record(number, fault=f"has a quote that is not closed, or text after one ({cells})")
        elif len(cells) < width or _width(cells) > len(header):
            advice = f"quote a cell that holds {delimiter!r} or a line break"
            yield Record(number, fault=f"has {len(cells)} cells, but the header has {width}; {advice}")
        else:
            values = {name: cells[index] for name, [index] in columns.items()}
            is_text = not any(map(UNDECODED.search, values.values()))
            yield Record(number, values) if is_text else Record(number, fault=NOT_UTF8)


def _find_header(lines: list[str], names: Sequence[str], delimiter: str | None) -> _Row:
    """The first row with all the names, under the delimiter that gives it the most columns."""
    rows = [
        _Row(number, candidate, cells)
        for candidate in delimiter or _DELIMITERS
        for number, cells in _rows(lines, candidate)
        if isinstance(cells, list)
    ]
    if headers := [row for row in rows if all(_columns_named(name, row.cells) for name in names)]:
        # A title may be the name of the one column that is wanted, so a wider row just below it wins.
        first = min(row.line for row in headers)
        following = min((row.line for row in rows if row.line > first), default=first)
        upper = (row for row in headers if row.line <= following)
        return max(upper, key=lambda row: (_width(row.cells), -row.line))
    line, _, cells = _likeliest_header(rows, names)
    if any(map(UNDECODED.search, cells)):
        raise UsageError(f"line {line} {NOT_UTF8}")
    missing = ", ".join(with_nearest(name, cells) for name in names if not _columns_named(name, cells))
    raise UsageError(f"there is no column {missing}; the header on line {line} has {listed(cells)}")


def _likeliest_header(rows: list[_Row], names: Sequence[str]) -> _Row:
    """For a message. It stands about where the table starts: at the first row as wide as most rows are."""
    widths = Counter((row.delimiter, _width(row.cells)) for row in rows if _width(row.cells) > 1)
    start = rows[0] if rows else _Row(1, "", [])
    if widths:
        delimiter, width = max(widths, key=lambda shape: (widths[shape], shape[1]))
        table = [row for row in rows if row.delimiter == delimiter]
        if 2 * sum(_width(row.cells) > 1 for row in table) > len(table) or _width(table[-1].cells) == width:
            start = next(row for row in table if _width(row.cells) >= width)
    return max(
        (row for row in rows if row.line <= start.line + 2),
        key=lambda row: (sum(bool(nearest(name, row.cells)) for name in names), row is start, len(row.cells)),
        default=start,
    )


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str] | csv.Error]]:
    """Rows that are not blank, by their first line. A stray quote costs only its own line."""
    unread, again, taken = iter(lines), deque[str](), list[str]()

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(unread, ""):
            taken.append(line)
            yield line

    number = 1
    while True:
        try:
            for cells in csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True):
                if _width(cells):
                    yield number, cells
                number += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            yield number, error
            number += 1
            again.extendleft(reversed(taken[1:]))
            taken.clear()


def _columns_named(name: str, cells: list[str]) -> list[int]:
    exact = [index for index, cell in enumerate(cells) if cell.strip() == name]
    return exact or [index for index, cell in enumerate(cells) if cell.strip().casefold() == name.casefold()]


def _width(cells: list[str]) -> int:
    """Without the empty cells that spreadsheets leave at the end."""
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)
