"""Sets of code points. None holds a surrogate."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.regex.limits import spend
from lmfe_heal.parsers.regex.sharing import interned

Range = tuple[int, int]
"""The first code point, and the one after the last."""

CODE_POINTS = 0x110000
_SCALARS = (0, 0xD800, 0xE000, CODE_POINTS)
_SURROGATE = re.compile("[\ud800-\udfff]")


class CharSet:
    """Equal sets are one object. `edges` are the code points at which membership flips, ascending."""

    __slots__ = ("__weakref__", "edges")

    def __init__(self, edges: tuple[int, ...]) -> None:
        self.edges = edges

    def __bool__(self) -> bool:
        return bool(self.edges)

    def __contains__(self, code: int) -> bool:
        return bisect_right(self.edges, code) % 2 == 1

    def __and__(self, other: CharSet) -> CharSet:
        return _intersection(self, other)

    def __or__(self, other: CharSet) -> CharSet:
        return ~(~self & ~other)

    def __sub__(self, other: CharSet) -> CharSet:
        return self & ~other

    def __invert__(self) -> CharSet:
        return _complement(self)

    def ranges(self) -> Iterator[Range]:
        return zip(self.edges[::2], self.edges[1::2], strict=True)

    def __iter__(self) -> Iterator[str]:
        return (chr(code) for start, stop in self.ranges() for code in range(start, stop))


def _overlap(few: tuple[int, ...], many: tuple[int, ...]) -> CharSet:
    edges: list[int] = []
    for start, stop in zip(few[::2], few[1::2], strict=True):
        low, high = bisect_right(many, start), bisect_left(many, stop)
        edges += (start,) * (low % 2) + many[low:high] + (stop,) * (high % 2)
    return interned(CharSet, tuple(edges))


@shared_cache(1024)
def _intersection(left: CharSet, right: CharSet) -> CharSet:
    return _overlap(*sorted((left.edges, right.edges), key=len))


@shared_cache(1024)
def _complement(chars: CharSet) -> CharSet:
    spend(len(chars.edges) / 50)
    return interned(CharSet, tuple(sorted(set(chars.edges).symmetric_difference(_SCALARS))))


def of_ranges(ranges: Iterable[Range]) -> CharSet:
    edges: list[int] = []
    ordered = sorted(ranges)
    spend(len(ordered) / 20)
    for start, stop in ordered:
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], stop)
        else:
            edges += start, stop
    if edges and edges[-1] > 0xD800:
        return _overlap(_SCALARS, tuple(edges))
    return interned(CharSet, tuple(edges))


def is_writable(text: str) -> bool:
    """False for text with a lone surrogate, which no UTF-8 output can hold."""
    return text.isascii() or not _SURROGATE.search(text)


def of_chars(chars: Iterable[str]) -> CharSet:
    return of_ranges((code, code + 1) for code in map(ord, chars))


@lru_cache(maxsize=1024)
def of_char(char: str) -> CharSet:
    return of_chars(char)


def union(sets: Iterable[CharSet]) -> CharSet:
    return _union(frozenset(sets))


@shared_cache(1024)
def _union(sets: frozenset[CharSet]) -> CharSet:
    return of_ranges(span for chars in sets for span in chars.ranges())


@shared_cache(1024)
def cells(sets: frozenset[CharSet]) -> tuple[tuple[CharSet, tuple[CharSet, ...]], ...]:
    """Cuts overlapping sets into disjoint ones. Each comes with the sets that it is part of."""
    members, flips = list(sets), dict[int, int]()
    for index, chars in enumerate(members):
        bit = 1 << index
        for edge in chars.edges:
            flips[edge] = flips.get(edge, 0) ^ bit
        spend(len(chars.edges) / 50)
    edges_of: dict[int, list[int]] = {}
    inside = start = 0
    for edge in sorted(flips):
        if inside:
            edges_of.setdefault(inside, []).extend((start, edge))
        inside, start = inside ^ flips[edge], edge
    return tuple(
        (interned(CharSet, tuple(edges)), _chosen(members, bits)) for bits, edges in edges_of.items()
    )


def _chosen(sets: list[CharSet], bits: int) -> tuple[CharSet, ...]:
    chosen = []
    while bits:
        index = bits.bit_length() - 1
        chosen.append(sets[index])
        bits ^= 1 << index
    spend(len(chosen) / 20)
    return tuple(chosen)


NO_CHAR = of_ranges(())
ANY_CHAR = ~NO_CHAR
