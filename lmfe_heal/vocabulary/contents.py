"""What a reader finds in a tokenizer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from lmfe_heal.vocabulary.encoder import Encoder
from lmfe_heal.vocabulary.pieces import PieceTable, blanked


@dataclass(frozen=True)
class Contents:
    table: PieceTable
    special_tokens: Mapping[str, int]
    eos_token_ids: tuple[int, ...]
    encoder: Encoder | None
    lists_every_id: bool = True
    """False for a file that leaves its special tokens out, so that an end token may lie past the table."""
    bytes_read: int | None = None
    """How much of its file this depends on, if not all."""

    @classmethod
    def of(
        cls,
        pieces: Iterable[bytes | None],
        special_tokens: Mapping[str, int],
        eos_token_ids: Iterable[int],
        encoder: Encoder | None,
        *,
        lists_every_id: bool = True,
    ) -> Contents:
        """Takes the text away from special and end tokens."""
        ends = tuple(dict.fromkeys(eos_token_ids))
        table = PieceTable.of(blanked(pieces, [*special_tokens.values(), *ends]))
        return cls(table, special_tokens, ends, encoder, lists_every_id)
