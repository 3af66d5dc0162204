"""A number whose value will be compared with others."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterable

from lmfe_heal.parsers.engine.dfa import DfaState
from lmfe_heal.parsers.engine.protocol import Completion, End, Frame, LexerState, ending
from lmfe_heal.parsers.engine.tokens import Split, TokenTree
from lmfe_heal.parsers.json_schema.states.exponent_lexeme import number_ending


class KeptNumber(LexerState):
    """Its label is the DFA's, and the value."""

    __slots__ = ("dfa", "text")

    def __init__(self, dfa: DfaState, text: bytes) -> None:
        self.dfa = dfa
        self.text = text

    def _label(self, outcome: Hashable, last_bytes: bytes) -> Hashable:
        return outcome, json.loads(self.text + last_bytes)

    def read(self, data: bytes) -> KeptNumber | End | None:
        result = self.dfa.read(data)
        if isinstance(result, tuple):
            return self._label(result[0], data.removesuffix(result[1])), result[1]
        return KeptNumber(result, self.text + data) if isinstance(result, DfaState) else None

    def split(self, tree: TokenTree) -> Split:
        exits = [
            (self._label(outcome, head), rest) for outcome, head, rest in tree.heads(self.dfa).each_exit()
        ]
        return tree.split(self.dfa)[0], frozenset(exits)

    def completions(self, frame: Frame) -> Iterable[Completion]:
        text, last = number_ending(self.dfa)
        return [(text, ending(self._label(last.label, text), frame))]
