"""The tables of the model benchmarks. Each ± is half of a 95% interval."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from perf.healing.accuracy import PEER
from perf.healing.decoding import MODES
from perf.healing.texts import KINDS
from perf.tables import markdown

Runs = dict[str, list[dict]]


def mean(values: Sequence[float], *, scale: float = 100, digits: int = 1, sign: str = "") -> str:
    numbers = scale * np.array(values, float)
    margin = 1.96 * numbers.std(ddof=1) / np.sqrt(len(numbers))
    return f"{numbers.mean():{sign}.{digits}f} ± {margin:.{digits}f}"


def _column(records: list[dict], mode: str, measure: str) -> np.ndarray:
    return np.array([record["modes"][mode][measure] for record in records], float)


def accuracy(runs: Runs) -> str:
    parts = []
    for label, records in runs.items():
        header = ["mode", "next byte, %", "against `cover`", "16 bytes, %", "against `cover`", "passes"]
        parts += [f"{label}, {len(records)} cuts", markdown(header, [_row(records, mode) for mode in MODES])]
        by_kind = [[record for record in records if record["kind"] == kind] for kind in KINDS]
        rows = [[f"`{mode}`", *(mean(_column(kind, mode, "next")) for kind in by_kind)] for mode in MODES]
        parts.append(markdown(["next byte, %", *KINDS], rows))
        tried = [record for record in records if PEER in record["modes"]]
        if shared := [record for record in tried if "raised" not in record["modes"][PEER]]:
            rows = [_row(shared, mode)[:5] for mode in ("0", PEER, "cover")]
            seconds = mean(_column(shared, PEER, "seconds"), scale=1, digits=2)
            parts += [f"{PEER} ran at {len(shared)} of {len(tried)} cuts, in {seconds} CPU s each"]
            parts += [markdown(header[:5], rows)]
    return "\n\n".join(parts)


def _row(records: list[dict], mode: str) -> list[str]:
    row = [f"`{mode}`"]
    for measure in ("next", "match"):
        own = _column(records, mode, measure)
        row += [
            mean(own),
            "" if mode == "cover" else mean(own - _column(records, "cover", measure), sign="+"),
        ]
    return row if mode == PEER else [*row, mean(_column(records, mode, "passes"), scale=1, digits=2)]


def extraction(runs: Runs) -> str:
    header = ["mode", *(f"{label}: {what}, %" for label in runs for what in ("cut field", "all fields left"))]
    rows = []
    for mode in MODES:
        row = [f"`{mode}`"]
        for records in runs.values():
            marks = [record["modes"][mode]["right"] for record in records]
            row += [mean([right[0] for right in marks]), mean([np.mean(right) for right in marks])]
        rows.append(row)
    return markdown(header, rows)
