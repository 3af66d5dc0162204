"""How much one process grows while it meets every schema of the corpus. It needs Linux."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import Any

from lmfe_heal.cli.timing.engines import ENGINES, OURS, TokenTable
from lmfe_heal.cli.timing.worker import Worker
from perf import corpus, llama3, results
from perf.maskbench import cases_of
from perf.replay import Case, Replayer
from perf.tables import markdown

_PARTS = 4


def resident(*, peak: bool = False) -> int:
    """This process's memory in MiB."""
    found = re.search(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found is not None
    return int(found[1]) >> 10


class _Meter:
    def __init__(self, table: TokenTable) -> None:
        self._replay = Replayer(ENGINES[OURS], table)
        self._start = resident()

    def __call__(self, case: Case) -> dict[str, Any]:
        self._replay(case)
        return {"name": case.name, "growth": resident() - self._start}


def run(source: Path, vocabularies: Path, sample: corpus.Sample, folder: Path) -> None:
    table, encoding = llama3.load(vocabularies)
    with Worker(partial(_Meter, table)) as worker:
        records = (worker.run(case, timeout=60) for case in cases_of(source, sample, encoding))
        results.save(folder / "memory.jsonl", {"corpus": source.name}, records)


def report(run: results.Run) -> str:
    growth = [record["growth"] for record in run.records]
    edges = [len(growth) * part // _PARTS for part in range(_PARTS + 1)]
    spans = [(first, past) for first, past in zip(edges, edges[1:], strict=False) if first < past]  # noqa: RUF007
    header = ["schemas", *[f"{first + 1:,} to {past:,}" for first, past in spans]]
    return markdown(header, [["Most growth", *[f"{max(growth[first:past])} MiB" for first, past in spans]]])
