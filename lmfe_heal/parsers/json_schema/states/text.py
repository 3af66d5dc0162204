"""The states inside a string or a key."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Hashable

from lmfe_heal.caching import charge
from lmfe_heal.parsers.json_schema.states.lexing import Follow, JsonState
from lmfe_heal.parsers.json_schema.string_lexeme import CLOSED
from lmfe_heal.parsers.lexeme import Lexeme
from lmfe_heal.parsers.protocol import Memo, State
from lmfe_heal.parsers.tokens import Split, Tokens, TokenTree

Closed = tuple[int, Hashable]
"""How many bytes a string took up to and with its closing quote, and its label."""


class Text(JsonState):
    __slots__ = ()

    def read(self, data: bytes) -> Text | Closed | None:
        raise NotImplementedError

    def feed(self, data: bytes) -> State | None:
        result = self.read(data)
        if not isinstance(result, tuple):
            return result
        state = self.follow[result[1]]
        return state if result[0] == len(data) else state.feed(data[result[0] :])


class Words(Text):
    """In one of some sorted words that need no escapes. Each has its closing quote."""

    __slots__ = ("label_of", "start", "words")

    def __init__(
        self, words: tuple[bytes, ...], start: int, label_of: Callable[[bytes], Hashable], follow: Follow
    ) -> None:
        self.words = words
        self.start = start
        self.label_of = label_of
        self.follow = follow

    def read(self, data: bytes) -> Text | Closed | None:
        words, start = self.words, self.start
        text = words[0][:start] + data
        first = bisect_left(words, text)
        if first < len(words) and words[first].startswith(text):
            if len(words[first]) == len(text):
                return len(data), self.label_of(text)
            past = bisect_left(words, text + b"\xff", first)
            charge(8 * (past - first))
            return Words(words[first:past], len(text), self.label_of, self.follow)
        if first and text.startswith(word := words[first - 1]):
            return len(word) - start, self.label_of(word)
        return None

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        tokens, overrun = tree.along(self.words, self.start)
        for index, rest in overrun:
            tokens += self.follow[self.label_of(self.words[index])].remembered_tokens(rest, memo)
        return tokens


class Body(Text):
    """In a string of some language, with from `least` to `most` characters still to come."""

    __slots__ = ("label", "least", "lexeme", "most")

    def __init__(self, lexeme: Lexeme, least: int, most: int | None, label: Hashable, follow: Follow) -> None:
        self.lexeme = lexeme
        self.least = least
        self.most = most
        self.label = label
        self.follow = follow

    def read(self, data: bytes) -> Text | Closed | None:
        lexeme, least, most = self.lexeme, self.least, self.most
        length = 0
        for read, byte in enumerate(data, 1):
            classes, targets = lexeme.known_row or lexeme.row()
            target = targets[classes[byte]]
            if target is None:
                return None
            if target is CLOSED:
                return (read, self.label) if least <= length and (most is None or length <= most) else None
            lexeme = target
            length += target.counts
        if not least and most is None:
            return self if lexeme is self.lexeme else Body(lexeme, 0, None, self.label, self.follow)
        least = least - length if least > length else 0
        if most is not None:
            most -= length
        shortest = lexeme.stretches_from()
        if most is not None and most < (shortest or 0):
            return None
        if shortest is None and not lexeme.fits(least, most):
            return None
        return Body(lexeme, least, most, self.label, self.follow)

    def identity(self) -> Hashable:
        return self.lexeme, self.least, self.most, self.label, id(self.follow)

    def split(self, tree: TokenTree) -> Split:
        if self.least or self.most is not None:
            return tree.split_within(self.lexeme, self.least, self.most)
        return tree.split(self.lexeme)

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        split = self.split(tree)
        tokens = split.inside
        for _, rest in split.exits:
            tokens += self.follow[self.label].remembered_tokens(rest, memo)
        return tokens


class Overlap(Text):
    """In a string with several ways to be right. Their labels are bits, and it ends with all that held."""

    __slots__ = ("parts",)

    def __init__(self, parts: list[Text], follow: Follow) -> None:
        self.parts = parts
        self.follow = follow

    def read(self, data: bytes) -> Text | Closed | None:
        parts: list[Text] = []
        read = bits = 0
        for part in self.parts:
            result = part.read(data)
            if isinstance(result, tuple):
                read, label = result
                bits |= label  # type: ignore[operator]
            elif result is not None:
                parts.append(result)
        if len(parts) > 1:
            return self if parts == self.parts else Overlap(parts, self.follow)
        return parts[0] if parts else (read, bits) if read else None

    def identity(self) -> Hashable:
        return tuple([part.identity() for part in self.parts])

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        tokens: Tokens = ()
        for part in self.parts:
            tokens += part.tokens(tree, memo)
        return tokens
