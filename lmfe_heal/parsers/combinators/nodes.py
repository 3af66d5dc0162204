"""The ways to combine. A node is immutable, and knows nothing of what stands around it."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from operator import itemgetter

from lmfe_heal.errors import LimitError
from lmfe_heal.parsers.combinators.places import Build, Closing, Finish, Fork, Opening, Place, Round, Scope
from lmfe_heal.parsers.limits import Limits, widest

MAX_COMBINATOR_DEPTH = 100


class Node:
    may_be_empty = False
    depth = 0
    markers: frozenset[str] = frozenset()
    """The names of the special tokens in it."""
    root_openers = ""
    limits: Limits | None = None

    def enter(self, then: Place, scope: Scope) -> Place:
        """The place before it, where `then` is the place after it."""
        raise NotImplementedError

    def first_place(self, special_names: Iterable[str] = ()) -> Place:
        """The start of an output that is this node alone."""
        scope = Scope(self, frozenset(special_names))
        return self.enter(Finish(scope.child(1)), scope.child(0))


class _Branch(Node):
    def __init__(self, parts: Iterable[Node]) -> None:
        self.parts = tuple(parts)
        self.markers = frozenset().union(*[part.markers for part in self.parts])
        self.limits = widest([part.limits for part in self.parts])
        self.depth = 1 + max((part.depth for part in self.parts), default=0)
        if self.depth > MAX_COMBINATOR_DEPTH:
            what = "parsers are nested too deeply; give one SequenceParser or UnionParser a longer list"
            raise LimitError(what, limit="MAX_COMBINATOR_DEPTH", value=MAX_COMBINATOR_DEPTH)


class Group(_Branch):
    """Its parts, one after another."""

    def __init__(self, parts: Iterable[Node], build: Build = list) -> None:
        super().__init__(parts)
        self.build = build
        self.may_be_empty = all(part.may_be_empty for part in self.parts)
        self.root_openers = self.parts[0].root_openers if self.parts else ""

    def enter(self, then: Place, scope: Scope) -> Place:
        def unfold() -> list[Place]:
            place: Place = Closing(self.build, then, scope.child(len(self.parts)))
            for index, part in reversed(list(enumerate(self.parts))):
                place = part.enter(place, scope.child(index))
            return [place]

        return Opening(unfold, scope)


def keeping(index: int, *parts: Node) -> Group:
    """A group whose value is that of one part."""
    return Group(parts, itemgetter(index))


class Either(_Branch):
    def __init__(self, parts: Iterable[Node]) -> None:
        super().__init__(parts)
        self.may_be_empty = any(part.may_be_empty for part in self.parts)
        self.root_openers = "".join(sorted({char for part in self.parts for char in part.root_openers}))

    def enter(self, then: Place, scope: Scope) -> Place:
        return Fork(lambda: [part.enter(then, scope.child(i)) for i, part in enumerate(self.parts)], scope)


def optional(part: Node) -> Node:
    """Its value is None if the part is left out."""
    return Either([part, Group([], lambda _: None)])


class Repeat(_Branch):
    """Its value is a list. Rounds that would be empty are left out, of the count too."""

    def __init__(self, part: Node, least: int, most: float = inf) -> None:
        super().__init__([part])
        self.least = 0 if part.may_be_empty else least
        self.most = most
        self.may_be_empty = self.least == 0
        self.root_openers = part.root_openers if most else ""

    def enter(self, then: Place, scope: Scope) -> Place:
        closing = Closing(list, then, scope.child(0))

        def rounds(least: int, most: float) -> Place:
            def unfold() -> list[Place]:
                if not most:
                    return [closing]
                left = max(least - 1, 0), most - 1
                again = place if left == (least, most) else rounds(*left)
                another = self.parts[0].enter(again, scope.child(2, left))
                return [another] if least else [another, closing]

            place = Round(unfold, scope.child(1, (least, most)))
            return place

        return Opening(lambda: [rounds(self.least, self.most)], scope)


def separated(part: Node, separator: Node, least: int, most: float = inf) -> Node:
    """A repeat with something between its rounds, which its value leaves out."""
    if not most:
        return Group([])
    others = Repeat(keeping(1, separator, part), max(least - 1, 0), most - 1)
    some = Group([part, others], lambda values: [values[0], *values[1]])
    return some if least else Either([Group([]), some])
