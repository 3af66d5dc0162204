"""States that any parser can use."""

from __future__ import annotations

from collections.abc import Hashable

from lmfe_heal.parsers.lexeme import Lexeme
from lmfe_heal.parsers.protocol import Memo, State
from lmfe_heal.parsers.tokens import Tokens, TokenTree


class LexemeState(State):
    """A whole output that is one lexeme. It may end where the lexeme has a label."""

    __slots__ = ("lexeme",)

    def __init__(self, lexeme: Lexeme) -> None:
        self.lexeme = lexeme

    def feed(self, data: bytes) -> State | None:
        lexeme = self.lexeme
        for byte in data:
            target = lexeme.step(byte)
            if target is None:
                return None
            lexeme = target
        return self if lexeme is self.lexeme else LexemeState(lexeme)

    def can_end(self) -> bool:
        return self.lexeme.label is not None

    def identity(self) -> Hashable:
        return self.lexeme

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        return tree.split(self.lexeme).inside


class PendingState(State):
    """Bytes that must be written first, and the state that takes over after them."""

    __slots__ = ("pending", "then")

    def __init__(self, pending: bytes, then: State) -> None:
        self.pending = pending
        self.then = then

    def feed(self, data: bytes) -> State | None:
        if data.startswith(self.pending):
            rest = data[len(self.pending) :]
            return self.then.feed(rest) if rest else self.then
        if self.pending.startswith(data):
            return PendingState(self.pending[len(data) :], self.then)
        return None

    def can_end(self) -> bool:
        return not self.pending and self.then.can_end()

    def identity(self) -> Hashable:
        return self.pending, self.then

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        if not self.pending:
            return self.then.tokens(tree, memo)
        tokens, overrun = tree.along((self.pending,), 0)
        for _, rest in overrun:
            tokens += self.then.remembered_tokens(rest, memo)
        return tokens


class _AnyText(State):
    __slots__ = ()

    def feed(self, data: bytes) -> State:
        return self

    def can_end(self) -> bool:
        return True

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        return tree.everything()


ANY_TEXT: State = _AnyText()
"""No constraint. A matcher in this state allows every token, the special ones too."""
