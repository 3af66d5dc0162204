"""Where the records come from, and in which format."""

import io
import os
import shutil
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from lmfe_heal.cli.extract.reading.csv_rows import read_csv
from lmfe_heal.cli.extract.reading.folders import files_in, read_folder
from lmfe_heal.cli.extract.reading.json_values import read_json, read_jsonl
from lmfe_heal.cli.extract.reading.parquet import read_parquet
from lmfe_heal.cli.extract.reading.records import (
    Record,
    dotted_names,
    is_too_deep,
    listed,
    look_up,
    with_nearest,
)
from lmfe_heal.cli.inputs import refuse_utf16
from lmfe_heal.cli.terminal import report
from lmfe_heal.errors import UsageError

_PIECE = 1 << 16
_MOST_NAMES = 1000
_LOOKAHEAD = 1000
"""How many records of a pipe are held back, while none has had a field that is asked for."""


class RecordFormat(str, Enum):
    jsonl = "jsonl"
    csv = "csv"
    json = "json"
    parquet = "parquet"


_FORMATS = {f".{format.value}": format for format in RecordFormat} | {
    ".ndjson": RecordFormat.jsonl,
    ".tsv": RecordFormat.csv,
    ".pq": RecordFormat.parquet,
}


@dataclass(kw_only=True)
class Source:
    path: Path
    """A file, a folder, or - for stdin."""
    format: RecordFormat | None
    delimiter: str | None
    is_output: Callable[[Path], bool]

    def __post_init__(self) -> None:
        is_stdin = str(self.path) == "-"
        self._name = "stdin" if is_stdin else str(self.path)
        self._is_folder = not is_stdin and self.path.is_dir()
        self._is_pipe = is_stdin or (self.path.exists() and not self._is_folder and not self.path.is_file())
        named = _FORMATS.get(self.path.suffix.lower())
        self._format = self.format or (None if self._is_folder and named != RecordFormat.parquet else named)
        self.has_text_files = self._is_folder and self._format is None
        if self._is_folder and self._format not in (None, RecordFormat.parquet):
            raise UsageError("a folder holds text files or the parts of a Parquet table; leave --format out")

    def reads(self, path: Path) -> bool:
        try:
            own = os.fstat(sys.stdin.fileno()) if str(self.path) == "-" else self.path.stat()
            return os.path.samestat(own, path.stat())
        except OSError:
            return False

    def place(self, line: int, path: str | None) -> str:
        if self.has_text_files:
            return str(self.path / (path or ""))
        return f"{self._name}, {'row' if self._format is RecordFormat.parquet else 'line'} {line}"

    def survey(self, names: Sequence[str], limit: int | None) -> int | None:
        """Counts the records, unless they can be read only once. A fault of the whole file raises here."""
        if self._is_pipe:
            return None
        with closing(self._read(names)) as records:
            self._check_fields(records, names)
        with closing(self._read(names)) as records:
            return sum(1 for _ in islice(records, limit))

    def records(self, names: Sequence[str]) -> Generator[Record, None, None]:
        with closing(self._read(names)) as records:
            held: list[Record] = []
            if self._is_pipe:
                self._check_fields(records, names, held)
            for number, record in enumerate(chain(held, records), 1):
                values = {name: look_up(record.values, name) for name in names}
                if is_too_deep(values.values()):
                    yield Record(record.line, dict.fromkeys(names), "is nested too deeply", number)
                else:
                    yield Record(record.line, values, record.fault, number)

    def _check_fields(
        self, records: Iterator[Record], names: Sequence[str], held: list[Record] | None = None
    ) -> None:
        """Reads until each field has been seen."""
        missing, known, unreadable = list(names), dict[str, None](), None
        for record in records:
            if held is not None:
                held.append(record)
            if record.fault:
                unreadable = unreadable or record
            else:
                present = dict.fromkeys(dotted_names(record.values))
                missing = [name for name in missing if name not in present]
                known |= present if len(known) < _MOST_NAMES else {}
            if not missing:
                return
            if held is not None and len(held) == _LOOKAHEAD:
                report(f"none of the first {_LOOKAHEAD} records has {with_nearest(missing[0], known)}")
                return
        if known:
            name = with_nearest(missing[0], known)
            raise UsageError(f"no record has the field {name}; they have {listed(known)}")
        if unreadable and self._format in (RecordFormat.jsonl, RecordFormat.json):
            raise UsageError(
                f"line {unreadable.line} {unreadable.fault}, and no other record can be read; JSONL has one "
                "JSON object on each line, and --format json reads an array of objects"
            )

    def _read(self, names: Sequence[str]) -> Generator[Record, None, None]:
        if self.delimiter and (self._is_folder or self._format not in (None, RecordFormat.csv)):
            raise UsageError("--delimiter is for CSV")
        if self.has_text_files:
            yield from read_folder(self.path, names, self.is_output)
        elif self._is_folder:
            for path in files_in(self.path):
                if not path.name.startswith("_") and not self.is_output(path):  # Such as Spark's _SUCCESS.
                    with path.open("rb") as file:
                        yield from read_parquet(file, names, str(path))
        else:
            with self._open() as file:
                if self._format is not RecordFormat.parquet:
                    yield from self._read_text(file, names)
                elif self._is_pipe:
                    with TemporaryFile() as copy:  # Parquet is read from its end.
                        shutil.copyfileobj(file, copy)
                        yield from read_parquet(copy, names, self._name)
                else:
                    yield from read_parquet(file, names, self._name)

    def _open(self) -> BinaryIO:
        try:
            return sys.stdin.buffer if str(self.path) == "-" else self.path.open("rb")
        except OSError as error:
            raise UsageError(f"can't read {self._name!r}: {error.strerror}") from None

    def _read_text(self, file: BinaryIO, names: Sequence[str]) -> Iterator[Record]:
        if self._format is None and not self._is_pipe:
            formats = ", ".join(format.value for format in RecordFormat)
            raise UsageError(f"the name {self.path.name!r} does not say its format; give --format: {formats}")
        text = io.TextIOWrapper(file, "utf-8-sig", errors="surrogateescape")
        blank_lines = 0
        while (first := text.readline(_PIECE)).isspace():  # A whole array may be on one line.
            blank_lines += first.endswith("\n")
        if not first:
            return
        if first.startswith("PAR1\x15"):
            raise UsageError(f"{self._name} seems to be Parquet; give --format parquet")
        refuse_utf16(first[:8].encode(errors="surrogateescape"), self._name)
        if self._format is None or (self._format is RecordFormat.json and self.format is None):
            self._format = _format_that_starts(first.strip(), self._format or RecordFormat.csv)
        start = ["\n"] * blank_lines
        if self._format is RecordFormat.json:
            yield from read_json(chain(start, [first], iter(partial(text.readline, _PIECE), "")))
            return
        lines = chain(start, [first if first.endswith("\n") else first + text.readline()], text)
        if self._format is RecordFormat.jsonl:
            yield from read_jsonl(lines)
            return
        try:
            yield from read_csv(lines, names, self.delimiter)
        except UsageError as error:
            advice = "; if it is not CSV, give --format" if self._is_pipe and not self.format else ""
            raise UsageError(f"{error}{advice}") from None


def _format_that_starts(line: str, default: RecordFormat) -> RecordFormat:
    """For a pipe, which has no name, and for .json, which JSONL is often called too."""
    if line.startswith("{") and line.endswith("}"):
        return RecordFormat.jsonl
    return RecordFormat.json if line.startswith(("[", "{")) else default
