"""The tokens that run past a lexeme which may end at many places, as `\\d+` does before another parser."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from lmfe_heal import kernel
from lmfe_heal.masking.lengths import Exit
from lmfe_heal.parsers.lexeme import Lexeme, Row
from lmfe_heal.parsers.tokens import Tokens


class Followed(Lexeme):
    """A lexeme with other followers. It lives for one walk, and is its own table of targets."""

    __slots__ = ("_inner", "_made", "_wanted", "counts", "followers")

    def __init__(self, inner: Lexeme, followers: bytes, made: dict[Lexeme, Followed]) -> None:
        super().__init__()
        self._inner = inner
        self._wanted = followers
        self._made = made
        self.counts = inner.counts
        self.followers = None if inner.label is None else followers

    def row(self) -> Row:
        return self._inner.row()[0], self

    def __getitem__(self, byte_class: int) -> Lexeme | None:
        target = self._inner.row()[1][byte_class]
        if target is not None and target not in self._made:
            self._made[target] = Followed(target, self._wanted, self._made)
        return target and self._made[target]


class Overruns:
    """What is left of each token wherever the lexeme may end in it, and the lexeme's length there."""

    def __init__(self, exits: list[Exit]) -> None:
        self._suffixes = np.frombuffer(b"".join([exit[3] for exit in exits]), np.int32).reshape(-1, 2)
        lengths = np.array([exit[1] for exit in exits], np.int32)
        self._lengths = np.repeat(lengths, np.array([len(exit[3]) // 8 for exit in exits], np.intp))
        self._reach = int(lengths.max(initial=0))
        self.size = self._suffixes.nbytes + self._lengths.nbytes
        self.trees: dict[Hashable, object] = {}
        """The residual trees that have been made of them."""

    def clipped(self, least: int, most: int | None) -> tuple[int, int]:
        """One range for all that no token can tell apart."""
        return min(least, self._reach + 1), self._reach if most is None else min(most, self._reach)

    def within(self, least: int, most: int, allowed: Tokens, words: int) -> bytes:
        """The suffixes after a length in this range, each once, but for those of tokens `allowed` anyway.

        Those are most, and would otherwise be split again at each of their bytes by a repeat.
        """
        row = np.empty(words, np.int32)
        kernel.fill(row, words, allowed)
        tokens = self._suffixes[:, 0]
        is_new = (row[tokens >> 5] >> (tokens & 31)) & 1 == 0
        kept: NDArray[np.int32] = self._suffixes[is_new & (least <= self._lengths) & (self._lengths <= most)]
        return np.unique(kept.view(np.int64)).tobytes()
