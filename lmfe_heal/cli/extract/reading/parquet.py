"""Reads Parquet."""

import math
from collections.abc import Iterator, Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any, BinaryIO

from lmfe_heal.cli.extract.arrow import pyarrow, rows_of
from lmfe_heal.cli.extract.reading.records import Record, listed, with_nearest
from lmfe_heal.cli.inputs import NOT_UTF8
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.json_schema.decimals import WrittenFloat


def read_parquet(file: BinaryIO, names: Sequence[str], what: str) -> Iterator[Record]:
    arrow = pyarrow()
    try:
        known = arrow.parquet.read_schema(file).names
        columns = [name if name in known else name.partition(".")[0] for name in names]
        for name, column in zip(names, columns, strict=True):
            if column not in known:
                raise UsageError(
                    f"there is no column {with_nearest(name, known)}; {what} has {listed(known)}"
                )
        for number, row in enumerate(rows_of(file, list(dict.fromkeys(columns))), 1):
            try:
                yield Record(number, _as_json(row))
            except UnicodeDecodeError:
                yield Record(number, fault=NOT_UTF8)
    except UsageError:
        raise
    except (arrow.ArrowException, OSError, ValueError) as error:
        raise UsageError(f"can't read {what} as Parquet: {error}") from None


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Decimal):
        return WrittenFloat(f"{value:f}")
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):  # Older writers don't mark their strings as such.
        return value.decode()
    return value if isinstance(value, str | int | None) else str(value)
