"""The outermost frame of a document, and the state after a prefill."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from lmfe_heal.parsers.engine.dfa import DfaState
from lmfe_heal.parsers.engine.expectations import reject_prefill
from lmfe_heal.parsers.engine.protocol import END, Move
from lmfe_heal.parsers.engine.state import State, any_of
from lmfe_heal.parsers.json_schema.logic.graph import Graph
from lmfe_heal.parsers.json_schema.states import gaps, slots
from lmfe_heal.parsers.json_schema.states.arrays import first_of_array
from lmfe_heal.parsers.json_schema.states.bounds import Survey
from lmfe_heal.parsers.json_schema.states.frames import JsonFrame
from lmfe_heal.parsers.json_schema.states.objects import first_of_object
from lmfe_heal.parsers.json_schema.states.slots import LoneSlot, Slot, container_opener
from lmfe_heal.parsers.json_schema.states.strings import open_string
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.metering import allow_for_text, check_time

slots.OPENERS.update(
    {'"': open_string, "[": container_opener(first_of_array), "{": container_opener(first_of_object)}
)

_PIECE = re.compile(rb'"(?:[^"\\]+|\\.?)*"?|[ \t\n\r]+|[\w.+-]+|.', re.DOTALL)
_PLAIN_STRING = re.compile(rb'"[ !#-\[\]-~]*"')


class Root(LoneSlot):
    """It lies under every frame of its document, and so keeps the schema's graph alive for them.

    Inside JSON a number ends at a delimiter. `followed` lets one that is the whole document end elsewhere.
    """

    __slots__ = ("_followed", "_graph")

    def __init__(
        self, graph: Graph, style: Style, followed: Callable[[DfaState], DfaState] | None = None
    ) -> None:
        super().__init__(graph.root, style, "")
        self.signature = None
        self._graph = graph
        self._followed = followed

    def after(self, label: Any) -> Move:
        lexer, frames = move = Slot.after(self, label)
        if label == gaps.NUMBER and self._followed and isinstance(lexer, DfaState):
            return self._followed(lexer), frames
        return move

    def restyled(self) -> Move:
        return Root(self._graph, self.style.current(), self._followed).start()

    def most_needed(self, depth: int, openers: int) -> float:
        root, key = self._graph.root, (Survey, self.style.current().require_all_keys)
        survey: Survey = root.derived.get(key) or root.derived.setdefault(key, Survey(root, key[1]))
        return survey.base + survey.per_level * (1 + depth + openers)

    def describe(self, inner: str | None) -> str:
        return f"${inner or ''}"


def resume(
    graph: Graph, style: Style, prefill: bytes, followed: Callable[[DfaState], DfaState] | None = None
) -> State:
    """Reads the prefill leniently, and leaves the rest of the document to `style`."""
    allow_for_text(len(prefill))
    lenient = style.lenient()
    state = State.after(Root(graph, lenient, followed).start())
    unfinished: list[bytes] = []  # What has been read since the top frame began, less its whitespace.
    for match in _PIECE.finditer(prefill):
        check_time()
        piece, before = match[0], _top(state)
        is_space = not piece.strip(b" \t\n\r")
        if is_space:
            following = state if state.lexer is END else state.feed(b" ")
        else:
            following = _after_whole_string(state, piece) or state.feed(piece)
        state = following or reject_prefill(state, prefill, match.start())
        if _top(state) is not before:
            unfinished = [piece] if piece == b"," else []
        elif not is_space:
            unfinished.append(piece)
    lenient.successor = style
    if (top := _top(state)) is None:
        return state
    # If the prompt stops in a key or a string that the model could have written too, the options hold there.
    return State.after(top.restyled(), state.continuation[1]).feed(b"".join(unfinished)) or state


def _top(state: State) -> JsonFrame | None:
    frame: JsonFrame | None = state.continuation and state.continuation[0]
    return frame


def _after_whole_string(state: State, piece: bytes) -> State | None:
    """A short cut, which spares spelling out all the keys or values that might have come instead."""
    lexer, top = state.lexer, _top(state)
    if top and isinstance(lexer, DfaState) and _PLAIN_STRING.fullmatch(piece) and lexer.step(piece[0]):
        label = top.label_of(piece[1:-1])
        return None if label is None else any_of(state.ended(label))
    return None
