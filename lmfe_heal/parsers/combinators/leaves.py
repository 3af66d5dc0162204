"""The nodes that read text."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

from lmfe_heal.caching import shared_cache
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.combinators.nodes import Node
from lmfe_heal.parsers.combinators.places import Bound, Place, Scope
from lmfe_heal.parsers.combinators.terminals import followed
from lmfe_heal.parsers.engine.dfa import Counted, DfaState, Row
from lmfe_heal.parsers.engine.protocol import Move, SpecialLexeme, ending
from lmfe_heal.parsers.engine.state import State, start_of
from lmfe_heal.parsers.engine.words import Words
from lmfe_heal.parsers.recognizer import Recognizer


@shared_cache(256)
def _initials_of(dfa: DfaState) -> frozenset[int]:
    return dfa.initials()


class Leaf(Node):
    def enter(self, then: Place, scope: Scope) -> Place:
        return scope.place(Entry, self, then)

    def start(self, then: Place, written: bytes) -> Move | None:
        """What reads more of it after `written`, a start of it that the user wrote, and goes to `then`."""
        raise NotImplementedError

    def alone(self, *, lenient: bool) -> State:
        """Its first state, with nothing after it. A `lenient` one takes all that a user may write."""
        raise NotImplementedError

    @cached_property
    def initials(self) -> frozenset[int]:
        """At least the bytes that it may start with."""
        lexer = self.alone(lenient=False).lexer
        lexer = lexer.dfa if isinstance(lexer, Counted) else lexer
        return _initials_of(lexer) if isinstance(lexer, DfaState) else frozenset(range(256))

    def measure(self) -> Bound:
        base, deeper = (self.alone(lenient=False).most_needed(openers) for openers in (0, 1))
        return base, deeper - base if deeper > base else 0

    def value(self, text: str) -> Any:
        return text


class Entry(Place):
    """Before a leaf."""

    def __init__(self, scope: Scope, leaf: Leaf, then: Place) -> None:
        super().__init__(scope)
        self.leaf = leaf
        self.then = then
        self.initials = leaf.initials
        if isinstance(leaf, _Special):
            self.name_initials = frozenset(leaf.text[:1])

    def onward(self) -> Sequence[Place]:
        return (self.then,) if self.leaf.may_be_empty else ()

    def start(self) -> Move | None:
        return self._start

    @cached_property
    def _start(self) -> Move | None:
        return self.leaf.start(self.then, b"")


class Literal(Leaf):
    def __init__(self, text: str) -> None:
        self.text = text.encode()
        self.may_be_empty = not text
        self.initials = frozenset(self.text[:1])

    def start(self, then: Place, written: bytes) -> Move | None:
        return (Words((self.text,), len(written)), (then,)) if len(written) < len(self.text) else None

    def alone(self, *, lenient: bool) -> State:
        return start_of((Words((self.text,), is_shared=False), ()) if self.text else ending(True))

    def measure(self) -> Bound:
        return len(self.text), 0


class _Special(Literal):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.initials = frozenset()

    def start(self, then: Place, written: bytes) -> Move | None:
        return None if written else (SpecialLexeme(self.text.decode()), (then,))


class Marker(Node):
    """A special token, or its name as text where the vocabulary has no such token."""

    def __init__(self, name: str) -> None:
        self.markers = frozenset([name])
        self._as_token: Node = _Special(name)
        self._as_text: Node = Literal(name)

    def enter(self, then: Place, scope: Scope) -> Place:
        return (self._as_token if self.markers <= scope.special_tokens.keys() else self._as_text).enter(
            then, scope
        )

    def measure(self) -> Bound:
        return self._as_text.bound


class Automaton(Leaf):
    """A parser that runs as one lexeme, as a regex does."""

    def __init__(self, parser: Recognizer) -> None:
        self.parser = parser
        self.may_be_empty = parser.tables.run(parser.start().can_end)
        self.root_openers = parser.root_openers
        self.limits = parser.limits

    def start(self, then: Place, written: bytes) -> Move:
        state = self.parser.resume(written) if written else self.parser.start()
        lexer, is_alone = state.lexer, state.continuation and state.continuation[1] is None
        return before(lexer if is_alone and isinstance(lexer, Counted | DfaState) else _dfa_of(state), then)

    def alone(self, *, lenient: bool) -> State:
        return self.parser.start()

    def value(self, text: str) -> Any:
        return self.parser.value(text)


def before(lexer: Counted | DfaState, then: Place) -> Move:
    """Reads a lexeme that is not empty, and goes on to a place."""
    if isinstance(lexer, DfaState):
        return followed(lexer, then.first_bytes, is_fresh=True), (then,)
    dfa = followed(lexer.dfa, then.first_bytes, is_fresh=not lexer.least)
    return Counted(dfa, lexer.least, lexer.most), (then,)


class _StateAsDfa(DfaState):
    """Any state as one lexeme. It is its own table of targets, so a move is made only when it is taken."""

    __slots__ = ("label", "state")

    _CLASSES = bytes(range(256))

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state
        self.label = state.can_end() or None

    def row(self) -> Row:
        return self._CLASSES, self

    def __getitem__(self, byte: int) -> DfaState | None:
        state = self.state.feed(bytes((byte,)))
        return None if state is None else _dfa_of(state)


_dfas: WeakValueDictionary[Any, DfaState] = WeakValueDictionary()


def _dfa_of(state: State) -> DfaState:
    return _dfas.setdefault(state.identity(), _StateAsDfa(state))
