"""The ways to combine. A node is immutable, and knows nothing of what stands around it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import inf
from operator import itemgetter
from types import MappingProxyType
from weakref import WeakValueDictionary

from lmfe_heal.errors import LimitError
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.combinators import places
from lmfe_heal.parsers.combinators.places import Bound, Build, Place, Scope
from lmfe_heal.parsers.limits import Limits, widest

MAX_COMBINATOR_DEPTH = 100


class Node:
    may_be_empty = False
    depth = 0
    markers: frozenset[str] = frozenset()
    """The names of the special tokens in it."""
    enders: frozenset[str] = frozenset()
    """The same for those that may turn out to be end tokens, as nothing of it has to follow them."""
    numbered_tokens: Mapping[int, tuple[int, int]] = MappingProxyType({})
    """The special tokens that a grammar in it names by id, each with its line and column there."""
    root_openers = ""
    limits: Limits | None = None

    def enter(self, then: Place, scope: Scope) -> Place:
        """The place before it, where `then` is the place after it."""
        raise NotImplementedError

    def first_place(
        self, special_tokens: Mapping[str, int] | None = None, end_tokens: frozenset[str] = frozenset()
    ) -> Place:
        """The start of an output that is this node alone."""
        scope = Scope(lambda: self.bound, special_tokens or {}, WeakValueDictionary(), end_tokens=end_tokens)
        return self.enter(places.Finish(scope.child(1)), scope.child(0))

    @cached_property
    def bound(self) -> Bound:
        return self.measure()

    def measure(self) -> Bound:
        raise NotImplementedError


class Branch(Node):
    def __init__(self, parts: Iterable[Node]) -> None:
        self.parts = tuple(parts)
        self.markers = frozenset().union(*[part.markers for part in self.parts])
        self.enders = frozenset().union(*[part.enders for part in self.parts])
        self.numbered_tokens = dict([pair for part in self.parts for pair in part.numbered_tokens.items()])
        self.limits = widest([part.limits for part in self.parts])
        self.depth = 1 + max((part.depth for part in self.parts), default=0)
        if self.depth > MAX_COMBINATOR_DEPTH:
            what = "parsers are nested too deeply; give one SequenceParser or UnionParser a longer list"
            raise LimitError(what, limit="MAX_COMBINATOR_DEPTH", value=MAX_COMBINATOR_DEPTH)

    def measure(self) -> Bound:
        bases, slopes = zip((0.0, 0.0), *[part.bound for part in self.parts], strict=True)
        return self._total(bases), max(slopes)

    def _total(self, bases: tuple[float, ...]) -> float:
        return sum(bases)


class Group(Branch):
    """Its parts, one after another."""

    opening = places.Opening

    def __init__(self, parts: Iterable[Node], build: Build = list) -> None:
        super().__init__(parts)
        self.build = build
        self.may_be_empty = all(part.may_be_empty for part in self.parts)
        self.root_openers = self.parts[0].root_openers if self.parts else ""

    def enter(self, then: Place, scope: Scope) -> Place:
        def unfold() -> list[Place]:
            place = scope.child(len(self.parts)).place(places.Closing, self.build, then)
            for index, part in reversed(list(enumerate(self.parts))):
                place = part.enter(place, scope.child(index))
            return [place]

        return scope.place(self.opening, unfold)


def keeping(index: int, *parts: Node) -> Group:
    """A group whose value is that of one part."""
    return Group(parts, itemgetter(index))


class Either(Branch):
    def __init__(self, parts: Iterable[Node]) -> None:
        super().__init__(parts)
        self.may_be_empty = any(part.may_be_empty for part in self.parts)
        self.root_openers = "".join(sorted({char for part in self.parts for char in part.root_openers}))

    def enter(self, then: Place, scope: Scope) -> Place:
        return scope.place(
            places.Fork, lambda: [part.enter(then, scope.child(i)) for i, part in enumerate(self.parts)]
        )

    def _total(self, bases: tuple[float, ...]) -> float:
        return max(bases)


def optional(part: Node) -> Node:
    """Its value is None if the part is left out."""
    return Either([part, Group([], lambda _: None)])


class Repeat(Branch):
    """Its value is a list. Rounds that would be empty are left out, of the count too."""

    def __init__(self, part: Node, least: int, most: float = inf) -> None:
        super().__init__([part])
        self.least = 0 if part.may_be_empty else least
        self.most = most
        self.may_be_empty = self.least == 0
        self.root_openers = part.root_openers if most else ""

    def enter(self, then: Place, scope: Scope) -> Place:
        closing = scope.child(0).place(places.Closing, list, then)
        return scope.place(places.Opening, lambda: [self._round(closing, scope, self.least, self.most)])

    def _round(self, closing: Place, scope: Scope, least: int, most: float) -> Place:
        def unfold() -> list[Place]:
            if not most:
                return [closing]
            left = max(least - 1, 0), most - 1
            another = self.parts[0].enter(self._round(closing, scope, *left), scope.child(2, left))
            return [another] if least else [another, closing]

        return scope.child(1, (least, most)).place(places.Round, unfold)

    def _total(self, bases: tuple[float, ...]) -> float:
        return max(self.least, 1) * sum(bases)


def separated(part: Node, separator: Node, least: int, most: float = inf) -> Node:
    """A repeat with something between its rounds, which its value leaves out."""
    if not most:
        return Group([])
    others = Repeat(keeping(1, separator, part), max(least - 1, 0), most - 1)
    some = Group([part, others], lambda values: [values[0], *values[1]])
    return some if least else Either([Group([]), some])
