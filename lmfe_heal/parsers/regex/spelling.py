"""How characters are spelled in bytes, and the states inside one character.

A `Stage` is a fixed table: it says how the next byte narrows the range of code points. A `Template` is a
stage applied to one way of dividing the code points, so all states that divide them alike share it.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lmfe_heal.caching import SHARED, shared_cache
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.regex.charset import CODE_POINTS, CharSet, Range

Runs = tuple[tuple[int, int, int], ...]
"""Ascending, disjoint ranges of code points, each with the number of its target."""


class Edge(NamedTuple):
    """Any of `spellings` narrows the code point to `windows`. In stage `then` it is counted from `base`."""

    spellings: bytes
    windows: tuple[Range, ...]
    base: int
    then: Stage | None
    """None if the character is complete."""


@dataclass(frozen=True, eq=False)
class Stage:
    edges: tuple[Edge, ...]
    verbatim: tuple[Range, ...] = ()
    """The code points that are spelled as one byte of the same value."""
    wide: tuple[Edge, ...] = ()
    """More edges, which only lead past ASCII."""


def digit_edges(
    spellings: Iterable[bytes], size: int, then: Stage | None, start: int = 0
) -> tuple[Edge, ...]:
    """Edges that each select the next `size` code points."""
    bases = range(start, 2 * CODE_POINTS, size)
    return tuple(
        Edge(spelling, ((base, base + size),), base, then)
        for spelling, base in zip(spellings, bases, strict=False)
    )


def _utf8_leads() -> tuple[Edge, ...]:
    edges, tail, size = [], None, 1
    for marker, leads, shortest in ((0xC0, 32, 0x80), (0xE0, 16, 0x800), (0xF0, 5, 0x10000)):
        tail = Stage(digit_edges((bytes([byte]) for byte in range(0x80, 0xC0)), size, tail))
        size *= 64
        for lead in range(leads):
            start, stop = max(lead * size, shortest), (lead + 1) * size
            if start < stop:
                edges.append(Edge(bytes([marker + lead]), ((start, stop),), lead * size, tail))
    return tuple(edges)


UTF8 = Stage((), verbatim=((0, 0x80),), wide=_utf8_leads())

Outcome = tuple["Template | None", tuple[int, ...]]
"""The template for the next byte, or None after the last; and the numbers of the targets still in reach."""


class Template:
    def __init__(self, stage: Stage, runs: Runs) -> None:
        SHARED.charge(800 + 150 * len(runs))
        self._stage = stage
        self._runs = runs

    @cached_property
    def row(self) -> tuple[bytes, tuple[Outcome, ...]]:
        """A byte has the outcome `classes[byte] - 1`. Class 0 is for the rejected bytes."""
        stage, runs = self._stage, self._runs
        classes = bytearray(256)
        numbers: dict[Outcome, int] = {}
        for start, stop, target in _clip(runs, stage.verbatim, 0):
            classes[start:stop] = [numbers.setdefault((None, (target,)), len(numbers) + 1)] * (stop - start)
        outcomes = _follow(stage.edges, runs)
        if stage.wide and runs and runs[-1][1] > 0x80:
            outcomes += _follow_wide(stage, _clip(runs, ((0x80, CODE_POINTS),), 0))
        for spellings, outcome in outcomes:
            number = numbers.setdefault(outcome, len(numbers) + 1)
            for byte in spellings:
                classes[byte] = number
        return bytes(classes), tuple(numbers)


def _clip(runs: Runs, windows: Sequence[Range], base: int) -> Runs:
    clipped = []
    for low, high in windows:
        first = max(bisect_left(runs, (low,)) - 1, 0)
        for start, stop, target in runs[first : bisect_left(runs, (high,))]:
            if stop > low:
                clipped.append((max(start, low) - base, min(stop, high) - base, target))
    return tuple(clipped)


def _follow(edges: Iterable[Edge], runs: Runs) -> tuple[tuple[bytes, Outcome], ...]:
    outcomes: list[tuple[bytes, Outcome]] = []
    low = high = target = 0  # The last run seen. Most edges lie wholly in it, and need no search.
    last_whole = None
    for spellings, windows, base, then in edges:
        start, stop = windows[0]
        if low <= start and stop <= high and len(windows) == 1:
            whole = (then, start - base, stop - base, target)
            if whole == last_whole:
                outcomes[-1] = (outcomes[-1][0] + spellings, outcomes[-1][1])
            else:
                template = _template(then, ((start - base, stop - base, 0),)) if then else None
                outcomes.append((spellings, (template, (target,))))
            last_whole = whole
        elif clipped := _clip(runs, windows, base):
            last_whole = None
            low, high, target = runs[bisect_left(runs, (clipped[-1][1] + base,)) - 1]
            numbers: dict[int, int] = {}
            inner = tuple([(a, b, numbers.setdefault(to, len(numbers))) for a, b, to in clipped])
            outcomes.append((spellings, (_template(then, inner) if then else None, tuple(numbers))))
    return tuple(outcomes)


@shared_cache(128)
def _follow_wide(stage: Stage, runs: Runs) -> tuple[tuple[bytes, Outcome], ...]:
    """Cached apart, since most patterns treat everything past ASCII alike."""
    return _follow(stage.wide, runs)


_template = shared_cache(4096)(Template)


@shared_cache(2048)
def template_for(stage: Stage, sets: tuple[CharSet, ...]) -> Template:
    """The template for the first byte of a character, where `sets[n]` leads to target n."""
    runs = [(start, stop, target) for target, chars in enumerate(sets) for start, stop in chars.ranges()]
    return Template(stage, tuple(sorted(runs)))
