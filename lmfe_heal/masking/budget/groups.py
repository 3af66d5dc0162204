"""Sorts a state's tokens into groups that lead to equivalent states.

No state needs code for this. Its own `tokens` runs on a finer tree, which gives a set for each lexeme
state that tokens end in. Tokens that are in just the same sets have gone the same way.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from lmfe_heal import kernel
from lmfe_heal.masking.token_tree import TokenTree
from lmfe_heal.parsers import tokens as protocol
from lmfe_heal.parsers.endings import landmarks
from lmfe_heal.parsers.lexeme import Lexeme
from lmfe_heal.parsers.protocol import State
from lmfe_heal.parsers.regex.limits import metered
from lmfe_heal.parsers.tokens import Tokens

T = TypeVar("T")
Ids = NDArray[np.int32]

_walk = metered(kernel.walk)


def ids_in(tokens: Tokens, words: int) -> Ids:
    """Ascending."""
    row = np.empty(words, np.int32)
    kernel.fill(row, words, tokens)
    bits = np.unpackbits(row.astype("<i4", copy=False).view(np.uint8), bitorder="little")
    return np.flatnonzero(bits.view(np.bool_)).astype(np.int32)


def _cut(ids: Ids, keys: NDArray[np.integer]) -> list[Ids]:
    """The ids that share each key. NumPy sorts 16-bit keys by radix, which is several times quicker."""
    if not ids.size:
        return []
    order = np.argsort(keys.astype(np.uint16) if keys.max() < 1 << 16 else keys, kind="stable")
    ordered, keys = ids[order], keys[order]
    edges = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), ids.size]
    return [ordered[start:stop] for start, stop in zip(edges, edges[1:], strict=False)]  # noqa: RUF007


def _singly(tokens: Tokens) -> Tokens:
    return tuple([part[start : start + 4] for part in tokens for start in range(0, len(part), 4)])


class Grouping:
    """The groups of the `allowed` tokens. One that the state does not account for is a group of its own."""

    def __init__(self, state: State, tree: TokenTree, allowed: Ids) -> None:
        self.keeps_text = False
        """Whether what the tokens spell may matter too, as in a key, so that a group is only nearly alike."""
        self._fine: dict[TokenTree, FineTree] = {}
        fine = self.fine(tree)
        parts = state.tokens(fine, {})
        if words := landmarks(state):
            parts += fine.along(words, 0)[0]
        words_in_mask = tree._store.words
        parts = tuple(
            [ids_in((p,), words_in_mask).tobytes() if isinstance(p, kernel.Bitmask) else p for p in parts]
        )
        self.groups = _cut(allowed, _numbered(parts, allowed, 32 * words_in_mask))

    def fine(self, tree: protocol.TokenTree) -> FineTree:
        assert isinstance(tree, TokenTree)
        return self._fine.get(tree) or self._fine.setdefault(tree, FineTree(tree, self))


def _numbered(parts: Tokens, allowed: Ids, size: int) -> NDArray[np.integer]:
    """A number for each allowed token, the same for those that are in the same parts."""
    ids = np.frombuffer(b"".join(parts), np.int32).astype(np.intp)
    part_of = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part) // 4 for part in parts])
    numbers = np.full(size, -1, np.int32)
    numbers[ids] = part_of
    # A token has the number of its last part. Each earlier one splits it off from those that lack it.
    count, earlier = len(parts), np.flatnonzero(numbers[ids] != part_of)
    for members in _cut(ids[earlier].astype(np.int32), part_of[earlier]):
        distinct, renumbered = np.unique(numbers[members], return_inverse=True)
        numbers[members] = count + renumbered
        count += distinct.size
    found = numbers[allowed]
    alone = np.flatnonzero(found < 0)
    found[alone] = count + np.arange(alone.size)
    return found


class FineTree:
    """A `TokenTree` whose sets are groups. They may hold more tokens than are allowed."""

    def __init__(self, tree: TokenTree, grouping: Grouping) -> None:
        self.tree = tree
        self.grouping = grouping

    def everything(self) -> Tokens:
        return self.tree.everything()

    def split(self, lexeme: Lexeme) -> _FineSplit:
        return _FineSplit(self.tree.split(lexeme), self.by_end(lexeme, False), self.grouping)

    def split_within(self, lexeme: Lexeme, least: int, most: int | None) -> _FineSplit:
        split = self.tree.split_within(lexeme, least, most)
        return _FineSplit(split, self.by_end(lexeme, True), self.grouping)

    def split_anywhere(
        self, lexeme: Lexeme, least: int, most: int | None, followers: bytes
    ) -> tuple[Tokens, protocol.TokenTree | None]:
        # A token that stays in the lexeme is left over too: it may end in what follows as well.
        rest = self.tree.overrun(lexeme, least, most, followers, None)
        return self.by_end(lexeme, bool(least) or most is not None), rest and self.grouping.fine(rest)

    def along(
        self, words: tuple[bytes, ...], start: int
    ) -> tuple[Tokens, list[tuple[int, protocol.TokenTree]]]:
        tokens, overrun = self.tree.along(words, start)
        return _singly(tokens), [(index, self.grouping.fine(rest)) for index, rest in overrun]

    def by_end(self, lexeme: Lexeme, by_length: bool) -> Tokens:
        """The tokens that the lexeme reads to their end, by the state there and perhaps the length added."""
        tree, key = self.tree, (lexeme, by_length)
        groups = tree.groups.get(key)
        if groups is None:
            ids, _, _, _, ends = tree._read(_walk, lexeme, True)
            states, lengths = np.frombuffer(ends, np.int32).reshape(-1, 2).T
            keys = states * (lengths.max(initial=0) + 1) + lengths if by_length else states
            groups = tuple([group.tobytes() for group in _cut(np.frombuffer(ids, np.int32), keys)])
            tree._store.keep(tree.groups, key, groups, len(ids) + 40 * len(groups))
        return groups


class _FineSplit:
    def __init__(self, split: protocol.Split, inside: Tokens, grouping: Grouping) -> None:
        self.inside = inside
        self._split = split
        self._grouping = grouping

    @property
    def exits(self) -> tuple[tuple[Hashable, protocol.TokenTree], ...]:
        return tuple([(label, self._grouping.fine(rest)) for label, rest in self._split.exits])

    def heads(self) -> Mapping[bytes, tuple[Tokens, protocol.TokenTree | None]]:
        return _FineHeads(self._split.heads(), self._grouping)

    def exits_by_head(self) -> Iterable[tuple[Lexeme, bytes, protocol.TokenTree]]:
        self._grouping.keeps_text = True
        return [(end, head, self._grouping.fine(rest)) for end, head, rest in self._split.exits_by_head()]

    def without(self, heads: frozenset[bytes]) -> _FineSplit:
        return _FineSplit(self._split.without(heads), self.inside, self._grouping)

    def study(self, examine: Callable[[Iterable[tuple[bytes, Iterable[bytes]]]], T]) -> T:
        self._grouping.keeps_text = True
        return self._split.study(examine)


class _FineHeads(dict[bytes, tuple[Tokens, protocol.TokenTree | None]]):
    """Filled as it is read, like the heads that it wraps."""

    def __init__(
        self, heads: Mapping[bytes, tuple[Tokens, protocol.TokenTree | None]], grouping: Grouping
    ) -> None:
        self._heads = heads
        self._grouping = grouping

    def __missing__(self, head: bytes) -> tuple[Tokens, protocol.TokenTree | None]:
        closers, rest = self._heads[head]
        return closers, rest and self._grouping.fine(rest)
