"""A JSON document as a leaf. Its frames are the plain ones, on top of the place that follows it."""

import sys
from dataclasses import replace
from functools import partial
from typing import Any

from lmfe_heal.parsers.combinators.leaves import Leaf
from lmfe_heal.parsers.combinators.places import Place
from lmfe_heal.parsers.combinators.terminals import followed
from lmfe_heal.parsers.engine.protocol import END, Move
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.engine.tables import current_tables
from lmfe_heal.parsers.json_schema.logic.graph import Graph
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.json_schema.states.document import Root, resume


class Document(Leaf):
    """With a `graph`, a value under that in the parser's style."""

    def __init__(self, parser: JsonRecognizer, graph: Graph | None = None) -> None:
        self.parser = parser
        self._graph = graph
        self.root_openers = parser.root_openers
        self.limits = parser.limits

    def start(self, then: Place, written: bytes) -> Move | None:
        self.parser.check_source()
        current_tables().clear_too(self.parser.tables)
        graph, style = self._graph or self.parser.graph, self.parser.style.interned()
        number = partial(followed, followers=then.first_bytes)
        if written:
            state = resume(graph, style, written, number)
        else:
            state = State.after(Root(graph, style, number).start())
        lexer, frames = state.as_move()
        return None if lexer is END else (lexer, (then, *frames))

    def alone(self, *, lenient: bool) -> State:
        # A grammar asks for its first bytes while it is built, and perhaps before there is a source.
        if not (lenient or self._graph or self.parser.has_quotes):
            return self.parser.start()
        style = self.parser.style
        style = replace(style.lenient(), max_whitespace=sys.maxsize) if lenient else style.interned()
        return State.after(Root(self._graph or self.parser.graph, style).start())

    def value(self, text: str) -> Any:
        return self.parser.value(text)
