"""States for a prompt that is healed: bytes that must come first, and no constraint at all."""

from __future__ import annotations

from typing import Any

from lmfe_heal.parsers.engine.protocol import Frame, LexerState, Move
from lmfe_heal.parsers.engine.state import State, any_of
from lmfe_heal.parsers.engine.tokens import NO_EXITS, Split, TokenTree
from lmfe_heal.parsers.engine.words import Words


class _AnyText(LexerState):
    __slots__ = ()

    is_shared = True
    label = True

    def read(self, data: bytes) -> LexerState:
        return self

    def split(self, tree: TokenTree) -> Split:
        return tree.everything(), NO_EXITS


ANY_TEXT = State.after((_AnyText(), ()))
"""No constraint. A matcher in this state allows every token, the special ones too."""


class _Interruption(Frame):
    """Goes back to a lexeme after so many other bytes."""

    __slots__ = ("_lexer", "_size")

    is_shared = False

    def __init__(self, lexer: LexerState, size: int) -> None:
        self._lexer = lexer
        self._size = size

    def after(self, label: Any) -> Move:
        return self._lexer, ()

    def most_needed(self, depth: int, openers: int) -> float:
        return self._size


def preceded(pending: bytes, then: State) -> State:
    """The state that reads `pending`, and then goes on as `then`."""
    if not pending:
        return then
    first = Words((pending,), is_shared=False)
    readings = [State(first, (_Interruption(lexer, len(pending)), below)) for lexer, below in then.readings()]
    return any_of(readings) or then


def is_unconstrained(state: State) -> bool:
    """Whether any text may follow the pending bytes."""
    top = next(state.frames(), None)
    return isinstance(top, _Interruption) and top.after(True)[0] is ANY_TEXT.lexer
