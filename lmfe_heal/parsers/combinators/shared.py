"""A node whose places all parsers share, and with them all that is worked out for those places.

Every call of a model is wrapped in the same markup, whatever the tools. Its frames run on top of one frame of
the parser's own, as those of a JSON document do, and know nothing of it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any
from weakref import WeakValueDictionary

from lmfe_heal.caching import SHARED, shared_cache
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.combinators.nodes import Branch, Node
from lmfe_heal.parsers.combinators.places import Place, Scope
from lmfe_heal.parsers.engine.protocol import Completion, Move, ending

_NOT_SPACE = frozenset(range(256)).difference(b" \t\r\n")
_SIZE = 20_000


class Shared(Branch):
    """`part` must never come back to a place, nor hold anything of one parser. It may `Jump` to `exits`."""

    def __init__(self, part: Node, exits: Sequence[Hashable] = ()) -> None:
        super().__init__([part])
        self.labels = (True, *exits)

    def enter(self, then: Place, scope: Scope) -> Place:
        return self.parts[0].enter(then, scope) if scope.is_lasting else scope.place(_Entering, self, then)


class _Entering(Place):
    has_shortcut = True

    def __init__(self, scope: Scope, node: Shared, then: Place) -> None:
        super().__init__(scope)
        self._node = node
        self._below = _Below(scope.child(1), then)

    def onward(self) -> Sequence[Place]:
        """For a reading of the text, which needs places of its own."""
        return (self._node.parts[0].enter(self._below.then, self.scope.child(0)),)

    @cached_property
    def initials(self) -> frozenset[int]:  # type: ignore[override]
        # Numbers past the bytes stand in for what follows, and show where it may end without reading.
        labels = dict(enumerate(self._node.labels, 256))
        found = self._first(tuple([frozenset([number]) for number in labels])).first_initials
        onward = [self._below.place_after(labels[number]).first_initials for number in found & labels.keys()]
        return found.difference(labels).union(*onward)

    def starts(self) -> list[Move]:
        return self._first_moves

    @cached_property
    def _first_moves(self) -> list[Move]:
        [then, *exits] = [self._below.place_after(label).first_initials for label in self._node.labels]
        # Which tools follow must not matter, or few parsers would share.
        moves = self._first((then, *[each | _NOT_SPACE for each in exits])).after(True)
        return [
            (lexer, (self._below, *frames))
            for lexer, frames in (moves if isinstance(moves, list) else [moves])
        ]

    def _first(self, followers: tuple[frozenset[int], ...]) -> Place:
        return _first_place(
            self._node, frozenset(self.scope.special_tokens), self.scope.end_tokens, followers
        )


class _Below(Place):
    """Its label is True, or else an exit."""

    def __init__(self, scope: Scope, then: Place) -> None:
        super().__init__(scope)
        self.then = then

    def place_after(self, label: Hashable) -> Place:
        assert label is True or self.scope.go_to is not None
        return self.then if label is True else self.scope.go_to(label)  # type: ignore[misc]

    def after(self, label: Any) -> Move | list[Move]:
        return self.place_after(label).after(True)

    def completions(self, label: Any) -> Iterable[Completion]:
        return [(b"", ending(True, self.place_after(label)))]


class _Leaving(Place):
    def __init__(self, scope: Scope, label: Hashable, initials: frozenset[int]) -> None:
        super().__init__(scope)
        self._label, self.initials = label, initials

    def start(self) -> Move:
        return ending(self._label)


@shared_cache(512)
def _first_place(
    node: Shared,
    special_names: frozenset[str],
    end_tokens: frozenset[str],
    followers: tuple[frozenset[int], ...],
) -> Place:
    """The arguments are all that the places know of a parser. `followers` has some bytes for each label."""
    SHARED.charge(_SIZE)
    special_tokens = dict.fromkeys(special_names, 0)  # A place asks only which names there are.
    scope = Scope(
        lambda: (0, 0),
        special_tokens,
        WeakValueDictionary(),
        (object(),),
        end_tokens=end_tokens,
        is_lasting=True,
    )
    ends = {
        label: _Leaving(scope.child((_Leaving, label)), label, initials)
        for label, initials in zip(node.labels, followers, strict=True)
    }
    return node.parts[0].enter(ends[True], scope.child(0)._replace(go_to=ends.__getitem__))
