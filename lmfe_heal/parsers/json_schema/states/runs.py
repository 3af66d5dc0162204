"""A growing set of texts of which every earlier version is kept, as a matcher can roll back to any.

It is a few sorted runs, longest first, that merge like the digits of a binary counter. So the versions
share nearly all their memory, and adding a text costs the same however many there are.
"""

from __future__ import annotations

from bisect import bisect_left

Runs = tuple[tuple[bytes, ...], ...]

_SHORT_RUN = 32


def plus(runs: Runs, *texts: bytes) -> Runs:
    """The texts must be sorted."""
    last = texts
    while runs and len(runs[-1]) <= max(len(last), _SHORT_RUN):
        runs, last = runs[:-1], tuple(sorted(runs[-1] + last))
    return (*runs, last)


def holds(runs: Runs, text: bytes) -> bool:
    for run in runs:
        index = bisect_left(run, text)
        if index < len(run) and run[index] == text:
            return True
    return False


def begins_any(runs: Runs, text: bytes) -> bool:
    for run in runs:
        index = bisect_left(run, text)
        if index < len(run) and run[index].startswith(text):
            return True
    return False
