"""Pieces of a pattern, with their meaning settled. `linking` makes a language of them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.charset import CharSet
from lmfe_heal.parsers.regex.lengths import ENDLESS, Lengths, exactly, in_choice, in_sequence, repeated
from lmfe_heal.parsers.regex.limits import spend
from lmfe_heal.parsers.regex.sharing import interned

NO_BEHINDS: frozenset[Behind] = frozenset()
_ZERO, _ONE = exactly(0), exactly(1)


class Piece:
    """Equal pieces are one object. Build them with the functions below."""

    __slots__ = ("__weakref__", "behinds", "lengths", "pure", "rounds")

    def __init__(self, lengths: Lengths, parts: Iterable[Piece] = (), *, pure: bool = True) -> None:
        behinds, rounds = NO_BEHINDS, 1
        for part in parts:
            if part.rounds > rounds:
                rounds = part.rounds
            if not part.pure:
                pure = False
                behinds |= part.behinds
        self.lengths = lengths
        self.rounds: int = rounds
        """Its largest count. Nested counts multiply."""
        self.pure: bool = pure
        """It holds no assertion, so what it matches does not depend on the text around it."""
        self.behinds: frozenset[Behind] = behinds
        """The lookbehinds in it, at any depth."""


class Chars(Piece):
    __slots__ = ("chars",)

    def __init__(self, chars: CharSet) -> None:
        super().__init__(_ONE)
        self.chars = chars


class Chain(Piece):
    __slots__ = ("items",)

    def __init__(self, items: tuple[Piece, ...]) -> None:
        varied = [item.lengths for item in items if item.lengths is not _ONE]
        super().__init__(reduce(in_sequence, varied, exactly(len(items) - len(varied))), items)
        self.items = items


class Fork(Piece):
    __slots__ = ("options",)

    def __init__(self, options: frozenset[Piece]) -> None:
        super().__init__(in_choice([option.lengths for option in options] or [_ZERO]), options)
        self.options = options


class Loop(Piece):
    __slots__ = ("body", "least", "most", "register")

    def __init__(self, body: Piece, least: int, most: int, register: int) -> None:
        super().__init__(repeated(body.lengths, least, most), (body,))
        self.body = body
        self.least = least
        self.most = most
        self.register = register
        """If not 0, its true counts are kept outside the term: see `counting`."""
        self.rounds *= most if most < ENDLESS else least or 1


class Ahead(Piece):
    __slots__ = ("body", "negated")

    def __init__(self, body: Piece, negated: bool) -> None:
        super().__init__(_ZERO, (body,), pure=False)
        self.body = body
        self.negated = negated


class Behind(Piece):
    """Holds where `history` matches all the text so far."""

    __slots__ = ("history",)

    def __init__(self, history: Piece) -> None:
        super().__init__(_ZERO, (history,), pure=False)
        self.history = history
        self.behinds |= {self}


SKIP: Piece = interned(Chain, ())
FAIL: Piece = Fork(frozenset())
AT_START = Behind(SKIP)
AT_END = Piece(_ZERO, pure=False)


def one(chars: CharSet) -> Piece:
    return interned(Chars, chars) if chars else FAIL


def chain(*parts: Piece) -> Piece:
    items: list[Piece] = []
    for part in parts:
        if part is FAIL:
            return FAIL
        items += part.items if isinstance(part, Chain) else (part,)
    spend(len(items) / 20)
    return items[0] if len(items) == 1 else interned(Chain, tuple(items))


def fork(*parts: Piece) -> Piece:
    options: set[Piece] = set()
    for part in parts:
        options.update(part.options if isinstance(part, Fork) else (part,))
    singles = [option for option in options if isinstance(option, Chars)]
    if len(singles) > 1:
        options.difference_update(singles)
        options.add(one(charset.union(single.chars for single in singles)))
    if len(options) > 1:
        return interned(Fork, frozenset(options))
    return options.pop() if options else FAIL


def loop(body: Piece, least: int, most: int, register: int = 0) -> Piece:
    if body.lengths.least == 0 and (least == 0 or only_empty(body) is SKIP):
        body, least = never_empty(body), 0
    if most == 0 or body is FAIL:
        return FAIL if least else SKIP
    if most == 1 and (least == 1 or not body.pure):
        return body if least else fork(body, SKIP)
    if isinstance(body, Loop) and not register:
        counts = repeated(repeated(_ONE, body.least, body.most), least, most)
        if counts.gap <= 1:
            return loop(body.body, counts.least, counts.most)
    return interned(Loop, body, least, most, register)


def fewer(piece: Loop) -> Piece:
    """What is left of a loop after one round."""
    return loop(piece.body, max(piece.least - 1, 0), piece.most - (piece.most < ENDLESS), piece.register)


def ahead(body: Piece, *, negated: bool = False) -> Piece:
    if body is FAIL or body is SKIP:
        return SKIP if (body is FAIL) == negated else FAIL
    return interned(Ahead, body, negated)


def behind(body: Piece, *, negated: bool = False) -> Piece:
    holds = FAIL if body is FAIL else interned(Behind, chain(ANYTHING, body))
    return ahead(holds, negated=True) if negated else holds


@shared_cache(1024)
def only_empty(piece: Piece) -> Piece:
    """The condition under which `piece` matches the empty text."""
    if piece.lengths.least > 0 or piece is FAIL:
        return FAIL
    if piece.pure:
        return SKIP
    if isinstance(piece, Chain):
        return chain(*map(only_empty, piece.items))
    if isinstance(piece, Fork):
        conditions = [only_empty(option) for option in piece.options]
        return SKIP if SKIP in conditions else fork(*conditions)
    if isinstance(piece, Loop):
        return only_empty(piece.body) if piece.least else SKIP
    return piece


@shared_cache(1024)
def never_empty(piece: Piece) -> Piece:
    """`piece` without its empty matches."""
    if piece.lengths.least > 0:
        return piece
    if piece.lengths.most == 0:
        return FAIL
    if isinstance(piece, Fork):
        return fork(*map(never_empty, piece.options))
    if isinstance(piece, Chain):
        half = len(piece.items) // 2
        left, right = chain(*piece.items[:half]), chain(*piece.items[half:])
        return fork(chain(never_empty(left), right), chain(only_empty(left), never_empty(right)))
    assert isinstance(piece, Loop)
    rounds = loop(never_empty(piece.body), 1, piece.most)
    if piece.least == 0:
        return rounds
    # One empty round can stand for any number of them.
    return fork(chain(never_empty(piece.body), fewer(piece)), chain(only_empty(piece.body), rounds))


@shared_cache(64)
def placed(piece: Piece, at_start: bool) -> Piece:
    """`piece` at the text's start or elsewhere, with `AT_START` decided wherever it can be."""
    if AT_START not in piece.behinds:
        return piece
    if piece is AT_START:
        return SKIP if at_start else FAIL
    if isinstance(piece, Fork):
        return fork(*[placed(option, at_start) for option in piece.options])
    if isinstance(piece, Ahead):
        return ahead(placed(piece.body, at_start), negated=piece.negated)
    if isinstance(piece, Loop) and not at_start:
        return loop(placed(piece.body, False), piece.least, piece.most)
    if isinstance(piece, Chain):
        items, least, most = [], 0, 0
        for item in piece.items:
            known = item.behinds and (not at_start or least > 0 or most == 0)
            items.append(placed(item, at_start and most == 0) if known else item)
            if items[-1] is FAIL:
                return FAIL
            least, most = least + item.lengths.least, most + item.lengths.most
        return chain(*items)
    return piece


ANY_ONE = one(charset.ANY_CHAR)
ANYTHING = loop(ANY_ONE, 0, ENDLESS)
