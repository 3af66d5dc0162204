"""Byte-pair encoding in plain Python, as far as healing needs it: the twin of bpe.c."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from math import inf

Step = tuple[float, int, int]
"""The rank of a text's next merge, and the sizes of its first and last part until then."""


def bpe(
    text: bytes, offsets: bytes, merge: Callable[[int, int], tuple[float, int] | None] | None
) -> tuple[Callable[[bytes], bytes], Callable[[bytes, bytes], tuple[bytes, bytes, bytes]]]:
    """Gives the two functions below, for these pieces. Without `merge`, a merge ranks as the id it gives."""
    pieces = [text[start:end] for start, end in pairwise(memoryview(offsets).cast("i"))]
    # Of two tokens for one byte, the later is the one that merges: the other is for byte fallback.
    ids = {piece: token for token, piece in enumerate(pieces) if piece}

    def rank(left: bytes, right: bytes) -> float:
        if not (left and right and left + right in ids):
            return inf
        if merge is None:
            return ids[left + right]
        return merged[0] if left in ids and right in ids and (merged := merge(ids[left], ids[right])) else inf

    def symbol(data: bytes) -> bytes:
        """The first byte, or the first character if it is a token that no merge gives: SentencePiece's."""
        first = data[: 1 + (data[0] >= 0xC0) + (data[0] >= 0xE0) + (data[0] >= 0xF0)]
        is_whole = first in ids and all(rank(first[:at], first[at:]) == inf for at in range(1, len(first)))
        return first if is_whole else data[:1]

    @lru_cache(maxsize=16_384)
    def trace(data: bytes) -> list[Step]:
        parts, steps = [], []
        while data:
            parts.append(symbol(data))
            data = data[len(parts[-1]) :]
        ranks = [rank(*pair) for pair in pairwise([*parts, b""])]
        while ranks and (best := min(ranks)) < inf:
            steps.append((best, len(parts[0]), len(parts[-1])))
            at = ranks.index(best)
            parts[at] += parts.pop(at + 1)
            del ranks[at]
            for near in range(max(at - 1, 0), min(at + 1, len(parts) - 1)):
                ranks[near] = rank(parts[near], parts[near + 1])
        return [*steps, (inf, len(parts[0]), len(parts[-1])) if parts else (inf, 0, 0)]

    def joins(left: bytes, right: bytes) -> bool:
        """Replays the merges of both sides in order, to see if one across the boundary ever comes first."""
        lefts, rights, i, j = trace(left), trace(right), 0, 0
        while True:
            (left_rank, _, last), (right_rank, first, _) = lefts[i], rights[j]
            across = rank(left[len(left) - last :], right[:first])
            if across < left_rank and across <= right_rank:  # Of equal ranks, the leftmost merges first.
                return True
            if left_rank == right_rank == inf:
                return False
            i, j = (i + 1, j) if left_rank <= right_rank else (i, j + 1)

    def last_part(word: bytes) -> bytes:
        """The last piece that the merges make of `word`."""
        return word[len(word) - trace(word)[-1][2] :]

    def partition(left: bytes, tokens: bytes) -> tuple[bytes, bytes, bytes]:
        """The tokens that stay apart after the piece `left`, those that don't, and those no merge gives."""
        apart, joined, unbuilt = array("i"), array("i"), array("i")
        for token in memoryview(tokens).cast("i"):
            piece = pieces[token]
            (unbuilt if last_part(piece) != piece else joined if joins(left, piece) else apart).append(token)
        return apart.tobytes(), joined.tobytes(), unbuilt.tobytes()

    return last_part, partition
