"""The tokens that go on with a quote: those that follow its words, and those that hold a byte to stop at."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from lmfe_heal import kernel
from lmfe_heal.parsers.engine.dfa import DfaState, Row
from lmfe_heal.parsers.engine.tokens import Tokens, TokenTree
from lmfe_heal.parsers.json_schema.quotes.index import MANY_WORDS, Prefix
from lmfe_heal.parsers.json_schema.string_lexeme import CLOSED

MARKS = b'"\\'
"""A word that ends with neither fills its window."""


def tokens_along(
    prefix: Prefix, tree: TokenTree, spread: Callable[[], int]
) -> tuple[Tokens, list[tuple[Prefix, TokenTree]]]:
    """Those that follow a word, and what is left of those that go on past the window."""
    words, depth = prefix.words, prefix.depth
    name = (prefix.window.name, words[0], depth) if len(words) > MANY_WORDS else None
    tokens, overrun = tree.among(words, depth, name, spread)
    onward = [(prefix.after(word[depth:]), rest) for word, rest in overrun if word[-1] not in MARKS]
    return tokens, [(after, rest) for after, rest in onward if after]


class _UpTo(DfaState):
    __slots__ = ("_stops",)

    def __init__(self, stops: bytes) -> None:
        super().__init__()
        self._stops = stops

    def expand(self) -> Row:
        return self._stops, (self, CLOSED)


@lru_cache(maxsize=64)
def up_to(stops: bytes, table: bytes = bytes(256)) -> DfaState:
    """Reads up to the first byte that is listed, or is in a `byte_table`."""
    return _UpTo(bytes([byte in stops or table[byte] for byte in range(256)]))


class Stops:
    """The heads of such a DFA, by the text before their last byte. Those texts form a small tree."""

    def __init__(self, heads: Iterable[tuple[bytes, Iterable[bytes]]]) -> None:
        self.after: dict[bytes, bytes] = {b"": b""}
        for head, _ in heads:
            self.after[head[:-1]] = self.after.get(head[:-1], b"") + head[-1:]
        self._texts = tuple(self.after)[1:]
        self._tree = kernel.build_tree(*kernel.concatenate(self._texts))

    def reached_from(self, prefix: Prefix) -> Iterator[tuple[bytes, Prefix]]:
        """Each text that may follow, with where it leads."""
        yield b"", prefix
        found, overrun = kernel.descend(*self._tree, prefix.words, prefix.depth)
        texts = [self._texts[index] for index in memoryview(found).cast("i")]
        for index, _ in overrun:
            rest = prefix.words[index][prefix.depth :]
            texts += [text for text in self._texts if text.startswith(rest)]
        yield from ((text, after) for text in texts if (after := prefix.after(text)))
