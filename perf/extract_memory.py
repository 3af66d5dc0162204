"""The peak memory of `lmfe-heal extract` on a small and a large input. It needs Linux.

A stand-in for the model answers at once, so this is the memory of reading and writing alone. One record in a
hundred fails, and a second run with --retry-failed rewrites the output.
"""

import csv
import json
import os
import random
import subprocess
import sys
from collections.abc import Iterator
from contextlib import redirect_stderr
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import typer

from lmfe_heal import cli
from lmfe_heal.generation import Result
from perf.memory import resident
from perf.tables import markdown

_CASES = [
    ("in.jsonl", "out.jsonl"),
    ("in.json", "out.csv"),
    ("in.csv", "out.parquet"),
    ("in.parquet", "out.jsonl"),
    ("folder", "out.csv"),
    ("-", "out.jsonl"),
]
_RECORD_BYTES = 4000
_SCHEMA = json.dumps({"type": "object", "properties": {"said": {"type": "string"}}})


class _Instant:
    def __init__(self, *, may_fail: bool) -> None:
        self._may_fail = may_fail

    def generate_batch(self, prompts: list[Any], schema: Any, **_: Any) -> list[Result]:
        return [self._result(prompt[-1]["content"], schema) for prompt in prompts]

    def _result(self, text: str, parser: Any) -> Result:
        reason: Any = "length" if self._may_fail and text < "028f" else "stop"
        return Result(text=json.dumps({"said": text[:500]}), finish_reason=reason, _parser=parser)


def _texts(megabytes: int) -> Iterator[str]:
    chance = random.Random(0)
    return (chance.randbytes(_RECORD_BYTES // 2).hex() for _ in range(megabytes * 10**6 // _RECORD_BYTES))


def _write_input(path: Path, texts: Iterator[str]) -> None:
    if path.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.table({"text": list(texts)}), path)  # One group of rows.
    elif not path.suffix:
        path.mkdir()
        for number, text in enumerate(texts):
            (path / f"{number}.txt").write_text(text)
    else:
        with path.open("w", newline="") as file:
            if path.suffix == ".csv":
                csv.writer(file).writerows([text] for part in (["text"], texts) for text in part)
            elif path.suffix == ".json":
                json.dump([{"text": text} for text in texts], file)  # One line.
            else:
                file.writelines(json.dumps({"text": text}) + "\n" for text in texts)


def print_peak(source: str, output: str, attempt: str) -> None:
    is_retry = attempt == "retry"
    cli.models.load = lambda *_: _Instant(may_fail=not is_retry)
    arguments = [source, "-o", output, "--prompt", "{text}", "--schema", _SCHEMA]
    with open(os.devnull, "w") as nowhere, redirect_stderr(nowhere):
        status = cli.main(["extract", *arguments, *["--retry-failed"] * is_retry])
    assert status == (0 if is_retry else 1)
    print(resident(peak=True))


def _peak(source: str, output: str, megabytes: int) -> int:
    with TemporaryDirectory() as folder:
        path = Path(folder, "in.jsonl" if source == "-" else source)
        _write_input(path, _texts(megabytes))
        program = "import sys, perf.extract_memory as m; m.print_peak(*sys.argv[1:])"
        command = [sys.executable, "-c", program, "-" if source == "-" else path, Path(folder, output)]
        data = path.read_bytes() if source == "-" else b""
        return max(int(subprocess.check_output([*command, run], input=data)) for run in ("first", "retry"))


def main(small: int = 20, large: int = 200) -> None:
    """Show the peak for inputs of these sizes in MB."""
    rows = [[*case, *(f"{_peak(*case, size)} MiB" for size in (small, large))] for case in _CASES]
    print(markdown(["input", "output", f"{small} MB", f"{large} MB"], rows))


if __name__ == "__main__":
    typer.run(main)
