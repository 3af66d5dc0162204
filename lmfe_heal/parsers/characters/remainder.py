"""What is left of a language after some characters."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.characters.alphabets import Alphabet, CacheKey
from lmfe_heal.parsers.characters.likeness import Shortcut
from lmfe_heal.parsers.engine.expectations import expected_at
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.json_schema.states.frames import Text
from lmfe_heal.parsers.recognizer import Recognizer


class CharacterError(UsageError):
    """`add_character` was given a character that is not allowed."""

    def __init__(self, character: str, *, expected: str) -> None:
        super().__init__(f"{character!r:.60} is not allowed here; expected {expected}")
        self.character = character
        self.expected = expected


class Remainder(Recognizer):
    """The rest of the outputs of `whole` that start with `text`. Its value is that of the whole output."""

    def __init__(self, whole: Recognizer, text: str = "", state: State | None = None) -> None:
        self.whole, self.text = whole, text
        self.limits, self.markers = whole.limits, whole.markers
        self._alphabets: dict[str, Alphabet] = {}
        if state is None and whole.markers:
            state = whole.resume(text.encode())  # A marker was given as its name, as one in a prefill is.
        self.state: State = state or self._read(whole.start(), text)

    def __reduce__(self) -> tuple[Any, ...]:
        return Remainder, (self.whole, self.text)

    def after(self, text: str) -> Remainder:
        """Raises `CharacterError`."""
        state = self._read(self.state, text)
        following = Remainder(self.whole, self.text + text, state)
        following._alphabets = self._alphabets
        return following

    def _read(self, state: State, text: str) -> State:
        if not isinstance(text, str):
            raise UsageError(f"expected a character, not {text!r:.60}")
        following = self.whole.tables.run(state.feed, text.encode(errors="surrogatepass"))
        if following is None:
            raise CharacterError(text, expected=expected_at(state))
        return following

    def allowed_characters(self, alphabet: str) -> str:
        return self.whole.tables.run(self._alphabet(alphabet).allowed, self.state)

    def cache_key(self, alphabet: str) -> CacheKey:
        return self._alphabet(alphabet).key(self.state)

    def shortcut_key(self, alphabet: str) -> Shortcut | None:
        """In a string that must differ from others, once it does. Its text then matters only to a token that
        holds both its end and all of it again."""
        lexer = self.state.lexer
        if not isinstance(lexer, Text) or (position := lexer.ordinary_position()) is None:
            return None
        place = position, *self.state.frames()
        return Shortcut(CacheKey(place, self._alphabet(alphabet).candidates, self.state))

    def _alphabet(self, configured: str) -> Alphabet:
        alphabet = self._alphabets.get(configured)
        if alphabet is None:
            self._alphabets.clear()
            alphabet = self._alphabets[configured] = Alphabet(configured, self.whole)
        return alphabet

    def first_state(self) -> State:
        return self.state

    def value(self, text: str) -> Any:
        return self.whole.value(self.text + text)

    def bound(self, special_tokens: Mapping[str, int], end_ids: Collection[int]) -> Recognizer:
        whole = self.whole.bound(special_tokens, end_ids)
        return self if whole is self.whole else Remainder(whole, self.text)

    def named_characters(self) -> Iterable[str]:
        return self.whole.named_characters()
