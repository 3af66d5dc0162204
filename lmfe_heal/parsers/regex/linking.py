"""Pieces become languages by being linked to what follows them.

A lookahead is an intersection with what follows. A lookbehind is run alongside the pattern.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from lmfe_heal.parsers.regex import language, pieces
from lmfe_heal.parsers.regex.language import ANY, EMPTY, END, Context, Front, Language, any_of
from lmfe_heal.parsers.regex.lengths import ENDLESS, between, in_sequence
from lmfe_heal.parsers.regex.limits import metered, spend
from lmfe_heal.parsers.regex.pieces import Ahead, Behind, Chain, Chars, Fork, Loop, Piece
from lmfe_heal.parsers.regex.sharing import interned


@metered
def whole_match(piece: Piece) -> Language:
    """The texts that `piece` matches from start to end."""
    return _from_start(link(pieces.placed(piece, True), END))


@metered
def search_for(piece: Piece) -> Language:
    """The texts in which `piece` matches somewhere."""
    first, later = pieces.placed(piece, True), pieces.placed(piece, False)
    skipped = pieces.loop(pieces.ANY_ONE, int(first is not later), ENDLESS)
    found = link(skipped, link(later, ANY))
    return _from_start(found if first is later else found | link(first, ANY))


def link(piece: Piece, then: Language) -> Language:
    """A match of `piece`, and then a word of `then`."""
    if then is EMPTY or piece is pieces.FAIL:
        return EMPTY
    if isinstance(piece, Chars):
        return interned(Then, piece, then)
    spend(0.3)
    if isinstance(piece, Chain):
        spend(len(piece.items) / 10)
        for item in reversed(piece.items):
            then = link(item, then)
        return then
    if isinstance(piece, Loop):
        if then is ANY and piece.least < piece.most:
            return link(pieces.loop(piece.body, piece.least, piece.least, piece.register), ANY)
        if then is END and piece.body is pieces.ANY_ONE and piece.most == ENDLESS:
            return link(piece, ANY)
    elif isinstance(piece, Fork):
        if not piece.pure:
            # Linked at once, since most assertions then vanish, and spare the language a search.
            return any_of([link(option, then) for option in piece.options])
        if then is ANY and piece.lengths.least == 0:
            return ANY
    elif isinstance(piece, Ahead):
        seen = link(piece.body, ANY)
        return (~seen if piece.negated else seen) & then
    elif piece is pieces.AT_END:
        return END & then
    return interned(Then, piece, then)


class Then(Language):
    """One character, a fork, a loop or a lookbehind, and the language after it."""

    __slots__ = ("piece", "rounds", "then")

    def __init__(self, piece: Piece, then: Language) -> None:
        super().__init__(
            in_sequence(piece.lengths, then.lengths),
            plain=piece.pure and then.plain,
            behinds=piece.behinds | then.behinds if piece.behinds else then.behinds,
        )
        self.piece = piece
        self.then = then
        self.rounds = piece.rounds if piece.rounds > then.rounds else then.rounds

    def parts(self, context: Context) -> Iterable[Language | Front]:
        piece, then = self.piece, self.then
        if isinstance(piece, Chars):
            # A history that needs one more character has not matched here.
            if _HERE in context and _HERE in then.behinds:
                return ()
            return (Front(False, ((piece.chars, then),)),)
        if isinstance(piece, Fork):
            return [link(option, then) for option in piece.options]
        if isinstance(piece, Behind):
            return (language.intersect([context[piece], then.front_in(context)]),)
        assert isinstance(piece, Loop)
        return self._rounds(piece)

    def _rounds(self, piece: Loop) -> Iterator[Language]:
        if piece.body.lengths.least == 0:
            yield link(pieces.never_empty(piece), self.then)
            yield link(pieces.only_empty(piece), self.then)
            return
        yield link(piece.body, link(pieces.fewer(piece), self.then))
        if piece.least == 0:
            yield self.then

    def family(self, *, outer: bool) -> Hashable:
        found = self._to_loop(outer)
        return found and (found.before, found.loop.body, found.loop.register, found.then)

    def merged(self, family: Sequence[Language], *, outer: bool) -> Iterable[Language]:
        found = [place for term in family if isinstance(term, Then) and (place := term._to_loop(outer))]
        before, loop, then = found[0]
        counts: list[tuple[int, int]] = []
        for least, most in sorted((place.loop.least, place.loop.most) for place in found):
            # Before any text, the fewest rounds are as good as more.
            if counts and (least <= counts[-1][1] + 1 or then is ANY):
                counts[-1] = counts[-1][0], max(counts[-1][1], most)
            else:
                counts.append((least, most))
        if len(counts) == len(family):
            return family
        loops = [pieces.loop(loop.body, *count, loop.register) for count in counts]
        return [link(pieces.chain(*before, each), then) for each in loops]

    def _to_loop(self, outer: bool) -> _LoopPlace | None:
        """The loop that this starts with or, if `outer`, the next counted one if it is near."""
        if not outer:
            return _LoopPlace((), self.piece, self.then) if isinstance(self.piece, Loop) else None
        before, term = [self.piece], self.then
        while isinstance(term, Then) and len(before) <= 4:
            piece = term.piece
            if isinstance(piece, Loop) and (piece.least > 1 or 1 < piece.most < ENDLESS):
                return _LoopPlace(tuple(before), piece, term.then)
            before.append(piece)
            term = term.then
        return None


class _LoopPlace(NamedTuple):
    before: tuple[Piece, ...]
    loop: Loop
    then: Language


_HERE = Behind(pieces.FAIL)
"""Is in the context while a history is asked whether it ends at the present place."""


class _HistoryEnd(Language):
    __slots__ = ()

    def parts(self, context: Context) -> Iterable[Front]:
        return (context.get(_HERE, language.NOWHERE),)


_HISTORY_END = _HistoryEnd(between(0, ENDLESS), plain=False, behinds=frozenset({_HERE}))

_Histories = tuple[tuple[Behind, Language], ...]


class _Tracked(Language):
    """A term with lookbehinds, and how far the history of each has matched. Inner lookbehinds come first.

    A history may hold a lookahead, so whether it holds is itself a language of the text to come.
    """

    __slots__ = ("histories", "term")

    def __init__(self, term: Language, histories: _Histories) -> None:
        super().__init__(term.lengths, plain=False, size=term.size + 3 * len(histories))
        self.term = term
        self.histories = histories

    def parts(self, context: Context) -> Iterable[Front]:
        holds: dict[Behind, Front] = {}
        for behind, history in self.histories:
            holds[behind] = history.front_in({**holds, _HERE: ANY.front()})
        fronts = [self.term.front_in(holds), *(history.front_in(holds) for _, history in self.histories)]

        def join(targets: dict[int, Language]) -> Language:
            moved = [(behind, targets.get(index, EMPTY)) for index, behind in enumerate(holds, 1)]
            return _tracked(targets.get(0, EMPTY), moved)

        return (Front(fronts[0].accepts_empty, language.overlay(fronts, join)),)

    def branches(self) -> Collection[Language]:
        return [_tracked(branch, self.histories) for branch in self.term.branches()]


def _tracked(term: Language, histories: Iterable[tuple[Behind, Language]]) -> Language:
    if not term.behinds:
        return term
    return interned(_Tracked, term, tuple(entry for entry in histories if entry[0] in term.behinds))


def _from_start(term: Language) -> Language:
    inner_first = sorted(term.behinds, key=lambda behind: (len(behind.behinds), id(behind)))
    return _tracked(term, [(behind, link(behind.history, _HISTORY_END)) for behind in inner_first])
