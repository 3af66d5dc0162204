"""The lexer state for a list of words. It needs no DFA: the sorted words are followed down the tree."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable

from typing_extensions import Self

from lmfe_heal.parsers.engine.protocol import Completion, End, Frame, LexerState, ending
from lmfe_heal.parsers.engine.tokens import NO_EXITS, Split, TokenTree
from lmfe_heal.parsers.metering import charge


class Words(LexerState):
    """After `start` bytes of one of some sorted words, of which none begins another."""

    __slots__ = ("is_shared", "label_of", "start", "words")

    def __init__(
        self,
        words: tuple[bytes, ...],
        start: int = 0,
        label_of: Callable[[bytes], Hashable] = bool,
        is_shared: bool = True,
    ) -> None:
        self.words = words
        self.start = start
        self.label_of = label_of
        self.is_shared = is_shared

    def read(self, data: bytes) -> Self | End | None:
        words, start = self.words, self.start
        text = words[0][:start] + data
        first = bisect_left(words, text)
        if first < len(words) and words[first].startswith(text):
            if len(words[first]) == len(text):
                return self.label_of(text), b""
            past = bisect_left(words, text + b"\xff", first)
            if past - first > 64:
                charge(8 * (past - first))
            return type(self)(words[first:past], len(text), self.label_of, self.is_shared)
        if first and text.startswith(word := words[first - 1]):
            return self.label_of(word), text[len(word) :]
        return None

    def split(self, tree: TokenTree) -> Split:
        tokens, overrun = tree.along(self.words, self.start)
        return tokens, frozenset([(self.label_of(w), rest) for w, rest in overrun]) if overrun else NO_EXITS

    def completions(self, frame: Frame) -> Iterable[Completion]:
        word = min(self.words, key=len)
        return [(word[self.start :], ending(self.label_of(word), frame))]

    def position(self) -> Hashable:
        return (self.words, self.start, self.label_of) if len(self.words) == 1 else self
