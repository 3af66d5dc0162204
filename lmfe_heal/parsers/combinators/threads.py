"""A thread is one reading of the output so far: a position in a leaf, and the place that follows the leaf.

It stands only for the ways on that read more of its own leaf. Where the leaf may end, `step` gives that place
too. So nothing loops without reading, even in a repeat of what may be empty.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from itertools import count
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from lmfe_heal.parsers.combinators.frontier import Room
from lmfe_heal.parsers.lexeme import Lexeme
from lmfe_heal.parsers.tokens import Tokens, TokenTree

if TYPE_CHECKING:
    from lmfe_heal.parsers.combinators.places import Place


class InLiteral(NamedTuple):
    text: bytes
    read: int
    then: Place

    def step(self, byte: int) -> Iterable[Thread | Place]:
        text, read, then = self
        if text[read] != byte:
            return ()
        return (InLiteral(text, read + 1, then) if read + 1 < len(text) else then,)

    def first_bytes(self) -> Iterable[int]:
        return (self.text[self.read],)

    def split(self, tree: TokenTree) -> tuple[Tokens, TokenTree | None]:
        """The tokens that stay in the leaf, and what is left of those that go on after it."""
        inside, overrun = tree.along((self.text,), self.read)
        return inside, overrun[0][1] if overrun else None

    def position(self) -> Hashable:
        return self.text, self.read, self.then.path

    def room(self) -> Room:
        return self.then.room


class AtSpecial(NamedTuple):
    name: str
    then: Place

    def step(self, byte: int) -> Iterable[Thread | Place]:
        return ()

    def first_bytes(self) -> Iterable[int]:
        return ()

    def split(self, tree: TokenTree) -> tuple[Tokens, TokenTree | None]:
        return (), None

    def position(self) -> Hashable:
        return self.name, self.then.path

    def room(self) -> Room:
        return self.then.room


class InLexeme(NamedTuple):
    """It may end wherever the lexeme has a label, after from `least` to `most` more characters."""

    lexeme: Lexeme
    then: Place
    least: int = 0
    most: int | None = None
    tokens_left: int | None = None
    is_in_token: bool = False
    """Whether it has read a part of a token that `tokens_left` has not been charged for."""

    def step(self, byte: int) -> Iterable[Thread | Place]:
        lexeme, then, least, most, tokens_left, _ = self
        target = lexeme.step(byte)
        if target is None:
            return ()
        if least or most is not None:
            least, most = max(least - target.counts, 0), None if most is None else most - target.counts
            if (most is not None and most < 0) or not target.fits(least, most):
                return ()
        thread = InLexeme(target, then, least, most, tokens_left, tokens_left is not None)
        return (thread,) if least or target.label is None else (thread, then)

    def first_bytes(self) -> Iterable[int]:
        classes = self.lexeme.row()[0]
        alive = {byte_class for byte_class in set(classes) if self.step(classes.index(byte_class))}
        return [byte for byte, byte_class in enumerate(classes) if byte_class in alive]

    def split(self, tree: TokenTree) -> tuple[Tokens, TokenTree | None]:
        return tree.split_anywhere(self.lexeme, self.least, self.most, self.then.first_bytes)

    def position(self) -> Hashable:
        return self.lexeme, self.is_in_token, self.then.path

    def room(self) -> Room:
        most, tokens = (inf if limit is None else limit for limit in (self.most, self.tokens_left))
        return ((self.least, most), (0, tokens), *self.then.room)

    def with_tokens_left(self, tokens: int | None) -> InLexeme:
        """With none left, it may only finish in the fewest characters."""
        if tokens != 0:
            return self._replace(tokens_left=tokens, is_in_token=False)
        return InLexeme(self.lexeme, self.then, 0, next(n for n in count() if self.lexeme.fits(0, n)))

    def after_token(self) -> InLexeme:
        return self.with_tokens_left(self.tokens_left - 1) if self.is_in_token and self.tokens_left else self


Thread = InLiteral | AtSpecial | InLexeme
