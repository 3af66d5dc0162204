"""Nodes for a text that is not read as a tree: its value is made of the notes that were passed on the way.

Notes need no group to close, so they also tell what an unfinished text says so far. The nodes here have no
values of their own, and stand only inside a `Transcript`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.combinators import places
from lmfe_heal.parsers.combinators.leaves import Literal
from lmfe_heal.parsers.combinators.nodes import Branch, Either, Group, Node
from lmfe_heal.parsers.combinators.places import Bound, Fork, Place, Scope
from lmfe_heal.parsers.combinators.reading import Notes
from lmfe_heal.parsers.engine.protocol import Completion, Frame, Move, ending
from lmfe_heal.parsers.engine.tables import current_tables
from lmfe_heal.parsers.engine.words import Words


class Transcript(Group):
    opening = places.Transcribing

    def __init__(self, part: Node, build: Callable[[Notes], Any]) -> None:
        super().__init__([part], build)


class Note(Node):
    may_be_empty = True

    def __init__(self, note: Any) -> None:
        self.note = note

    def enter(self, then: Place, scope: Scope) -> Place:
        return scope.place(places.Noted, self.note, then)

    def measure(self) -> Bound:
        return 0, 0


class _Parts(Branch):
    """Many are made while an output is written, when nothing asks what they hold. So that waits."""

    def __init__(self, parts: Iterable[Node]) -> None:
        self.parts = tuple(parts)

    @cached_property
    def _whole(self) -> Branch:
        return Branch(self.parts)

    markers = property(attrgetter("_whole.markers"))
    enders = property(attrgetter("_whole.enders"))
    numbered_tokens = property(attrgetter("_whole.numbered_tokens"))
    limits = property(attrgetter("_whole.limits"))


class Chain(_Parts):
    """Its parts, one after another."""

    def __init__(self, *parts: Node) -> None:
        super().__init__([each for part in parts for each in (part.parts if type(part) is Chain else [part])])

    def enter(self, then: Place, scope: Scope) -> Place:
        for index in range(len(self.parts) - 1, -1, -1):
            then = self.parts[index].enter(then, scope.child(index))
        return then


class _OneOf(_Parts, Either):
    pass


def one_of(parts: Iterable[Node]) -> Node:
    parts = list(parts)
    return parts[0] if len(parts) == 1 else _OneOf(parts)


class Later(Node):
    """A node that is made when an output first comes to it. Another must tell what it holds."""

    def __init__(self, make: Callable[[], Node]) -> None:
        self._make = make

    @cached_property
    def _node(self) -> Node:
        return self._make()

    def enter(self, then: Place, scope: Scope) -> Place:
        return self._node.enter(then, scope)


class Machine(Node):
    """Goes from state to state by `Jump`, and ends with an option that has none.

    All ways to a state share its places, so the text that follows is read only once.
    """

    first: Hashable

    def options(self, state: Any) -> Sequence[Node]:
        """The preferred first."""
        raise NotImplementedError

    def ways_out(self, state: Any) -> Sequence[Node]:
        """What a token budget tries. None of them leads back to the state."""
        raise NotImplementedError

    def enter(self, then: Place, scope: Scope) -> Place:
        return self._place_of(then, scope, self.first)

    def _place_of(self, then: Place, outer: Scope, state: Hashable) -> Place:
        scope = outer.child((Machine, state))
        if place := scope.places.get((scope.path, scope.room)):
            return place
        scope = scope._replace(go_to=partial(self._place_of, then, outer))
        place, tables = scope.place(_InState, self, state, then), current_tables()
        return tables.keep(tables.others, place, place)  # No jump holds it, as that would make a cycle.


class Table(Machine, _Parts):
    """A machine whose options are listed, from its first state on. Other states are of the one around it."""

    def __init__(
        self, states: Mapping[Hashable, Sequence[Node]], ways_out: Mapping[Hashable, Node] = {}
    ) -> None:
        super().__init__([node for options in states.values() for node in options])
        self.first, self._states, self._ways_out = next(iter(states)), states, ways_out

    def options(self, state: Any) -> Sequence[Node]:
        return self._states[state]

    def ways_out(self, state: Any) -> Sequence[Node]:
        return [self._ways_out[state]] if state in self._ways_out else self._states[state]

    def _place_of(self, then: Place, outer: Scope, state: Hashable) -> Place:
        if state in self._states:
            return super()._place_of(then, outer, state)
        assert outer.go_to is not None
        return outer.go_to(state)


class Jump(Node):
    """With `initials`, at least the bytes that the state reads first, it is unfolded only when reached."""

    def __init__(self, state: Hashable, initials: frozenset[int] | None = None) -> None:
        self.state = state
        self.initials = initials

    def enter(self, then: Place, scope: Scope) -> Place:
        assert scope.go_to is not None
        return scope.place(_Jumping, self, then)

    def measure(self) -> Bound:
        return 0, 0


class _Jumping(Place):
    def __init__(self, scope: Scope, jump: Jump, then: Place) -> None:
        super().__init__(scope)
        self._state = jump.state
        if jump.initials is not None:
            self.initials, self.has_all_initials = jump.initials | then.first_initials, True

    def onward(self) -> Sequence[Place]:
        assert self.scope.go_to is not None
        return (self.scope.go_to(self._state),)  # Kept, it would lead back here.


class _InState(Place):
    def __init__(self, scope: Scope, machine: Machine, state: Hashable, then: Place) -> None:
        super().__init__(scope)
        self._machine = machine
        self._state = state
        self._then = then

    def onward(self) -> Sequence[Place]:
        return self._onward

    @cached_property
    def _onward(self) -> Sequence[Place]:
        options = self._machine.options(self._state)
        return [node.enter(self._then, self.scope.child(index)) for index, node in enumerate(options)]

    def completions(self, label: Any) -> Iterable[Completion]:
        ways = enumerate(self._machine.ways_out(self._state))
        return [(b"", ending(True, way.enter(self._then, self.scope.child(~index)))) for index, way in ways]


class Switch(_Parts):
    """One of some words, and then the node for that word. Any number of them are read as one lexeme."""

    def __init__(self, cases: Mapping[str, Node]) -> None:
        super().__init__(cases.values())
        self.cases = {word.encode(): node for word, node in cases.items()}

    def enter(self, then: Place, scope: Scope) -> Place:
        return scope.place(_Switching, self, then)

    @cached_property
    def lexers(self) -> list[Words]:
        """A word that begins another has to be in another lexer than that."""
        layers: list[list[bytes]] = []
        for word in sorted(self.cases):
            if (layer := next((each for each in layers if not word.startswith(each[-1])), None)) is None:
                layers.append(layer := [])
            layer.append(word)
        return [_Cases(tuple(layer), label_of=bytes) for layer in layers]

    def _total(self, bases: tuple[float, ...]) -> float:
        return max(bases) + max(map(len, self.cases))


class _Cases(Words):
    __slots__ = ()

    def completions(self, frame: Frame) -> Iterable[Completion]:
        """The shortest word need not have the shortest sequel."""
        return [(word[self.start :], ending(word, frame)) for word in self.words]


class _Switching(Fork):
    has_shortcut = True

    def __init__(self, scope: Scope, switch: Switch, then: Place) -> None:
        sequel = partial(_sequel, switch, then, scope)
        super().__init__(scope, lambda: [_word(word, scope, sequel) for word in switch.cases])
        self.initials = frozenset([word[0] for word in switch.cases])
        chosen = _Chosen(scope.child(None), sequel)
        self._first_moves: list[Move] = [(lexer, (chosen,)) for lexer in switch.lexers]

    def starts(self) -> list[Move]:
        return self._first_moves

    def completions(self, label: Any) -> Iterable[Completion]:
        return [(b"", move) for move in self._first_moves]


def _sequel(switch: Switch, then: Place, scope: Scope, word: bytes) -> Place:
    return switch.cases[word].enter(then, scope.child((word, 1)))


def _word(word: bytes, scope: Scope, sequel: Callable[[bytes], Place]) -> Place:
    later = scope.child((word, 2)).place(Fork, lambda: [sequel(word)])
    return Literal(word.decode()).enter(later, scope.child((word, 0)))


class _Chosen(Place):
    """In a word of a switch. Its label is the word."""

    def __init__(self, scope: Scope, sequel: Callable[[bytes], Place]) -> None:
        super().__init__(scope)
        self._sequel = sequel

    def after(self, label: Any) -> Move | list[Move]:
        return self._sequel(label).after(True)

    def completions(self, label: Any) -> Iterable[Completion]:
        return [(b"", ending(True, self._sequel(label)))]
