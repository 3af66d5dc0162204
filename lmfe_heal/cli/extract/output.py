"""The results, one line each. The file is its own checkpoint: a line counts once its newline is there."""

from __future__ import annotations

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from lmfe_heal.errors import UsageError

Line = dict[str, Any]


class Output:
    def __init__(self, file: BinaryIO, *, is_durable: bool) -> None:
        self._file = file
        self._is_durable = is_durable
        self.counts: Counter[str] = Counter()
        """How many lines have each finish reason, with those of earlier runs."""

    def write(self, lines: Iterable[Line]) -> None:
        for line in lines:
            self._file.write(_encode(line))
            self.counts[line["finish_reason"]] += 1
        self._file.flush()
        if self._is_durable:
            os.fsync(self._file.fileno())

    def resume(self, keys: Sequence[str], path: Path) -> None:
        """Checks the lines that are there against the job, and takes off a last one that is unfinished."""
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
                    f"can't resume: line {number} of {path} is not from these records with this prompt, "
                    "schema and model; name another --output, or add --overwrite"
                )
            self.counts[line["finish_reason"]] += 1
            end += len(data)
        self._file.truncate(end)


@contextmanager
def open_output(path: Path | None, keys: Sequence[str], *, overwrite: bool) -> Iterator[Output]:
    """`keys` has one for each line that the finished output will have."""
    from filelock import FileLock, Timeout

    if path is None:
        yield Output(sys.stdout.buffer, is_durable=False)
        return
    if path.exists() and not path.is_file():
        raise UsageError(f"--output must be a plain file, and {path} is not; leave it out to write to stdout")
    with path.open("a+b") as file:
        try:
            lock = FileLock(f"{path.resolve()}.lock").acquire(blocking=False)
        except Timeout:
            raise UsageError(f"another run is writing {path}") from None
        with lock:
            if overwrite:
                file.truncate(0)
            output = Output(file, is_durable=True)
            output.resume(keys, path)
            yield output


def _encode(line: Line) -> bytes:
    # Some readers take these three for line ends, and a surrogate has no UTF-8.
    text = re.sub(
        "[\x85\u2028\u2029\ud800-\udfff]",
        lambda found: f"\\u{ord(found[0]):04x}",
        json.dumps(line, ensure_ascii=False),
    )
    return text.encode() + b"\n"


def _decode(data: bytes) -> Line:
    try:
        return dict(json.loads(data))
    except (ValueError, RecursionError):
        return {}
