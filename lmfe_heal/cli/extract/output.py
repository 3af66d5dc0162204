"""The results, one line each. The file is its own checkpoint: a line counts once its newline is there."""

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from lmfe_heal.cli.terminal import report
from lmfe_heal.errors import UsageError

Line = dict[str, Any]


class Output:
    def __init__(self, file: BinaryIO, path: Path | None) -> None:
        self._file = file
        self._path = path
        self.counts: Counter[str] = Counter()
        """How many lines have each finish reason, with those of earlier runs."""

    def write(self, lines: Iterable[Line]) -> None:
        try:
            for line in lines:
                self._file.write(_encode(line))
                self.counts[line["finish_reason"]] += 1
            self._file.flush()
            if self._path is not None:
                os.fsync(self._file.fileno())
        except OSError as error:
            if self._path is None:
                raise
            raise UsageError(
                f"can't write {self._path}: {error.strerror}; the results so far are kept, and the same "
                "command resumes after them"
            ) from error

    def resume(self, keys: Sequence[str]) -> None:
        """Checks the lines that are there against their keys, and takes off a last one that is unfinished."""
        self._file.seek(0)
        end = 0
        for number, data in enumerate(self._file, 1):
            opening = _encode({"record": number}).removesuffix(b"}\n") + b","
            # A power cut may leave zeros where the last bytes were to go.
            if not data.endswith(b"\n") and opening.startswith(data.rstrip(b"\0")[: len(opening)]):
                break
            line = _decode(data) if data.startswith(opening) else {}
            if number > len(keys) or line.get("key") != keys[number - 1] or "finish_reason" not in line:
                raise UsageError(
                    f"can't resume: line {number} of {self._path} is not from these records with this "
                    "prompt, schema and model; name another --output, or add --overwrite"
                )
            self.counts[line["finish_reason"]] += 1
            end += len(data)
        self._file.truncate(end)


@contextmanager
def open_output(path: Path | None, keys: Sequence[str], *, overwrite: bool) -> Iterator[Output]:
    """`keys` has one for each line that the finished output will have."""
    if path is None:
        yield Output(sys.stdout.buffer, None)
        return
    if path.exists() and not path.is_file():
        raise UsageError(f"--output must be a plain file, and {path} is not; leave it out to write to stdout")
    with ExitStack() as stack:
        file = stack.enter_context(path.open("a+b"))
        stack.callback(_close, file)
        try:
            _lock(file, path, stack)
        except (BlockingIOError, TimeoutError):
            raise UsageError(f"another run is writing {path}") from None
        if overwrite:
            file.truncate(0)
        output = Output(file, path)
        output.resume(keys)
        yield output


def _lock(file: BinaryIO, path: Path, stack: ExitStack) -> None:
    """Until the stack closes or the process dies. No lock file is left, and links to the file are covered."""
    if sys.platform == "win32":
        from filelock import FileLock

        stack.enter_context(FileLock(f"{path.resolve()}.lock").acquire(blocking=False))
    else:
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError as error:  # Some cluster file systems have no locks.
            report(f"can't lock {path} ({error.strerror}), so let no other run write it")


def _close(file: BinaryIO) -> None:
    """Every batch was flushed, so a failure here only repeats one that `write` has reported."""
    with suppress(OSError):
        file.close()


def _encode(line: Line) -> bytes:
    # Terminals obey the first, some readers take the next two for line ends, and a surrogate has no UTF-8.
    text = re.sub(
        "[\x7f-\x9f\u2028\u2029\ud800-\udfff]",
        lambda found: f"\\u{ord(found[0]):04x}",
        json.dumps(line, ensure_ascii=False),
    )
    return text.encode() + b"\n"


def _decode(data: bytes) -> Line:
    try:
        return dict(json.loads(data))
    except (ValueError, RecursionError):
        return {}
