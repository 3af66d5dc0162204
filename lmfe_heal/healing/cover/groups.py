"""Sorts the tokens that could cover a prompt's end into groups that the tokenizer treats alike.

Thousands of tokens may begin with a prompt's last letter. Two of them fare alike if they have the same
shape for the pre-tokeniser and the same merges with what comes before, so the encoder is asked about one.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np

from lmfe_heal.caching import charge
from lmfe_heal.healing.branches import Ids, as_ids
from lmfe_heal.healing.cover.merges import LeftEdges, Merges
from lmfe_heal.healing.cover.shapes import lead_of, shape_of
from lmfe_heal.lazy import cached_property

_BYTES_PER_CANDIDATE = 160
"""Its id, its shape, its place in a group, and the rows of its edge."""


class Grouper:
    def __init__(self, merges: Merges, longest_piece: int) -> None:
        self._merges = merges
        self._longest_piece = longest_piece
        self._candidates = lru_cache(maxsize=2048)(lambda rest, lead: _Candidates(rest, lead, merges))
        self.forget = self._candidates.cache_clear

    def groups(self, text: bytes, start: int) -> Iterator[Ids]:
        """The tokens that begin with `text[start:]`, in groups, each with its most common token first."""
        before, rest = text[max(start - self._longest_piece, 0) : start], text[start:]
        candidates = self._candidates(rest, lead_of(text))
        endings = [before[at:] for at in range(len(before))]
        lefts = [left for left in map(self._merges.token_for, endings) if left is not None]
        if not any(self._merges.tree.starting_with(ending + rest[:1]) for ending in endings):
            lefts = []
        # After whitespace, all words keep their space or none does. That spares tracing half the tokens.
        yield from candidates.words.grouped([] if before[-1:].isspace() else lefts)
        yield from candidates.others.grouped(lefts)


class _Candidates:
    def __init__(self, rest: bytes, lead: bytes, merges: Merges) -> None:
        words: dict[int, Hashable] = {}
        others: dict[int, Hashable] = {}
        for token in sorted(merges.tree.starting_with(rest)):
            piece = merges.piece(token) or b""
            is_word = piece[0] == 0x20 and bool(piece[1:2].strip())
            # Duplicates of one piece are few, and the encoder knows which of them it uses.
            shape = token if piece == rest else shape_of(lead, piece[len(rest) :])
            (words if is_word else others)[token] = shape
        charge(2000 + _BYTES_PER_CANDIDATE * (len(words) + len(others)))
        self.words = _Shaped(words, merges, always_trace=False)
        self.others = _Shaped(others, merges, always_trace=True)


class _Shaped:
    def __init__(self, shapes: dict[int, Hashable], merges: Merges, *, always_trace: bool) -> None:
        numbers: dict[Hashable, int] = {}
        self._tokens = as_ids(list(shapes))
        self._shapes = np.array(
            [numbers.setdefault(shape, len(numbers)) for shape in shapes.values()], np.int64
        )
        self._merges = merges
        self._always_trace = always_trace

    def grouped(self, lefts: list[int]) -> list[Ids]:
        if not lefts or len(self._tokens) < 2:
            return self._by_shape
        keys = self._traced_shapes
        for count, merging in enumerate(self._edges.merging_with(lefts), 1):
            keys = keys * 2 + merging
            if count % 32 == 0:
                keys = np.unique(keys, return_inverse=True)[1]
        return self._split(keys)

    @cached_property
    def _by_shape(self) -> list[Ids]:
        return self._split(self._traced_shapes if self._always_trace and self._tokens.size else self._shapes)

    @cached_property
    def _edges(self) -> LeftEdges:
        return LeftEdges(self._tokens.tolist(), self._merges)

    @cached_property
    def _traced_shapes(self) -> np.ndarray:
        """A token that no merges lead to, such as an added one, follows rules of its own."""
        return np.where(self._edges.is_built, self._shapes, -1 - self._tokens)

    def _split(self, keys: np.ndarray) -> list[Ids]:
        order = np.argsort(keys, kind="stable")
        tokens = self._tokens[order]
        bounds = [0, *(np.flatnonzero(np.diff(keys[order])) + 1).tolist(), len(tokens)]
        return [tokens[first:past] for first, past in pairwise(bounds) if first < past]
