"""A JSON state is a place in a lexeme, and a `Follow` that says what comes after each way to end it."""

from __future__ import annotations

import json
from collections.abc import Hashable
from typing import Any

from lmfe_heal.parsers.lexeme import ANY_BYTE, Lexeme
from lmfe_heal.parsers.protocol import Memo, State
from lmfe_heal.parsers.tokens import Tokens, TokenTree


class Follow(dict[Hashable, State]):
    """Maps a lexeme's label to the state after it, and makes each such state once."""

    __slots__ = ()

    is_root = False

    def __missing__(self, label: Hashable) -> State:
        return self.setdefault(label, self.after(label))

    def after(self, label: Any) -> State:
        raise NotImplementedError

    def after_text(self, text: str) -> State | None:
        """The state after a string or key whose text matters, or None if that text is not allowed."""
        raise NotImplementedError

    def stand_in(self, label: Hashable) -> State:
        """Allows what `self[label]` does, of the tokens that stay in the present object."""
        return self[label]

    def restyled(self) -> State:
        """The start of its first lexeme, in the style that now holds."""
        raise NotImplementedError


class JsonState(State):
    __slots__ = ("follow",)

    follow: Follow

    def forget(self) -> None:
        self.follow.clear()


class Lexing(JsonState):
    """In one lexeme whose label is all that matters."""

    __slots__ = ("lexeme",)

    def __init__(self, lexeme: Lexeme, follow: Follow) -> None:
        self.lexeme = lexeme
        self.follow = follow

    def feed(self, data: bytes) -> State | None:
        lexeme = self.lexeme
        for read, byte in enumerate(data):
            classes, targets = lexeme.known_row or lexeme.row()
            target = targets[classes[byte]]
            if target is None:
                followers = lexeme.followers
                return self.follow[lexeme.label].feed(data[read:]) if followers and followers[byte] else None
            lexeme = target
        if lexeme is self.lexeme:
            return self
        return self.follow[lexeme.label] if lexeme.followers is ANY_BYTE else Lexing(lexeme, self.follow)

    def can_end(self) -> bool:
        return self.follow.is_root and isinstance(self.lexeme.label, int)

    def identity(self) -> Hashable:
        return self.lexeme, id(self.follow)

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        split = tree.split(self.lexeme)
        tokens = split.inside
        for label, rest in split.exits:
            tokens += self.follow[label].remembered_tokens(rest, memo)
        return tokens


class KeptNumber(JsonState):
    """In a number whose value will be compared with others."""

    __slots__ = ("lexeme", "text")

    def __init__(self, lexeme: Lexeme, text: bytes, follow: Follow) -> None:
        self.lexeme = lexeme
        self.text = text
        self.follow = follow

    def feed(self, data: bytes) -> State | None:
        lexeme = self.lexeme
        for read, byte in enumerate(data):
            target = lexeme.step(byte)
            if target is None:
                if lexeme.followers is None or not lexeme.followers[byte]:
                    return None
                return self._after(lexeme, data[:read]).feed(data[read:])
            lexeme = target
        return KeptNumber(lexeme, self.text + data, self.follow)

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        split = tree.split(self.lexeme)
        tokens = split.inside
        for lexeme, head, rest in split.exits_by_head():
            tokens += self._after(lexeme, head).remembered_tokens(rest, memo)
        return tokens

    def _after(self, lexeme: Lexeme, last_bytes: bytes) -> State:
        return self.follow[lexeme.label, json.loads(self.text + last_bytes)]


class _End(State):
    """After the document. Only a prefill may go on, and only with whitespace."""

    __slots__ = ()

    def feed(self, data: bytes) -> State | None:
        return None if data else self

    def can_end(self) -> bool:
        return True

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        return ()


END: State = _End()
