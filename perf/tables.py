"""Statistics, and their Markdown."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

STATISTICS = ("p50", "mean", "p99", "p99.9", "max")


def summarise(times: Sequence[float]) -> dict[str, float]:
    p50, p99, p999 = np.percentile(times, [50, 99, 99.9])
    return dict(zip(STATISTICS, map(float, (p50, np.mean(times), p99, p999, max(times))), strict=True))


def figure(value: float) -> str:
    """Three significant digits, never with an exponent."""
    return np.format_float_positional(value, precision=3, fractional=False, unique=False, trim="-")


def duration(nanoseconds: float) -> str:
    unit, size = ("s", 1e9) if nanoseconds >= 1e9 else ("ms", 1e6) if nanoseconds >= 1e6 else ("µs", 1e3)
    return f"{figure(nanoseconds / size)} {unit}"


def seconds(time: float) -> str:
    return duration(time * 1e9)


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def failures_by_cause(failures: Iterable[dict[str, Any]], *, examples: int = 5) -> str:
    """Groups failures by outcome, and by message with its places, quotes and numbers left out."""
    groups = defaultdict(list)
    for failure in failures:
        cause = failure["outcome"]
        if cause in ("refused", "crash", "invalid document", "not judged"):
            message = re.sub(r"^schema at #.*?: | at \$.*", "", failure["detail"].partition("\n")[0])
            cause += ": " + re.sub(r"'[^']*'|\"[^\"]*\"|(?<![:\d])\d+", "…", message)[:100]
        groups[cause].append(failure)
    lines = []
    for cause, members in sorted(groups.items(), key=lambda group: -len(group[1])):
        lines.append(f"{len(members):5}  {cause}")
        lines += [f"         {member['name']}: {member['detail'][:300]}" for member in members[:examples]]
    return "\n".join(lines)
