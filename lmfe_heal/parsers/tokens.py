"""The little that a parser knows of a vocabulary: enough to say which tokens a state allows.

`masking` supplies these, so a state never sees a token's id or bytes, only sets that it may add up.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Protocol, TypeVar

from lmfe_heal.parsers.lexeme import Lexeme

T = TypeVar("T")

Tokens = tuple[bytes, ...]
"""A set of tokens. `+` is the union, and `()` is the only empty set."""


class TokenTree(Protocol):
    """The vocabulary's tokens, or what is left of some of them after their first bytes."""

    def everything(self) -> Tokens: ...

    def split(self, lexeme: Lexeme) -> Split:
        """Sorts the tokens by what the lexeme does with them."""

    def split_within(self, lexeme: Lexeme, least: int, most: int | None) -> Split:
        """The same, where the lexeme must end after a further length in this range."""

    def split_anywhere(
        self, lexeme: Lexeme, least: int, most: int | None, followers: bytes
    ) -> tuple[Tokens, TokenTree | None]:
        """For a lexeme that may end at any label, before one of these `followers`: the tokens that it reads
        to their end, and what is left of the others wherever it may end in them, after a byte or more."""

    def along(self, words: tuple[bytes, ...], start: int) -> tuple[Tokens, list[tuple[int, TokenTree]]]:
        """For sorted words, read from byte `start`: the tokens that are a prefix of one, and
        (index, what is left of the longer tokens) for each word that has any."""


class Split(Protocol):
    @property
    def inside(self) -> Tokens:
        """The tokens that the lexeme reads to their end."""

    @property
    def exits(self) -> tuple[tuple[Hashable, TokenTree], ...]:
        """For each label, what is left of the tokens that go on after the lexeme has ended so."""

    def heads(self) -> Mapping[bytes, tuple[Tokens, TokenTree | None]]:
        """For each run of bytes that finishes the lexeme: the tokens that are just that, and what is
        left of the longer ones."""

    def exits_by_head(self) -> Iterable[tuple[Lexeme, bytes, TokenTree]]:
        """The exits singly: the state that the lexeme ended in, the bytes that it read, and what is left."""

    def without(self, heads: frozenset[bytes]) -> Split:
        """The same, less the tokens of these heads."""

    def study(self, examine: Callable[[Iterable[tuple[bytes, Iterable[bytes]]]], T]) -> T:
        """Calls `examine` once, with each head and the bytes left after it, and keeps its answer."""
