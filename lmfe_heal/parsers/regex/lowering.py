"""Gives a pattern's nodes their meaning, in one dialect or in several at once."""

import re
from functools import lru_cache, reduce
from operator import and_, or_

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.regex import charset, pieces
from lmfe_heal.parsers.regex.dialects import NEWLINE, Dialect, chars_of
from lmfe_heal.parsers.regex.nodes import IGNORECASE, MULTILINE, Anchor, Atom, Choice, Node, Repeat, Series
from lmfe_heal.parsers.regex.pieces import AT_END, AT_START, Piece, ahead, behind, chain, fork

_ODD_SPACES = charset.of_chars("\x1c\x1d\x1e\x1f\x85\ufeff")
"""Whitespace to some dialects only. They are left out when dialects are compared."""

_NARROW_IN_ECMA = {".", r"\d", r"\w"}
_NEWLINE = pieces.one(NEWLINE)
_EMPTY_TEXT_HAS_NON_BOUNDARY = re.fullmatch(r"\B", "") is not None  # Since Python 3.14.


@shared_cache(2048)
def _reading(atom: Atom, dialects: tuple[Dialect, ...], strict: bool) -> tuple[Piece, frozenset[Dialect]]:
    """An atom's piece, and the dialects whose own reading is that one."""
    names = {member for member in atom.members if isinstance(member, str)}
    if not names and not atom.flags & IGNORECASE:
        return pieces.one(chars_of(atom, dialects[0])), frozenset(dialects)
    if Dialect.ECMA in dialects and names <= _NARROW_IN_ECMA and not atom.flags and strict != atom.negated:
        # The commonest case, settled without the cost of building Unicode's classes.
        return pieces.one(chars_of(atom, Dialect.ECMA)), frozenset({Dialect.ECMA})
    sets = {dialect: chars_of(atom, dialect) for dialect in dialects}
    chars = reduce(and_ if strict else or_, sets.values())
    extremes = frozenset(d for d, own in sets.items() if own - _ODD_SPACES is chars - _ODD_SPACES)
    return pieces.one(chars), extremes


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
            piece, extremes = _reading(node, self.dialects, strict)
            self.extremes &= extremes
            return piece
        if isinstance(node, Series):
            return chain(*[self.lower(item, strict) for item in node.items])
        if isinstance(node, Choice):
            return fork(*[self.lower(option, strict) for option in node.options])
        if isinstance(node, Repeat):
            return pieces.loop(self.lower(node.body, strict), node.least, node.most)
        if isinstance(node, Anchor):
            return _shared_anchor(node, self.dialects, strict)
        body = self.lower(node.body, strict != node.negated)
        return (behind if node.behind else ahead)(body, negated=node.negated)


@lru_cache(maxsize=256)
def _shared_anchor(anchor: Anchor, dialects: tuple[Dialect, ...], strict: bool) -> Piece:
    meanings = dict.fromkeys(_anchor(anchor, dialect) for dialect in dialects)
    if not strict:
        return fork(*meanings)
    return AT_END if AT_END in meanings else chain(*meanings)


def _anchor(anchor: Anchor, dialect: Dialect) -> Piece:
    kind, flags = anchor
    if kind in "^A":
        return fork(AT_START, behind(_NEWLINE)) if kind == "^" and flags & MULTILINE else AT_START
    if kind == "$" and flags & MULTILINE:
        return fork(AT_END, ahead(_NEWLINE))
    if kind in "$Z":
        lenient = kind == "$" and dialect is Dialect.PYTHON
        return fork(AT_END, ahead(chain(_NEWLINE, AT_END))) if lenient else AT_END
    word = pieces.one(chars_of(Atom((r"\w",), False, flags), dialect))
    is_boundary = kind == "b"
    holds = fork(
        chain(behind(word), ahead(word, negated=is_boundary)),
        chain(behind(word, negated=True), ahead(word, negated=not is_boundary)),
    )
    if is_boundary or dialect is not Dialect.PYTHON or _EMPTY_TEXT_HAS_NON_BOUNDARY:
        return holds
    return chain(ahead(chain(AT_START, AT_END), negated=True), holds)
