"""The slowest call and the memory that each costly input leads to, in a fresh process. It needs Linux."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from lmfe_heal import Error, LimitError, Matcher, Vocabulary
from lmfe_heal.cli.timing.worker import Worker
from perf import llama3, results
from perf.costly_inputs import hostile, ordinary
from perf.memory import resident
from perf.tables import markdown, seconds

_FED_SECONDS = 5
"""A text that takes longer is left unfinished."""


class _Feeder:
    def __init__(self, vocabularies: Path) -> None:
        table, self._encoding = llama3.load(vocabularies)
        self._vocabulary = Vocabulary(table.pieces, eos_token_ids=[table.eos_token_id])

    def __call__(self, name: str) -> dict[str, Any]:
        make_parser, text = (ordinary() | hostile())[name]
        tokens, row = self._encoding.encode_ordinary(text), np.empty(len(self._vocabulary) // 32, np.int32)
        start, times, outcome = resident(), [perf_counter()], "masks"
        try:
            matcher = Matcher(make_parser(), self._vocabulary)
            for token in tokens:
                matcher.fill_bitmask(row)
                matcher.advance(token)
                times.append(perf_counter())
                if times[-1] - times[0] > _FED_SECONDS:
                    outcome += f" ({len(times) - 1:,} of {len(tokens):,} tokens fed)"
                    break
        except Error as error:
            times.append(perf_counter())
            outcome = f"`{error.limit if isinstance(error, LimitError) else type(error).__name__}`"
        slowest, growth = max(np.diff(times)), resident(peak=True) - start
        return {"name": name, "outcome": outcome, "slowest": slowest, "growth": growth}


def run(vocabularies: Path, folder: Path) -> None:
    def records() -> Iterator[dict[str, Any]]:
        for name in ordinary() | hostile():
            with Worker(partial(_Feeder, vocabularies)) as worker:
                yield worker.run(name, timeout=60)

    results.save(folder / "limits.jsonl", {}, records())


def report(run: results.Run) -> str:
    rows = [
        [record["name"], record["outcome"], seconds(record["slowest"]), f"{record['growth']} MiB"]
        for record in run.records
    ]
    return markdown(["input", "result", "slowest step", "growth"], rows)
