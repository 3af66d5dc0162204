"""The little that a parser knows of a vocabulary: enough to say which tokens a state allows.

`masking` supplies these, so a state never sees a token's id, only sets that it may add up.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Protocol, TypeVar

T = TypeVar("T")

Tokens = tuple[bytes, ...]
"""A set of tokens. `+` is the union, and `()` is the only empty set."""

Exits = frozenset[tuple[Hashable, "TokenTree"]]
"""Labels with which something may end, each with what is left of the tokens that go on after that."""

Split = tuple[Tokens, Exits]
"""The tokens that stay inside a lexeme or a frame, and the exits of the others."""

NO_EXITS: Exits = frozenset()


class TokenTree(Protocol):
    """The vocabulary's tokens, or a *residual tree*: what is left of some of them after their first bytes."""

    def __hash__(self) -> int: ...

    def everything(self) -> Tokens: ...

    def special(self, name: str | None) -> Tokens:
        """The special token of this name, or else the end tokens. A residual tree has none."""

    def starting_with(self, initials: bytes | None) -> TokenTree | None:
        """Its special tokens, and those whose first byte is in a `byte_table`."""

    def lacking(self, unwanted: bytes) -> TokenTree:
        """Its text tokens that hold none of these bytes."""

    def split(self, start: Any, least: int = 0, most: int | None = None) -> Split:
        """Sorts the tokens by what a `DfaState` does with them, if it must end after such a length."""

    def heads(self, start: Any, least: int = 0, most: int | None = None) -> Heads:
        """The same in more detail, for a lexeme whose text matters."""

    def along(self, words: tuple[bytes, ...], start: int) -> tuple[Tokens, list[tuple[bytes, TokenTree]]]:
        """For sorted words, read from byte `start`: the tokens that are a prefix of one, and what is left of
        the longer tokens after each word that has any."""

    def among(
        self, words: tuple[bytes, ...], start: int, name: Hashable, spread: Callable[[], int]
    ) -> tuple[Tokens, list[tuple[bytes, TokenTree]]]:
        """`along`, for too many words to tell apart. With a `name` for the words and `start`, it is kept.

        `spread` bounds the bytes by which the endings after these tokens differ, for a token budget.
        """

    def texts(self, tokens: Tokens, least: int = 1, most: int | None = None) -> Texts | None:
        """The bytes of some of its tokens, or None if there are none.

        It may leave out those of under `least` bytes, and of over `most` characters with no backslash.
        """

    def search(self, loop: Callable[..., tuple[bytes, bytes]], *arguments: Any) -> Split:
        """For a lexer with no DFA: `loop(nodes, tokens, *arguments)` gives ids and suffixes."""


class Texts(Protocol):
    def study(self, examine: Callable[..., T], *arguments: Hashable) -> T:
        """Calls `examine` once, with all the texts and the arguments, and keeps its answer."""

    def without(self, tokens: Tokens, texts: Iterable[bytes], stays: Callable[[bytes], bool]) -> Tokens:
        """Takes out those with these texts. One that has other texts too is kept if any of them `stays`."""


class Heads(Protocol):
    """A *head* is the start of a token that finishes a lexeme."""

    def after(self, head: bytes) -> tuple[Tokens, TokenTree | None]:
        """The tokens that are just this head, and what is left of the longer ones."""

    def each_exit(self) -> Iterable[tuple[Hashable, bytes, TokenTree]]:
        """The label, the head and what is left, for the tokens that go on."""

    def without(self, heads: frozenset[bytes]) -> Split:
        """The split, less the tokens of these heads."""

    def study(self, examine: Callable[[Iterable[tuple[bytes, Iterable[bytes]]]], T]) -> T:
        """Calls `examine` once, with each head and the bytes left after it, and keeps its answer."""
