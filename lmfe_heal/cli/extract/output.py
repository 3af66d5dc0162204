"""The file of results, which a kill at any moment leaves fit to resume.

New rows are appended where the format allows it. Other results, those for Parquet and those that replace a
failed row, go to a journal beside the file. The two are then merged into a new file, which takes the old
one's place in one step.
"""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from lmfe_heal.cli.extract.writing.columns import Column
from lmfe_heal.cli.extract.writing.lines import Csv, Jsonl
from lmfe_heal.cli.extract.writing.parquet import Parquet
from lmfe_heal.cli.extract.writing.rows import ForeignRowError, Format, Line, Row
from lmfe_heal.cli.terminal import report
from lmfe_heal.errors import UsageError

_JOURNAL, _MERGED = ".pending", ".pending.new"
_DELIMITERS = {".csv": ",", ".tsv": "\t"}


class Output:
    """Standard output."""

    def earlier_rows(self) -> Iterator[Row]:
        return iter(())

    def resume(self) -> None:
        """Called once the earlier rows have been read and found to be this extraction's."""

    def write(self, results: Iterable[Line]) -> None:
        sys.stdout.buffer.writelines(Jsonl().row(result).data for result in results)
        sys.stdout.buffer.flush()


class _File(Output):
    def __init__(self, file: BinaryIO, path: Path, format: Format, stack: ExitStack) -> None:
        self._file, self._name, self._format, self._stack = file, path, format, stack
        self._path = path.resolve()
        self._journal_path = Path(f"{self._path}{_JOURNAL}")
        self._journal: BinaryIO | None = None
        self._count = 0

    def earlier_rows(self) -> Iterator[Row]:
        try:
            for row in self._merged_rows():
                if row.number != self._count + 1:
                    raise ForeignRowError
                self._count += 1
                yield row
        except ForeignRowError:
            raise foreign_row(self._name, self._count + 1) from None

    def resume(self) -> None:
        with self._writing():
            if self._journal_path.exists() or not (self._format.header is not None or self._count):
                self._merge()
            elif self._format.header is not None:
                self._file.truncate(end := self._file.tell())  # Takes off a row that is unfinished.
                if not end:
                    _append(self._file, [self._format.header])
        self._stack.callback(self._finish)

    def write(self, results: Iterable[Line]) -> None:
        appended, noted = [], []
        for result in results:
            row = self._format.row(result)
            if self._format.header is None or 0 < row.number <= self._count:
                noted.append(Jsonl().row(result).data)
            else:
                appended.append(row.data)
        with self._writing():
            if noted:
                self._journal = self._journal or self._journal_path.open("ab")
                _append(self._journal, noted)
            if appended:
                _append(self._file, appended)

    def clear(self) -> None:
        self._journal_path.unlink(missing_ok=True)
        self._file.truncate(0)

    def _merged_rows(self) -> Iterator[Row]:
        """Both are in the order of the records. Only a failed row is ever replaced."""
        noted = self._journal_rows()
        newer, last = next(noted, None), 0
        for row in self._format.read(self._file):
            if newer and newer.number == row.number:
                row, newer = newer if row.has_failed else row, next(noted, None)
            last = row.number
            yield row
        # There is a gap if the file was removed or cut since. Those records simply run again.
        while newer and newer.number == last + 1:
            yield newer
            newer, last = next(noted, None), last + 1

    def _journal_rows(self) -> Iterator[Row]:
        if self._journal_path.exists():
            with self._journal_path.open("rb") as journal:
                yield from (self._format.row(result) for result, _ in Jsonl().results(journal))

    def _finish(self) -> None:
        if self._journal is not None:
            _close(self._journal)
            with self._writing():
                self._merge()

    def _merge(self) -> None:
        new_path = Path(f"{self._path}{_MERGED}")
        new_path.unlink(missing_ok=True)
        new = new_path.open("a+b")
        self._stack.callback(_close, new)
        try:
            with suppress(OSError):  # Some file systems have no modes, or no locks.
                shutil.copymode(self._path, new_path)
            with suppress(OSError):
                _lock_contents(new)
            self._format.write(new, self._merged_rows)
            _append(new, [])
        except BaseException:
            _close(new)
            new_path.unlink()
            raise
        if sys.platform == "win32":  # It renames no file that is open.
            new.close()
            self._file.close()
        new_path.replace(self._path)
        _close(self._file)
        self._file = self._stack.enter_context(self._path.open("a+b")) if new.closed else new
        _sync_folder(self._path.parent)
        self._journal_path.unlink(missing_ok=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(
                f"can't write {self._name}: {error.strerror or error}; the results so far are kept, and the "
                "same command resumes after them"
            ) from error


@contextmanager
def open_output(path: Path | None, columns: Sequence[Column], *, overwrite: bool) -> Iterator[Output]:
    if path is None:
        yield Output()
        return
    if path.exists() and not path.is_file():
        raise UsageError(f"--output must be a plain file, and {path} is not; leave it out to write to stdout")
    with ExitStack() as stack:
        format = _format_of(path, columns, is_new=overwrite or not path.exists())
        file = path.open("a+b")
        stack.callback(_close, file)
        _lock(file, path, stack)
        output = _File(file, path, format, stack)
        if overwrite:
            output.clear()
        yield output


def foreign_row(path: Path | None, number: int) -> UsageError:
    return UsageError(
        f"can't resume: result {number} in {path} is not from these records with this prompt, schema, model "
        "and options; name another --output, or add --overwrite"
    )


def is_output(output: Path | None, path: Path) -> bool:
    """Whether this run writes that file, be it through the shell."""
    if output is not None and os.path.realpath(path) in (
        f"{output.resolve()}{end}" for end in ("", _JOURNAL, _MERGED)
    ):
        return True
    with suppress(OSError):
        return any(os.path.samestat(path.stat(), os.fstat(descriptor)) for descriptor in (1, 2))
    return False


def _format_of(path: Path, columns: Sequence[Column], *, is_new: bool) -> Format:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods"):
        report(f"{path} will hold JSONL; for a spreadsheet, name a .csv")
    if suffix not in (*_DELIMITERS, ".parquet", ".pq"):
        return Jsonl()
    if not is_new:
        with path.open("rb") as file:
            if file.read(1) == b"{":  # Release 0.1 wrote JSONL under any name.
                report(f"{path} holds JSONL, and is resumed as that; --overwrite starts it as its name says")
                return Jsonl()
    return Csv(columns, _DELIMITERS[suffix]) if suffix in _DELIMITERS else Parquet(columns)


def _append(file: BinaryIO, data: Iterable[bytes]) -> None:
    file.writelines(data)
    file.flush()
    os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    """So that no power cut keeps the journal's removal and loses the new file. Not every system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _lock(file: BinaryIO, path: Path, stack: ExitStack) -> None:
    """Until the stack closes or the process dies. No lock file is left, and links to the file are covered."""
    try:
        if sys.platform == "win32":
            from filelock import FileLock

            stack.enter_context(FileLock(f"{path.resolve()}.lock").acquire(blocking=False))
        _lock_contents(file)
        if not os.path.samestat(path.stat(), os.fstat(file.fileno())):  # It was replaced just now.
            raise BlockingIOError
    except (BlockingIOError, TimeoutError):
        raise UsageError(f"another run is writing {path}") from None
    except OSError as error:  # Some cluster file systems have no locks.
        report(f"can't lock {path} ({error.strerror}), so let no other run write it")


def _lock_contents(file: BinaryIO) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _close(file: BinaryIO) -> None:
    """Every batch was flushed, so a failure here only repeats one that `write` has reported."""
    with suppress(OSError):
        file.close()
