"""Which characters `get_allowed_characters` lists, of the million that a state of ours may accept."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import groupby

from lmfe_heal.parsers.characters.adapter import InCharacters
from lmfe_heal.parsers.characters.config import is_restriction
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.recognizer import Recognizer

_LISTS_KEPT = 1024
"""For each parser. None is longer than its alphabet."""


@dataclass(frozen=True, slots=True)
class CacheKey:
    identity: Hashable
    candidates: str
    state: State = field(compare=False, repr=False)
    """An identity may hold ids, which mean nothing once the state is gone."""


class Alphabet:
    """The config's characters and, unless those are a restriction, the ones that the parser itself names."""

    def __init__(self, configured: str, recognizer: Recognizer) -> None:
        self._is_open = not is_restriction(configured)
        candidates = {*configured, *(recognizer.named_characters() if self._is_open else ())}
        self.candidates = "".join(sorted(candidates)).encode(errors="ignore").decode()
        by_lead = groupby(map(str.encode, self.candidates), lambda encoded: encoded[:1])
        self._by_lead = [(lead, list(group)) for lead, group in by_lead]
        self._lists: dict[CacheKey, str] = {}

    def key(self, state: State) -> CacheKey:
        return CacheKey(state.identity(), self.candidates, state)

    def allowed(self, state: State) -> str:
        key = self.key(state)
        allowed = self._lists.get(key)
        if allowed is None:
            if len(self._lists) >= _LISTS_KEPT:
                self._lists = {}
            allowed = self._lists[key] = self._accepted_by(state)
        return allowed

    def _accepted_by(self, state: State) -> str:
        accepted = []
        for lead, group in self._by_lead:
            if (begun := state.feed(lead)) is not None:
                accepted += [each for each in group if each == lead or begun.feed(each[1:]) is not None]
        listed = b"".join(accepted).decode()
        lexers = [reading.lexer for reading in state.between_lexemes() if self._is_open]
        own = [lexer.at.allowed() for lexer in lexers if isinstance(lexer, InCharacters)]
        return "".join(sorted(set(listed).union(*own))) if own else listed
