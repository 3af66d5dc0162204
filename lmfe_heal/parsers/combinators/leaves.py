"""The nodes that read text."""

from __future__ import annotations

from typing import Any
from weakref import WeakValueDictionary

from lmfe_heal.parsers.combinators.nodes import Node
from lmfe_heal.parsers.combinators.places import Entry, Place, Scope
from lmfe_heal.parsers.combinators.threads import AtSpecial, InLexeme, InLiteral, Thread
from lmfe_heal.parsers.json_schema.states.lexing import END
from lmfe_heal.parsers.lexeme import Lexeme, Row
from lmfe_heal.parsers.protocol import State
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.parsers.regex.parser import _CountedState
from lmfe_heal.parsers.states import LexemeState, PendingState


class Leaf(Node):
    def enter(self, then: Place, scope: Scope) -> Place:
        return Entry(self, then, scope)

    def start(self, then: Place, written: bytes) -> Thread | State | None:
        """What reads more of it after `written`, a start of it that the user wrote."""
        raise NotImplementedError

    def alone(self, *, lenient: bool) -> State:
        """Its first state, with nothing after it. A `lenient` one takes all that a user may write."""
        raise NotImplementedError

    def value(self, text: str) -> Any:
        return text


class Literal(Leaf):
    def __init__(self, text: str) -> None:
        self.text = text.encode()
        self.may_be_empty = not text

    def start(self, then: Place, written: bytes) -> Thread | None:
        return InLiteral(self.text, len(written), then) if len(written) < len(self.text) else None

    def alone(self, *, lenient: bool) -> State:
        return PendingState(self.text, END)


class _Special(Literal):
    def start(self, then: Place, written: bytes) -> Thread | None:
        return None if written else AtSpecial(self.text.decode(), then)


class Marker(Node):
    """A special token, or its name as text where the vocabulary has no such token."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.markers = frozenset([name])

    def enter(self, then: Place, scope: Scope) -> Place:
        return (_Special if self.name in scope.special_names else Literal)(self.name).enter(then, scope)


class Automaton(Leaf):
    """A parser that runs as one lexeme, as a regex does."""

    def __init__(self, parser: Recognizer) -> None:
        self.parser = parser
        self.may_be_empty = parser.start().can_end()
        self.root_openers = parser.root_openers
        self.limits = parser.limits

    def start(self, then: Place, written: bytes) -> Thread:
        state = self.parser.resume(written) if written else self.parser.start()
        if isinstance(state, _CountedState):
            return InLexeme(state.lexeme, then, state.least, state.most)
        return InLexeme(state.lexeme if isinstance(state, LexemeState) else _lexeme_of(state), then)

    def alone(self, *, lenient: bool) -> State:
        return self.parser.start()

    def value(self, text: str) -> Any:
        return self.parser.value(text)


class StateLexeme(Lexeme):
    """Any state as a lexeme. It is its own table of targets, so a move is made only when it is taken."""

    __slots__ = ("label", "state")

    _CLASSES = bytes(range(256))

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state
        self.label = state.can_end() or None

    def expand(self) -> Row:
        return self._CLASSES, self

    def __getitem__(self, byte: int) -> Lexeme | None:
        state = self.state.feed(bytes((byte,)))
        return None if state is None else _lexeme_of(state)


_lexemes: WeakValueDictionary[Any, Lexeme] = WeakValueDictionary()


def _lexeme_of(state: State) -> Lexeme:
    return _lexemes.setdefault(state.identity(), StateLexeme(state))
