"""tiktoken's rank files and `Encoding` objects."""

from __future__ import annotations

import zlib
from binascii import a2b_base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lmfe_heal.errors import VocabularyError
from lmfe_heal.lazy import cached_property
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.encoder import Encoder, Kind, Merge
from lmfe_heal.vocabulary.readers import llama
from lmfe_heal.vocabulary.settings import Settings, checked_id


def read_bytes(data: bytes, path: Path, settings: Settings) -> Contents:
    # tiktoken's own loader keeps a copy under the file's name, and serves that after the file has changed.
    try:
        fields = data.decode("utf-8-sig").split()
        ranks = dict(zip(map(a2b_base64, fields[::2]), map(int, fields[1::2]), strict=True))
    except ValueError as error:
        raise VocabularyError(f"{path} must have a piece in base64 and its rank on each line") from error
    if len(set(ranks.values())) * 2 != len(fields):
        raise VocabularyError(f"{path} has a piece or a rank twice")
    pieces = _by_id(ranks)
    named = settings.special_tokens(lambda _: None)
    known = llama.BY_CHECKSUM.get(zlib.crc32(b"".join(filter(None, pieces))))
    if known is None:
        return Contents.of(pieces, named, settings.end_ids(named, len(pieces)), None, lists_every_id=False)
    renamed = set(named.values())
    usual = {
        name: token for token, name in enumerate(known.special_names(), len(pieces)) if token not in renamed
    }
    return _contents(pieces, known.pattern, usual | named, settings)


def read(encoding: Any, settings: Settings) -> Contents:
    special = dict(encoding._special_tokens)
    return _contents(_by_id(encoding._mergeable_ranks), encoding._pat_str, special, settings)


def read_after_special_tokens(encoding: Any, names: Sequence[str], settings: Settings) -> Contents:
    """For a tokenizer that gives its special tokens the lowest ids, and moves the ranks up."""
    pieces = [None] * len(names) + _by_id(encoding._mergeable_ranks)
    return _contents(pieces, encoding._pat_str, {name: token for token, name in enumerate(names)}, settings)


def _contents(
    pieces: list[bytes | None], pattern: str, special: dict[str, int], settings: Settings
) -> Contents:
    start_ids = settings.start_ids(special)
    if start_ids is None:
        start_ids = tuple(special[name] for name in ("<|begin_of_text|>", "<s>") if name in special)[:1]
    size = max(len(pieces), checked_id(max(special.values(), default=0)) + 1)
    encoder = TiktokenEncoder(pieces, pattern, special, start_ids)
    return Contents.of(pieces, special, settings.end_ids(special, size), encoder)


def _by_id(ranks: Mapping[bytes, int]) -> list[bytes | None]:
    checked_id(min(ranks.values(), default=0))
    pieces: list[bytes | None] = [None] * (checked_id(max(ranks.values(), default=0)) + 1)
    for piece, rank in ranks.items():
        pieces[rank] = piece
    return pieces


class TiktokenEncoder(Encoder):
    def __init__(
        self,
        pieces: Sequence[bytes | None],
        pattern: str,
        special_tokens: dict[str, int],
        start_ids: tuple[int, ...],
    ) -> None:
        self._pieces = pieces
        self._pattern = pattern
        self._special_tokens = special_tokens
        self._start_ids = start_ids

    @property
    def kind(self) -> Kind:
        return "tiktoken"

    def encode(self, text: str) -> list[int]:
        return list(self.backend.encode_ordinary(text))

    def encode_special(self, text: str) -> list[int]:
        return list(self.backend.encode(text, allowed_special="all"))

    @property
    def start_ids(self) -> tuple[int, ...]:
        return self._start_ids

    @cached_property
    def backend(self) -> Any:
        from tiktoken import Encoding

        return Encoding(
            "lmfe-heal",
            pat_str=self._pattern,
            mergeable_ranks=self._ranks,
            special_tokens=self._special_tokens,
        )

    @cached_property
    def merge(self) -> Merge | None:
        ranks = self._ranks
        pieces = {token: piece for piece, token in ranks.items()}

        def merge(left: int, right: int) -> tuple[float, int] | None:
            merged = ranks.get(pieces[left] + pieces[right]) if left in pieces and right in pieces else None
            return None if merged is None else (merged, merged)

        return merge

    @cached_property
    def _ranks(self) -> dict[bytes, int]:
        return {piece: token for token, piece in enumerate(self._pieces) if piece}
