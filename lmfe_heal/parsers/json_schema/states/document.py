"""The first state of a document, and the state after a prefill."""

from __future__ import annotations

import re
from collections.abc import Callable

from lmfe_heal.parsers.json_schema.logic.constraints import Constraint
from lmfe_heal.parsers.json_schema.states import slots
from lmfe_heal.parsers.json_schema.states.arrays import open_array
from lmfe_heal.parsers.json_schema.states.lexing import END, JsonState, Lexing
from lmfe_heal.parsers.json_schema.states.objects import open_object
from lmfe_heal.parsers.json_schema.states.slots import RootSlot
from lmfe_heal.parsers.json_schema.states.strings import open_string
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.metering import allow_for_text, check_time
from lmfe_heal.parsers.protocol import State, reject_prefill

slots.OPENERS.update({'"': open_string, "[": open_array, "{": open_object})

_PIECE = re.compile(rb'"(?:[^"\\]+|\\.?)*"?|[ \t\n\r]+|[\w.+-]+|.', re.DOTALL)
_PLAIN_STRING = re.compile(rb'"[ !#-\[\]-~]*"')


def start(root: Constraint, style: Style) -> State:
    return RootSlot(root, style).start()


def resume(
    root: Constraint, style: Style, prefill: bytes, start: Callable[[Constraint, Style], State] = start
) -> State:
    """Reads the prefill leniently, and leaves the rest of the document to `style`."""
    allow_for_text(len(prefill))
    lenient = style.lenient()
    state = start(root, lenient)
    unfinished: list[bytes] = []  # What has been read for the present `Follow`, less its whitespace.
    for match in _PIECE.finditer(prefill):
        check_time()
        piece, before = match[0], state
        is_space = not piece.strip(b" \t\n\r")
        if is_space:
            following = state if state is END else state.feed(b" ")
        else:
            following = _after_whole_string(state, piece) or state.feed(piece)
        state = following or reject_prefill(state, prefill, match.start())
        if not (
            isinstance(state, JsonState) and isinstance(before, JsonState) and state.follow is before.follow
        ):
            unfinished = [piece] if piece == b"," else []
            before.forget()  # Or the root would hold every state on the way.
        elif not is_space:
            unfinished.append(piece)
    lenient.successor = style
    if not isinstance(state, JsonState):
        return state
    # If the prompt stops in a key or a string that the model could have written too, the options hold there.
    return state.follow.restyled().feed(b"".join(unfinished)) or state


def _after_whole_string(state: State, piece: bytes) -> State | None:
    """A short cut, which spares spelling out all the keys or values that might have come instead."""
    if isinstance(state, Lexing) and _PLAIN_STRING.fullmatch(piece) and state.lexeme.step(piece[0]):
        return state.follow.after_text(piece[1:-1].decode())
    return None
