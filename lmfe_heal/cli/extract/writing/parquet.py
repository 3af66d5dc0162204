"""Parquet. It is only ever written whole, so each column's type can be one that holds all its values."""

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any, BinaryIO

from lmfe_heal.cli.extract.arrow import pyarrow, rows_of
from lmfe_heal.cli.extract.numbers import to_text
from lmfe_heal.cli.extract.writing.columns import Column, cells_of
from lmfe_heal.cli.extract.writing.rows import ForeignRowError, Line, Row
from lmfe_heal.cli.extract.writing.shapes import Kind, Shape

_ROWS_IN_A_GROUP = 4096
_MOST_DIGITS = 38


class Parquet:
    header: bytes | None = None

    def __init__(self, columns: Sequence[Column]) -> None:
        self._arrow = pyarrow()
        self._columns = columns
        self._names = [column.name for column in columns]

    def row(self, result: Line) -> Row:
        return _row(dict(zip(self._names, cells_of(self._columns, result), strict=True)))

    def read(self, file: BinaryIO) -> Iterator[Row]:
        if not file.seek(0, 2):
            return
        try:
            if self._arrow.parquet.read_schema(file).names[:3] != self._names[:3]:
                raise ForeignRowError
            for cells in rows_of(file):
                if list(cells) != self._names:
                    raise ForeignRowError
                yield _row(cells)
        except (self._arrow.ArrowException, OSError):
            raise ForeignRowError from None

    def write(self, file: BinaryIO, rows: Callable[[], Iterator[Row]]) -> None:
        table = _Struct({column.name: column.shape for column in self._columns})
        for row in rows():
            table.widen(row.data)
        schema, unwritten = self._arrow.schema(table.type()), rows()
        with self._arrow.parquet.ParquetWriter(file, schema) as writer:
            while group := [table.convert(row.data) for row in islice(unwritten, _ROWS_IN_A_GROUP)]:
                writer.write_table(self._arrow.Table.from_pylist(group, schema))


def _row(cells: dict[str, Any]) -> Row:
    return Row(cells["record"], cells["finish_reason"], cells["key"], cells)


def _field(shape: Shape) -> "_Scalar | _List | _Struct":
    return (
        _Scalar(shape)
        if isinstance(shape, str)
        else _List(shape[0])
        if isinstance(shape, list)
        else _Struct(shape)
    )


class _Struct:
    def __init__(self, shapes: dict[str, Shape]) -> None:
        self._members = {key: _field(shape) for key, shape in shapes.items()}

    def widen(self, cell: Any) -> None:
        for key, value in (cell or {}).items():
            self._members[key].widen(value)

    def type(self) -> Any:
        return pyarrow().struct({key: member.type() for key, member in self._members.items()})

    def convert(self, cell: Any) -> Any:
        return cell and {key: self._members[key].convert(value) for key, value in cell.items()}


class _List:
    def __init__(self, shape: Shape) -> None:
        self._item = _field(shape)

    def widen(self, cell: Any) -> None:
        for item in cell or ():
            self._item.widen(item)

    def type(self) -> Any:
        return pyarrow().list_(self._item.type())

    def convert(self, cell: Any) -> Any:
        return cell and [self._item.convert(item) for item in cell]


class _Scalar:
    """Integers widen to decimals, and anything widens to text, so that no digit is lost."""

    def __init__(self, kind: Kind) -> None:
        self._kind: Kind = "text" if kind == "quote" else kind
        self._whole_digits = self._places = 0

    def widen(self, cell: Any) -> None:
        if cell is None or self._kind == "text":
            return
        if isinstance(cell, str) or isinstance(cell, bool) != (self._kind == "boolean"):
            self._kind = "text"
        elif self._kind in ("integer", "number"):
            try:
                number = Decimal(_text(cell))
            except ArithmeticError:  # An exponent of twenty digits.
                self._kind = "text"
                return
            self._whole_digits = max(self._whole_digits, number.adjusted() + 1)
            self._places = max(self._places, -int(number.as_tuple().exponent))
            if self._whole_digits + self._places > _MOST_DIGITS:
                self._kind = "text"
            elif number != int(number) or not -(2**63) <= number < 2**63:
                self._kind = "number"

    def type(self) -> Any:
        arrow = pyarrow()
        if self._kind == "number":
            return arrow.decimal128(_MOST_DIGITS, self._places)
        names = {"text": "string", "boolean": "bool", "integer": "int64", "float": "double"}
        return arrow.type_for_alias(names[self._kind])

    def convert(self, cell: Any) -> Any:
        if cell is None or self._kind == "boolean":
            return cell
        if self._kind == "text":
            return _text(cell)
        if self._kind == "float":
            return float(cell)
        return Decimal(_text(cell)) if self._kind == "number" else int(Decimal(_text(cell)))


def _text(cell: Any) -> str:
    return f"{cell:f}" if isinstance(cell, Decimal) else to_text(cell)
