"""pyarrow, which only Parquet needs."""

from collections.abc import Iterator
from typing import Any, BinaryIO

from lmfe_heal.errors import UsageError


def pyarrow() -> Any:
    try:
        import pyarrow.parquet
    except ModuleNotFoundError:
        raise UsageError("Parquet needs pyarrow: install lmfe-heal[parquet]") from None
    return pyarrow


def rows_of(file: BinaryIO, columns: list[str] | None = None) -> Iterator[dict[str, Any]]:
    """Read a page at a time, since one group of rows may be the whole file."""
    reader = pyarrow().parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    for batch in reader.iter_batches(256, columns=columns, use_threads=False):
        yield from batch.to_pylist()
