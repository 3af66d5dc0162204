"""Gives a pattern's nodes their meaning, in one dialect or in several at once."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache, reduce
from operator import and_, or_
from typing import NamedTuple

from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.dialects import NEWLINE, Dialect, chars_of
from lmfe_heal.parsers.regex.nodes import MULTILINE, Anchor, Atom, Choice, Node, Repeat, Series
from lmfe_heal.parsers.regex.pieces import (
    AT_END,
    AT_START,
    Piece,
    ahead,
    behind,
    chain,
    fork,
    loop,
    one,
)

_ODD_SPACES = charset.of_chars("\x1c\x1d\x1e\x1f\x85\ufeff")
"""Whitespace to some dialects only. They are left out when dialects are compared."""

_NEWLINE = one(NEWLINE)
_EMPTY_TEXT_HAS_NON_BOUNDARY = re.fullmatch(r"\B", "") is not None  # Since Python 3.14.


class _Readings(NamedTuple):
    """One atom in several dialects."""

    in_all: Piece
    in_any: Piece
    narrowest: frozenset[Dialect]
    widest: frozenset[Dialect]


@lru_cache(maxsize=2048)
def _readings(atom: Atom, dialects: tuple[Dialect, ...]) -> _Readings:
    sets = {dialect: chars_of(atom, dialect) for dialect in dialects}
    if len(set(sets.values())) == 1:
        piece = one(sets[dialects[0]])
        return _Readings(piece, piece, frozenset(dialects), frozenset(dialects))
    in_all, in_any = reduce(and_, sets.values()), reduce(or_, sets.values())
    narrowest = frozenset(dialect for dialect in dialects if not sets[dialect] - in_all - _ODD_SPACES)
    widest = frozenset(dialect for dialect in dialects if not in_any - sets[dialect] - _ODD_SPACES)
    return _Readings(one(in_all), one(in_any), narrowest, widest)


class Lowering:
    """Reads each class and anchor as what all the dialects accept (`strict`), or as what any of them does.

    That errs on the safe side. It loses next to nothing if one dialect is the extreme one all
    through the pattern, and `extremes` keeps those of which that is true.
    """

    def __init__(self, *dialects: Dialect) -> None:
        self.dialects = dialects
        self.extremes = frozenset(dialects)

    def lower(self, node: Node, strict: bool = True) -> Piece:
        if isinstance(node, Atom):
            readings = _readings(node, self.dialects)
            if readings.in_all is not readings.in_any:
                self.extremes &= readings.narrowest if strict else readings.widest
            return readings.in_all if strict else readings.in_any
        if isinstance(node, Series):
            return chain(*[self.lower(item, strict) for item in node.items])
        if isinstance(node, Choice):
            return fork(*[self.lower(option, strict) for option in node.options])
        if isinstance(node, Repeat):
            return loop(self.lower(node.body, strict), node.least, node.most)
        if isinstance(node, Anchor):
            meanings: Iterable[Piece] = dict.fromkeys(_anchor(node, dialect) for dialect in self.dialects)
            if strict and node.kind == "$" and AT_END in meanings:
                return AT_END
            if node.kind in "bB" and len(self.dialects) > 1:
                self.extremes = frozenset()
            return chain(*meanings) if strict else fork(*meanings)
        body = self.lower(node.body, strict != node.negated)
        return (behind if node.behind else ahead)(body, negated=node.negated)


@lru_cache(maxsize=256)
def _anchor(anchor: Anchor, dialect: Dialect) -> Piece:
    kind, flags = anchor
    if kind in "^A":
        return fork(AT_START, behind(_NEWLINE)) if kind == "^" and flags & MULTILINE else AT_START
    if kind == "$" and flags & MULTILINE:
        return fork(AT_END, ahead(_NEWLINE))
    if kind in "$Z":
        lenient = kind == "$" and dialect is Dialect.PYTHON
        return fork(AT_END, ahead(chain(_NEWLINE, AT_END))) if lenient else AT_END
    word = one(chars_of(Atom((r"\w",), False, flags), dialect))
    is_boundary = kind == "b"
    holds = fork(
        chain(behind(word), ahead(word, negated=is_boundary)),
        chain(behind(word, negated=True), ahead(word, negated=not is_boundary)),
    )
    if is_boundary or dialect is not Dialect.PYTHON or _EMPTY_TEXT_HAS_NON_BOUNDARY:
        return holds
    return chain(ahead(chain(AT_START, AT_END), negated=True), holds)
