"""The lexer states in a string that a DFA alone does not cover."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable, Iterable
from heapq import nsmallest
from operator import itemgetter
from typing import Any

from lmfe_heal.parsers.engine.dfa import Counted
from lmfe_heal.parsers.engine.protocol import End, LexerState
from lmfe_heal.parsers.engine.tokens import NO_EXITS, Split, Tokens, TokenTree
from lmfe_heal.parsers.engine.words import Words
from lmfe_heal.parsers.json_schema.states.frames import Closing, Text

without_quote = itemgetter(slice(-1))
"""The text of a listed word."""


def without_word(words: tuple[bytes, ...], text: bytes) -> tuple[bytes, ...]:
    """The very same tuple, if the text is not listed."""
    index = bisect_left(words, word := text + b'"')
    return words[:index] + words[index + 1 :] if words[index : index + 1] == (word,) else words


class Listed(Text, Words):  # type: ignore[misc]
    """In one of some words that need no escapes. Each has its closing quote."""

    __slots__ = ()

    def written(self) -> bytes:
        return self.words[0][: self.start]

    def closings(self, count: int) -> Iterable[Closing]:
        return [(word[self.start :], self.label_of(word)) for word in nsmallest(count, self.words, key=len)]


class LandmarkWords(Listed):
    """Words that may each come once. Their lists are too many for a token budget to keep groups for each."""

    __slots__ = ()

    def landmarks(self) -> tuple[bytes, ...]:
        return tuple(map(itemgetter(slice(self.start, None)), self.words)) if self.start else self.words


Part = Text | Counted
"""One way for a string to be right: listed words or a quote, whose labels are exact, or a DFA."""


def accepted(lexer: LexerState, texts: Iterable[bytes]) -> Iterable[Closing]:
    """Those of the texts that close the string."""
    return ((text, end[0]) for text in texts if isinstance(end := lexer.read(text), tuple))


class Overlap(Text):
    """In a string with several ways to be right. Their labels are bits, and it ends with all that held."""

    __slots__ = ("parts",)

    def __init__(self, parts: list[Part]) -> None:
        self.parts = parts

    def read(self, data: bytes) -> LexerState | End | None:
        parts: list[Any] = []
        bits, rest = 0, b""
        for part in self.parts:
            result: Any = part.read(data)
            if isinstance(result, tuple):
                bits, rest = bits | result[0], result[1]
            elif result is not None:
                parts.append(result)
        if len(parts) > 1:
            return self if parts == self.parts else Overlap(parts)
        return parts[0] if parts else (bits, rest) if bits else None

    def split(self, tree: TokenTree) -> Split:
        tokens: Tokens = ()
        exits = NO_EXITS
        for part in self.parts:
            inside, more = part.split(tree)
            tokens, exits = tokens + inside, exits | more
        return tokens, exits

    def closings(self, count: int) -> Iterable[Closing]:
        for part in self.parts:
            if isinstance(part, Text):
                yield from accepted(self, [text for text, _ in part.closings(count)])
            else:
                yield from accepted(self, map(next, part.dfa.last_words(part.least, part.most)))

    def position(self) -> Hashable:
        return tuple([(part.position(), part.room()) for part in self.parts])
