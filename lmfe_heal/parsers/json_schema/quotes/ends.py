"""Where a quote that matches a pattern may end, for each place where it may start."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from lmfe_heal.parsers.metering import check_time
from lmfe_heal.parsers.regex.language import ANY, EMPTY, Language


class Run:
    """The pattern, run from some starts. Once it is in an older run's state, that goes on for both."""

    __slots__ = ("ends", "joined_at", "older")

    def __init__(self, ends: list[int]) -> None:
        self.ends = ends
        self.older: Run | None = None
        self.joined_at = 0

    def first_end(self, least: int) -> int | None:
        run: Run | None = self
        while run:
            if (index := bisect_left(run.ends, least)) < len(run.ends):
                return run.ends[index]
            least, run = max(least, run.joined_at), run.older
        return None

    def last_end(self, least: int, most: int) -> int | None:
        run: Run | None = self
        found = None
        while run:
            if (index := bisect_right(run.ends, most)) and run.ends[index - 1] >= least:
                found = run.ends[index - 1]
            if run.joined_at > least:
                least = run.joined_at
            run = run.older
        return found

    def gaps(self) -> Iterator[int]:
        """From each of its own ends to the next."""
        onward = self.older and self.older.first_end(self.joined_at)
        return (after - end for end, after in pairwise([*self.ends, onward] if onward else self.ends))


def runs_of(language: Language, units: list[str], cuts: list[int]) -> dict[int, Run]:
    """The run for each start, in one pass over the source."""
    if language is ANY:
        return dict.fromkeys(cuts[:-1], Run(cuts))
    runs: dict[int, Run] = {}
    moves: dict[tuple[Language, str], tuple[Language, bool]] = {}
    alive: dict[Language, Run] = {}  # The oldest first.
    for unit, (start, end) in zip(units, pairwise(cuts), strict=True):
        if len(alive) > 2:
            check_time()
        newest = alive.get(language) or alive.setdefault(language, Run([]))
        following: dict[Language, Run] = {}
        for state, run in alive.items():
            if (move := moves.get((state, unit))) is None:
                target = state.after(unit)
                move = moves[state, unit] = target, target.accepts_empty
            if move[0] is EMPTY:
                continue
            if run is newest:
                runs[start] = run
            if (older := following.setdefault(move[0], run)) is not run:
                run.older, run.joined_at = older, end
            elif move[1]:
                run.ends.append(end)
        alive = following
    return runs


def reaches_of(runs: dict[int, Run], least: int, most: int) -> dict[int, int]:
    """The last end for each start that has one, with a length in this range."""
    if len(distinct := set(runs.values())) != 1:
        found = ((start, run.last_end(start + least, start + most)) for start, run in runs.items())
        return {start: end for start, end in found if end}
    # As with no pattern. Then all are looked up at once.
    (run,) = distinct
    starts, ends = np.fromiter(runs, np.int64), np.array([0, *run.ends])
    longest = int(ends[-1])
    reaches = ends[np.searchsorted(ends, starts + min(most, longest), "right") - 1]
    is_live = reaches >= starts + min(least, longest + 1)
    return dict(zip(starts[is_live].tolist(), reaches[is_live].tolist(), strict=True))
