"""The keys that an object may take next, as the state after their opening quote."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from lmfe_heal.parsers.json_schema.logic.strings import TextShape
from lmfe_heal.parsers.json_schema.states.kept_text import KEY, KeptText
from lmfe_heal.parsers.json_schema.states.lexing import Follow
from lmfe_heal.parsers.json_schema.states.runs import Runs
from lmfe_heal.parsers.json_schema.states.spelling import lexeme_avoiding
from lmfe_heal.parsers.json_schema.states.text import Body, Text, Words
from lmfe_heal.parsers.json_schema.string_lexeme import string_lexeme
from lmfe_heal.parsers.lexeme import Lexeme
from lmfe_heal.parsers.protocol import State
from lmfe_heal.parsers.regex.language import ANY, Language
from lmfe_heal.parsers.regex.word_lists import one_of

ANY_KEY = string_lexeme(ANY)

OpenKeys = list[tuple[Lexeme, str | None]]
"""For each allowed region of keys: its lexeme, and a key of it that is not special, if there is one."""


class Keys(NamedTuple):
    """An object's labels for a key are a plain word with its closing quote, or a tuple of the text."""

    words: tuple[bytes, ...]
    other_words: list[str]
    open: OpenKeys

    def any(self) -> bool:
        return bool(self.words or self.other_words or self.open)

    def start(self, specials: Runs, follow: Follow) -> State:
        parts: list[Text] = [
            Body(lexeme, 0, None, None if key is None else (key,), follow) for lexeme, key in self.open
        ]
        if self.other_words:
            parts.append(Body(string_lexeme(one_of(self.other_words)), 0, None, None, follow))
        if not parts:
            return Words(self.words, 0, bytes, follow)
        if self.words:
            parts.append(Words(self.words, 0, bytes, follow))
        return KeptText(parts, b"", specials, KEY, follow)


def open_keys(
    regions: Iterable[tuple[Language, str | None]], blocked: Callable[[], frozenset[str]]
) -> OpenKeys:
    found: OpenKeys = []
    for region, key in regions:
        lexeme = ANY_KEY if region is ANY else lexeme_avoiding(TextShape(region), blocked)
        if lexeme is not None:
            found.append((lexeme, key))
    return found


def outside(regions: list[Language], names: Iterable[str]) -> Iterable[str]:
    """The names that need spelling out, as no allowed region holds them."""
    if not regions:
        return names
    return () if ANY in regions else (name for name in names if not any(r.matches(name) for r in regions))
