"""Reads a text on some frames alone, to check a completion before it is proposed."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from lmfe_heal.parsers.engine.protocol import Frame, LexerState, Move, ending
from lmfe_heal.parsers.engine.state import State


class _Caught(LexerState):
    __slots__ = ("outcome",)

    def __init__(self, outcome: Hashable) -> None:
        self.outcome = outcome


class _Net(Frame):
    __slots__ = ()

    def after(self, label: Any) -> Move:
        return _Caught(label), ()


_NET = _Net(), None


def tried(move: Move, text: bytes) -> Move | None:
    """Where a move and then `text` lead, or None if that is rejected or goes on past the move's frames."""
    state: State | None = State.after(move, _NET)
    if state and state.lexer.is_final:
        (state,) = state.ended(state.lexer.label)
    state = state and state.feed(text)
    if state is None:
        return None
    if isinstance(state.lexer, _Caught):
        return ending(state.lexer.outcome)
    return state.as_move()
