"""Regular languages, run lazily by derivatives: a state is the language of the text still to come."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from lmfe_heal.parsers.metering import check_time
from lmfe_heal.parsers.regex import charset, search
from lmfe_heal.parsers.regex.charset import CharSet
from lmfe_heal.parsers.regex.lengths import ENDLESS, Lengths, between, exactly, in_choice
from lmfe_heal.parsers.regex.limits import metered, spend
from lmfe_heal.parsers.regex.pieces import NO_BEHINDS, Behind
from lmfe_heal.parsers.regex.sharing import interned, remember

Move = tuple[CharSet, "Language"]


class Front(NamedTuple):
    """A language, one character deep. The moves are disjoint and ascending, and their targets distinct."""

    accepts_empty: bool
    moves: tuple[Move, ...]


Context = Mapping[Behind, Front]
"""For each lookbehind, the texts to come under which it holds here."""


class Language:
    """An immutable set of strings without surrogates. Equal terms are one object."""

    __slots__ = ("__weakref__", "behinds", "known_front", "lengths", "plain", "size", "survey", "witness")

    rounds = 1
    """As for a `Piece`. Only a plain language is sure to tell."""

    def __init__(
        self, lengths: Lengths, *, plain: bool, size: int = 1, behinds: frozenset[Behind] = NO_BEHINDS
    ) -> None:
        self.plain = plain
        """It is not empty, and both bounds of `lengths` are reached: few questions need a search."""
        self.lengths = lengths if plain else between(lengths.least, lengths.most)
        self.size = size
        """Roughly what its front costs."""
        self.behinds = behinds
        """The lookbehinds that it needs a context for. Only terms inside `linking.Tracked` have any."""
        self.known_front: Front | None = None
        self.witness: int | None = lengths.least if plain else None
        """The length of some word, `search.NO_WORD`, or None before a search."""
        self.survey: search.Survey | None = None

    def __and__(self, other: Language) -> Language:
        return all_of((self, other))

    def __or__(self, other: Language) -> Language:
        return any_of((self, other))

    def __invert__(self) -> Language:
        if self is ANY or self is EMPTY:
            return EMPTY if self is ANY else ANY
        return self.inner if isinstance(self, _Not) else interned(_Not, self)

    @property
    def accepts_empty(self) -> bool:
        return self.lengths.least == 0 and (self.plain or self.front().accepts_empty)

    def after(self, text: str) -> Language:
        """What may follow `text`. It is `EMPTY` if nothing can."""
        rest = self._derivative(text)
        return EMPTY if rest.is_empty() else rest

    def matches(self, text: str) -> bool:
        return self._derivative(text).accepts_empty

    def is_empty(self) -> bool:
        witness = self.witness
        return (search.find_witness(self) if witness is None else witness) == search.NO_WORD

    def fits(self, least: int, most: int | None) -> bool:
        """Whether some word has a length in this range."""
        return search.fits(self, least, ENDLESS if most is None else most)

    def stretches_from(self) -> int | None:
        """n, if the lengths of the words are known to be exactly n, n + 1 and so on."""
        return search.stretches_from(self)

    def is_infinite(self) -> bool:
        return self.fits(ENDLESS // 2, None)

    def words(self, least: int = 0, most: int | None = None) -> Iterator[str]:
        """Each word with a length in this range: the short first, and among those the readable."""
        return search.words(self, least, ENDLESS if most is None else most)

    def live_moves(self) -> list[Move]:
        """The moves after which the text can still be finished."""
        return [move for move in self.front().moves if not move[1].is_empty()]

    def front(self) -> Front:
        front = self.known_front
        if front is None:
            front = _unfold(self, {})
            remember(self, 1 + sum([target.size for _, target in front.moves]) // 16)
            self.known_front = front
        return front

    def front_in(self, context: Context) -> Front:
        return _unfold(self, context) if self.behinds else self.front()

    def forget(self) -> None:
        self.known_front = None

    def parts(self, context: Context) -> Iterable[Language | Front]:
        """Simpler things, of which this is the union."""
        raise NotImplementedError

    def branches(self) -> Collection[Language]:
        """Terms of which this is the union. A search that takes them one by one meets far fewer states."""
        return (self,)

    def family(self, *, outer: bool) -> Hashable:
        """The same for terms that differ only in the count of their first repeat, or of an `outer` one."""
        return None

    def merged(self, family: Sequence[Language], *, outer: bool) -> Iterable[Language]:
        """As few terms as possible with the same union as `family`, to which this one belongs."""
        return family

    def _derivative(self, text: str) -> Language:
        rest = self
        for read, code in enumerate(map(ord, text), 1):
            if not read & 1023:
                check_time()
            for chars, target in rest.front().moves:
                if code in chars:
                    rest = target
                    break
            else:
                return EMPTY
        return rest


NOWHERE = Front(False, ())


@metered
def _unfold(language: Language, context: Context) -> Front:
    fronts: list[Front] = []
    pending, seen = [language], {language}
    while pending:
        spend(0.5)
        for part in pending.pop().parts(context):
            if isinstance(part, Front):
                fronts.append(part)
            elif part not in seen:
                seen.add(part)
                if known := part.known_front:
                    fronts.append(known)
                else:
                    pending.append(part)
    if len(fronts) == 1:
        return fronts[0]
    moves = overlay(fronts, lambda targets: any_of(targets.values()))
    return Front(any(front.accepts_empty for front in fronts), moves)


def overlay(fronts: Sequence[Front], join: Callable[[dict[int, Language]], Language]) -> tuple[Move, ...]:
    """Runs fronts side by side. `join` gets the targets of those that move, by their index."""
    owners: dict[CharSet, dict[int, Language]] = {}
    for index, front in enumerate(fronts):
        for chars, target in front.moves:
            owners.setdefault(chars, {})[index] = target
    moves = []
    for cell, sets in charset.cells(frozenset(owners)):
        targets: dict[int, Language] = {}
        for chars in sets:
            targets.update(owners[chars])
        spend(0.5 + len(targets) / 20)
        moves.append((cell, join(targets)))
    return tidy(moves)


def tidy(moves: Iterable[Move]) -> tuple[Move, ...]:
    """Puts disjoint moves in the form that a `Front` has."""
    sets_of: dict[Language, list[CharSet]] = {}
    for chars, target in moves:
        if target is not EMPTY and chars:
            sets_of.setdefault(target, []).append(chars)
    merged = [(charset.union(sets) if len(sets) > 1 else sets[0], target) for target, sets in sets_of.items()]
    return tuple(sorted(merged, key=lambda move: move[0].edges[0]))


def intersect(fronts: Sequence[Front]) -> Front:
    moves = overlay(
        fronts, lambda targets: all_of(targets.values()) if len(targets) == len(fronts) else EMPTY
    )
    return Front(all(front.accepts_empty for front in fronts), moves)


class _Constant(Language):
    __slots__ = ()

    def parts(self, context: Context) -> Iterable[Front]:
        return (Front(self is not EMPTY, ((charset.ANY_CHAR, ANY),) if self is ANY else ()),)


ANY: Language = _Constant(Lengths(0, ENDLESS, 1, 1), plain=True)
END: Language = _Constant(exactly(0), plain=True)
"""The empty string alone."""
EMPTY: Language = _Constant(between(1, 0), plain=False)
EMPTY.witness = search.NO_WORD


class _Compound(Language):
    __slots__ = ("members",)

    def __init__(self, members: frozenset[Language], lengths: Lengths, *, plain: bool) -> None:
        size, behinds = 1, NO_BEHINDS
        for member in members:
            size += member.size
            if member.behinds:
                behinds |= member.behinds
        super().__init__(lengths, plain=plain, size=size, behinds=behinds)
        self.members = members


class _Union(_Compound):
    __slots__ = ("rounds",)

    def __init__(self, members: frozenset[Language]) -> None:
        lengths = in_choice([member.lengths for member in members])
        super().__init__(members, lengths, plain=all(member.plain for member in members))
        self.rounds = max([member.rounds for member in members])
        if not self.plain:
            self.witness = next((member.witness for member in members if member.plain), None)

    def parts(self, context: Context) -> Iterable[Language]:
        return self.members

    def branches(self) -> Collection[Language]:
        return self.members


class _Intersection(_Compound):
    __slots__ = ()

    _MAX_BRANCHES = 64

    def __init__(self, members: frozenset[Language]) -> None:
        least, most, *_ = zip(*[member.lengths for member in members], strict=True)
        super().__init__(members, between(max(least), min(most)), plain=False)

    def parts(self, context: Context) -> Iterable[Front]:
        return (intersect([member.front_in(context) for member in self.members]),)

    def branches(self) -> Collection[Language]:
        choices = [member.branches() for member in self.members]
        if not 1 < prod(map(len, choices)) <= self._MAX_BRANCHES:
            return (self,)
        return [all_of(choice) for choice in product(*choices)]


class _Not(Language):
    __slots__ = ("inner",)

    def __init__(self, inner: Language) -> None:
        lengths = between(int(inner.plain and inner.accepts_empty), ENDLESS)
        super().__init__(lengths, plain=False, size=inner.size, behinds=inner.behinds)
        self.inner = inner

    def parts(self, context: Context) -> Iterable[Front]:
        accepts_empty, moves = self.inner.front_in(context)
        others = ~charset.union(chars for chars, _ in moves)
        return (Front(not accepts_empty, tidy([*((chars, ~rest) for chars, rest in moves), (others, ANY)])),)


def _flattened(
    languages: Iterable[Language], kind: type[_Compound], neutral: Language
) -> set[Language] | None:
    """The members of a union or an intersection, or None if some of them cancel out."""
    members: set[Language] = set()
    for language in languages:
        if isinstance(language, kind):
            members.update(language.members)
        elif language is not neutral:
            members.add(language)
    spend(len(members) / 5)
    for member in members:
        if isinstance(member, _Not):
            inner = member.inner
            if inner.members <= members if isinstance(inner, kind) else inner in members:
                return None
    return members


def any_of(languages: Collection[Language]) -> Language:
    if len(languages) == 1:
        return next(iter(languages))
    members = _flattened(languages, _Union, EMPTY)
    if members is None or ANY in members:
        return ANY
    for outer in (True, False):
        families: dict[Hashable, list[Language]] = {}
        for member in members:
            families.setdefault(member.family(outer=outer), []).append(member)
        for key, family in families.items():
            if key is not None and len(family) > 1:
                members.difference_update(family)
                members.update(family[0].merged(family, outer=outer))
    if len(members) > 1:
        return interned(_Union, frozenset(members))
    return members.pop() if members else EMPTY


def all_of(languages: Collection[Language]) -> Language:
    members = _flattened(languages, _Intersection, ANY)
    if members is None or EMPTY in members:
        return EMPTY
    if len(members) <= 1:
        return members.pop() if members else ANY
    both = interned(_Intersection, frozenset(members))
    if both.lengths.least > both.lengths.most:
        return EMPTY
    return END if END in members and all(member.plain for member in members) else both
