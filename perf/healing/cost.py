"""The time to heal a list of ids and fill its first mask, for short prompts and very long ones."""

from __future__ import annotations

import time
from collections.abc import Sequence

import numpy as np

from lmfe_heal import JsonSchemaParser, Vocabulary, heal
from perf.healing.texts import Cut
from perf.tables import duration, markdown

LONG = 100_000
FIRST_PROMPTS = 100
_CASES = (("1", None), ("d", None), ("cover", None), ("cover", {"type": "object"}))


def table(source: str, cuts: Sequence[Cut]) -> str:
    header = ["mode", "tokens", f"mean of the first {FIRST_PROMPTS}", "then p50", "p99", "slowest of all"]
    rows = []
    for mode, schema in _CASES:
        for length in (0, LONG):
            times = _times(source, cuts, mode, schema, length)
            first, later = times[:FIRST_PROMPTS], times[FIRST_PROMPTS:]
            figures = np.mean(first), *np.percentile(later, [50, 99]), max(times)
            label = f"`{mode}`" + (", finding a prefill" if schema else "")
            rows.append([label, f"{length:,}" if length else "about 50", *map(duration, figures)])
    return markdown(header, rows)


def _times(source: str, cuts: Sequence[Cut], mode: str, schema: dict | None, length: int) -> list[int]:
    """On a vocabulary that has healed nothing yet. Each prompt is met once."""
    vocabulary, parser = Vocabulary.load(source), schema and JsonSchemaParser(schema)
    # A line of prose keeps the filler's brackets apart from the cut's.
    filler = heal("".join(cut.prompt for cut in cuts) + "\nNext:\n", vocabulary, mode=0).input_ids
    filler = (filler * (length // len(filler) + 1))[-length:] if length else []
    row, times = np.empty((len(vocabulary) + 31) // 32, np.int32), []
    for cut in cuts:
        ids = filler + heal(cut.prompt, vocabulary, mode=0).input_ids
        started = time.perf_counter_ns()
        heal(ids, vocabulary, parser, mode=mode).matcher().fill_bitmask(row)
        times.append(time.perf_counter_ns() - started)
    return times
