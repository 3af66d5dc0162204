"""What a term's shape alone tells of the lengths of its words."""

from collections.abc import Iterable
from math import gcd
from typing import NamedTuple

ENDLESS = 1 << 1000
"""Stands for no upper bound. `syntax` keeps every finite length far below it."""


class Lengths(NamedTuple):
    """Each length is `least` plus a multiple of `step`, up to `most`, and none is over `gap` from the next.

    So they are known exactly when `gap` equals `step`. For a single length both are 0.
    """

    least: int
    most: int
    step: int
    gap: int

    def may_meet(self, least: int, most: int) -> bool:
        first = max(least, self.least)
        return first + (self.least - first) % (self.step or 1) <= min(most, self.most)


def exactly(length: int) -> Lengths:
    return Lengths(length, length, 0, 0)


def between(least: int, most: int) -> Lengths:
    """Bounds, and nothing else."""
    return Lengths(least, most, 1, ENDLESS)


def in_sequence(first: Lengths, second: Lengths) -> Lengths:
    least, most = first.least + second.least, min(first.most + second.most, ENDLESS)
    if not (first.step and second.step):
        return Lengths(least, most, first.step + second.step, first.gap + second.gap)
    gap = min(_bridged(first, second), _bridged(second, first))
    return Lengths(least, most, gcd(first.step, second.step), gap)


def _bridged(fine: Lengths, coarse: Lengths) -> int:
    """The widest gap left when a copy of `fine` starts at each length of `coarse`."""
    return max(fine.gap, coarse.gap - (fine.most - fine.least))


def in_choice(options: Iterable[Lengths]) -> Lengths:
    (least, most, step, gap), *others = sorted(set(options))
    for other in others:
        step = gcd(step, other.step, other.least - least)
        if other.most >= most:
            before = max(min(gap, other.least - least), other.least - most)
            most, gap = other.most, gap if other.most == most and gap < other.gap else max(before, other.gap)
    return Lengths(least, most, step, gap)


def repeated(body: Lengths, least: int, most: int) -> Lengths:
    step, gap = body.step, body.gap
    if least < most:
        step, gap = gcd(step, body.least), max(gap, (least + 1) * body.least - least * body.most)
    return Lengths(body.least * least, min(body.most * most, ENDLESS), step, gap)
