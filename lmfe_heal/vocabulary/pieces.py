"""The id-to-bytes table, packed, with the prefix tree that belongs to it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import Any

from lmfe_heal import kernel
from lmfe_heal.errors import VocabularyError
from lmfe_heal.lazy import cached_property
from lmfe_heal.vocabulary.tree import PrefixTree


class PieceTable:
    """Vocabularies that differ only in their end tokens share one table, and so one tree."""

    def __init__(
        self,
        text: bytes,
        offsets: bytes,
        *,
        suffixes: bytes | None = None,
        tree: PrefixTree | None = None,
    ) -> None:
        self.text = text
        self.offsets = offsets
        self._bounds = memoryview(offsets).cast("i")
        self.size = len(self._bounds) - 1
        self._suffixes = suffixes
        if tree is not None:
            self.tree = tree

    @classmethod
    def of(cls, pieces: Iterable[bytes | None]) -> PieceTable:
        listed = tuple(pieces)
        try:
            text, offsets, suffixes = kernel.concatenate(listed)
        except TypeError:
            token = next(token for token, piece in enumerate(listed) if not isinstance(piece, bytes | None))
            raise VocabularyError(
                f"piece {token} is {type(listed[token]).__name__}, but each piece must be bytes, or None for "
                "a special or unused id; Vocabulary.from_tokenizer reads the bytes from a tokenizer"
            ) from None
        return cls(text, offsets, suffixes=suffixes)

    def piece(self, token_id: int) -> bytes | None:
        if 0 <= token_id < self.size:
            bounds = self._bounds
            return self.text[bounds[token_id] : bounds[token_id + 1]] or None
        return None

    @cached_property
    def pieces(self) -> tuple[bytes | None, ...]:
        text = self.text
        return tuple([text[start:end] or None for start, end in pairwise(self._bounds)])

    @cached_property
    def tree(self) -> PrefixTree:
        suffixes, self._suffixes = self._suffixes, None
        if suffixes is None:
            return PrefixTree.build(self.pieces)
        return PrefixTree(self.text, self.offsets, *kernel.build_tree(self.text, self.offsets, suffixes))

    def without(self, token_ids: Collection[int]) -> PieceTable:
        """A table in which these ids exist and have no text: this one, if that is so already."""
        if all(token < self.size and self.piece(token) is None for token in token_ids):
            return self
        return PieceTable.of(blanked(self.pieces, token_ids))

    def __reduce__(self) -> tuple[Any, ...]:
        return PieceTable, (self.text, self.offsets)


def blanked(pieces: Iterable[bytes | None], token_ids: Collection[int]) -> list[bytes | None]:
    """The pieces with None at these ids, made longer if an id lies past the end."""
    result = list(pieces)
    result += [None] * (max(token_ids, default=-1) + 1 - len(result))
    for token in token_ids:
        result[token] = None
    return result
