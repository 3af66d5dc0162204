"""A JSON document as a leaf. Its states are the plain ones: only the root knows that something follows."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

from lmfe_heal.parsers.combinators.choice import Choice
from lmfe_heal.parsers.combinators.leaves import Leaf
from lmfe_heal.parsers.combinators.places import Place
from lmfe_heal.parsers.combinators.threads import InLexeme
from lmfe_heal.parsers.json_schema.logic.constraints import Constraint
from lmfe_heal.parsers.json_schema.logic.values import Value
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.json_schema.states import document, gaps
from lmfe_heal.parsers.json_schema.states.lexing import Lexing
from lmfe_heal.parsers.json_schema.states.slots import RootSlot
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.protocol import State


class ContinuedRoot(RootSlot):
    __slots__ = ("then",)

    is_root = False

    def __init__(self, constraint: Constraint, style: Style, then: Place) -> None:
        super().__init__(constraint, style)
        self.then = then

    def after(self, label: Any) -> State:
        state = super().after(label)
        if label != gaps.NUMBER:
            return state
        # Inside JSON a number ends at a delimiter. Here anything may follow it, even a digit.
        assert isinstance(state, Lexing)
        return Choice((InLexeme(state.lexeme, self.then),), (), False)

    def finish(self, outcome: int, value: Value) -> State:
        return self.then

    def restyled(self) -> State:
        return ContinuedRoot(self.wanted[0], self.style.current(), self.then).start()


class Document(Leaf):
    def __init__(self, parser: JsonRecognizer) -> None:
        self.parser = parser
        self.root_openers = parser.root_openers
        self.limits = parser.limits

    def start(self, then: Place, written: bytes) -> State:
        def first_state(root: Constraint, style: Style) -> State:
            return ContinuedRoot(root, style, then).start()

        root, style = self.parser.root, self.parser.style
        if not written:
            return first_state(root, style)
        state = document.resume(root, style, written, first_state)
        is_number = isinstance(state, Choice)
        return (is_number and first_state(root, style).feed(written.lstrip())) or state

    def alone(self, *, lenient: bool) -> State:
        style = self.parser.style
        return document.start(
            self.parser.root, replace(style.lenient(), max_whitespace=sys.maxsize) if lenient else style
        )

    def value(self, text: str) -> Any:
        return self.parser.value(text)
