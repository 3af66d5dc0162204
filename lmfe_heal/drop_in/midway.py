"""What `add_character` gives on one of our parsers."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from lmfe_heal.drop_in.alphabets import Alphabet
from lmfe_heal.drop_in.config import CharacterLevelParserConfig, checked_config
from lmfe_heal.drop_in.likeness import Shortcut
from lmfe_heal.drop_in.protocol import CharacterLevelParser
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.combinators.choice import Deferred
from lmfe_heal.parsers.endings import fed
from lmfe_heal.parsers.json_schema.states.kept_text import KeptText, _unescaped
from lmfe_heal.parsers.metering import within
from lmfe_heal.parsers.protocol import Parser, State, expected_at

if TYPE_CHECKING:
    from lmfe_heal.drop_in.built_in import BuiltIn

_LISTS_KEPT = 1024
"""For each parser. None is longer than its alphabet."""


class CharacterError(UsageError):
    """`add_character` was given a character that is not allowed."""

    def __init__(self, character: str, *, expected: str) -> None:
        super().__init__(f"{character!r:.60} is not allowed here; expected {expected}")
        self.character = character
        self.expected = expected


@dataclass(frozen=True, slots=True)
class _Key:
    identity: Hashable
    candidates: str
    state: State = field(compare=False, repr=False)
    """An identity may hold ids, which mean nothing once the state is gone."""


class _Lists:
    """The allowed characters at the places of one parser, under one alphabet."""

    def __init__(self, alphabet: Alphabet) -> None:
        self.alphabet = alphabet
        self._known: dict[_Key, str] = {}

    def at(self, key: _Key) -> str:
        allowed = self._known.get(key)
        if allowed is None:
            if len(self._known) >= _LISTS_KEPT:
                self._known = {}
            allowed = self._known[key] = self.alphabet.accepted_by(key.state)
        return allowed


class Midway(CharacterLevelParser, Parser):
    """The rest of a parser's outputs, after some text. Its value is that of the whole output."""

    _has_exact_cache_key = True

    def __init__(self, parser: BuiltIn, config: CharacterLevelParserConfig, text: str = "") -> None:
        self._parser = parser
        self._config = config
        self._limits = parser._limits
        self._lists: dict[str, _Lists] = {}
        self._text = text
        self._twin: Midway | None = None
        self._state = self._read(within(self._limits, parser._start), text)

    def add_character(self, new_character: str) -> Midway:
        following = object.__new__(Midway)
        state = self._read(self._state, new_character)
        vars(following).update(vars(self), _state=state, _text=self._text + new_character, _twin=None)
        return following

    def _read(self, state: State, text: str) -> State:
        if not isinstance(text, str):
            raise UsageError(f"expected a character, not {text!r:.60}")
        following = within(self._limits, fed, state, text.encode(errors="surrogatepass"))
        if following is None:
            raise CharacterError(text, expected=expected_at(state))
        return following.state if isinstance(following, Deferred) else following

    def get_allowed_characters(self) -> str:
        return within(self._limits, self._listing().at, self.cache_key())

    def _listing(self) -> _Lists:
        configured = self._config.alphabet
        lists = self._lists.get(configured)
        if lists is None:
            self._lists.clear()
            lists = self._lists[configured] = _Lists(Alphabet(configured, self._parser))
        return lists

    def can_end(self) -> bool:
        return self._state.can_end()

    def cache_key(self) -> _Key:
        return _Key(self._state.identity(), self._listing().alphabet.candidates, self._state)

    def shortcut_key(self) -> Shortcut | None:
        """In a string that must differ from others, once it does. Its text then matters only to a token that
        holds both its end and all of it again."""
        state = self._state
        if not isinstance(state, KeptText) or not state.raw or (text := _unescaped(state.raw)) is None:
            return None
        for run in state.specials:
            if (at := bisect_left(run, text)) < len(run) and run[at].startswith(text):
                return None
        place = tuple(state.parts), id(state.follow)
        return Shortcut(_Key(place, self._listing().alphabet.candidates, state))

    @property
    def config(self) -> CharacterLevelParserConfig:
        return self._config

    @config.setter
    def config(self, new_config: CharacterLevelParserConfig) -> None:
        parser = self._parser._under(checked_config(new_config))
        if parser is not self._parser:
            vars(self).update(vars(Midway(parser, new_config, self._text)))
        self._config = new_config

    def __copy__(self) -> Midway:
        return self.add_character("")

    def __deepcopy__(self, memo: object) -> Midway:
        return self.add_character("")

    def __reduce__(self) -> tuple[Any, ...]:
        return Midway, (self._parser, self._config, self._text)

    def __repr__(self) -> str:
        return f"<{self._parser!r} after {self._text!r}>"

    def _enforced(self) -> Parser:
        # Masks are kept by parser, so they are kept by a twin that no later `config` changes.
        if self._twin is None:
            self._twin = self.__copy__()
        return self._twin

    def _start(self) -> State:
        return self._state

    def _value(self, text: str) -> Any:
        return self._parser._value(self._text + text)

    @property
    def _markers(self) -> Mapping[str, int]:
        return self._parser._markers

    def _bound(self, special_tokens: Mapping[str, int], end_ids: Collection[int]) -> Parser:
        bound = self._parser._bound(special_tokens, end_ids)
        if bound is self._parser:
            return self
        twin = self.__copy__()
        # A marker in the text was given as its name, as one in a prefill is.
        vars(twin).update(_parser=bound, _state=bound._resume(self._text.encode()))
        return twin
