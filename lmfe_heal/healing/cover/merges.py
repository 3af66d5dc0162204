"""Whether BPE would leave two tokens side by side, for one left token and many right ones at once.

Each token is built by its own sequence of merges. As it grows, one part after another stands at its
edge. Two tokens stay apart unless the parts that face each other at some moment merge before either grows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmfe_heal.vocabulary.encoder import Merge
from lmfe_heal.vocabulary.tree import PrefixTree

_NO_MERGE = (inf, -1)


class Part(NamedTuple):
    """A token that stands at the edge of a larger one for a while.

    Time is the highest rank merged so far, as a merge may enable one of a lower rank.
    """

    token: int
    born: float
    gone: float
    patience: float
    """The highest rank merged while it stands. A merge across the edge must come before that."""


Edge = tuple[Part, ...]


class Merges:
    """The merge order of one vocabulary."""

    def __init__(self, merge: Merge, tree: PrefixTree, piece: Callable[[int], bytes | None]) -> None:
        self.merge = merge
        self.tree = tree
        self.piece = piece
        # An entry is no larger than a small multiple of one piece, so these two stay near 10 MB.
        self.edge = lru_cache(maxsize=16_384)(self._edge)
        self.token_for = lru_cache(maxsize=16_384)(self._token_for)

    def _token_for(self, piece: bytes) -> int | None:
        # Of two tokens for one byte, the later is the one that merges: the other is for byte fallback.
        same = [token for token in self.tree.starting_with(piece)[:2] if self.piece(token) == piece]
        return max(same, default=None)

    def _edge(self, token: int, side: int) -> Edge:
        """The parts at a token's left (0) or right (-1) edge. Empty if merges don't lead to the token."""
        piece = self.piece(token) or b""
        edge = self._trace([piece[at : at + 1] for at in range(len(piece))], token, side)
        if edge or piece.isascii():
            return edge
        # SentencePiece starts from characters, not from bytes.
        return self._trace([character.encode() for character in piece.decode(errors="ignore")], token, side)

    def _trace(self, symbols: list[bytes], token: int, side: int) -> Edge:
        parts = [part for part in map(self.token_for, symbols) if part is not None]
        if not parts:
            return ()
        merge, edge = self.merge, []
        ranks = [(merge(*pair) or _NO_MERGE) for pair in pairwise(parts)]
        born = now = patience = -inf
        while ranks and (best := min(ranks)) is not _NO_MERGE:
            at, standing = ranks.index(best), parts[side]
            now, patience = max(now, best[0]), max(patience, best[0])
            parts[at : at + 2] = (best[1],)
            del ranks[at]
            if at > 0:
                ranks[at - 1] = merge(parts[at - 1], parts[at]) or _NO_MERGE
            if at < len(ranks):
                ranks[at] = merge(parts[at], parts[at + 1]) or _NO_MERGE
            if parts[side] != standing:
                edge.append(Part(standing, born, now, patience))
                born, patience = now, -inf
        return (*edge, Part(token, born, inf, inf)) if parts == [token] else ()


class LeftEdges:
    """The left edges of tokens that begin with the same byte, as arrays with one row for each part."""

    def __init__(self, tokens: Sequence[int], merges: Merges) -> None:
        edges = [merges.edge(token, 0) for token in tokens]
        self.is_built = np.array([bool(edge) for edge in edges])
        """Which of the tokens merges lead to."""
        rows = np.array([part for edge in edges for part in edge], np.float64).reshape(-1, 4)
        self._merges = merges
        self._first_byte = (merges.piece(tokens[0]) or b"")[:1]
        self._owner = np.repeat(np.arange(len(edges), dtype=np.int32), [len(edge) for edge in edges])
        self._born, self._gone, self._patience = rows[:, 1:].T.copy()
        parts, self._part = np.unique(rows[:, 0].astype(np.int32), return_inverse=True)
        self._parts = {merges.piece(part): (index, part) for index, part in enumerate(parts.tolist())}

    def merging_with(self, lefts: Sequence[int]) -> list[NDArray[np.bool_]]:
        """For each left token, which of ours BPE would not leave beside it."""
        edges = [self._merges.edge(left, -1) for left in lefts]
        ranks = {token: self._ranks_after(token) for token in {part.token for edge in edges for part in edge}}
        answers = []
        for edge in edges:
            merging = np.zeros(len(self.is_built), np.bool_)
            for part in edge:
                if (rank := ranks[part.token]) is not None:
                    # Of equal ranks, the leftmost merges first.
                    meet = (self._born < part.gone) & (self._gone >= part.born)
                    merging[self._owner[meet & (rank < part.patience) & (rank <= self._patience)]] = True
            answers.append(merging)
        return answers

    def _ranks_after(self, left: int) -> NDArray[np.float64] | None:
        """For each row, the rank at which `left` merges with its part. None if it never does."""
        merges, piece_of = self._merges, self._merges.piece
        piece = piece_of(left) or b""
        results = merges.tree.starting_with(piece + self._first_byte)
        if len(results) < len(self._parts):
            rests = [(piece_of(token) or b"")[len(piece) :] for token in results]
            partners = [self._parts[rest] for rest in rests if rest in self._parts]
        else:
            partners = list(self._parts.values())
        found = {index: merged[0] for index, part in partners if (merged := merges.merge(left, part))}
        if not found:
            return None
        ranks = np.full(len(self._parts), inf)
        ranks[list(found)] = list(found.values())
        return ranks[self._part]
