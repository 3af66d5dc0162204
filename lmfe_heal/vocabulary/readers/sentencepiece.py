"""SentencePiece models, as files and as `SentencePieceProcessor` objects."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lmfe_heal.errors import VocabularyError
from lmfe_heal.lazy import cached_property
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.encoder import Encoder, Merge, Names
from lmfe_heal.vocabulary.pieces import blanked
from lmfe_heal.vocabulary.readers import spelling
from lmfe_heal.vocabulary.readers.faults import reported_as
from lmfe_heal.vocabulary.settings import Settings, id_list


def read_bytes(data: bytes, path: Path, settings: Settings) -> Contents:
    with reported_as(f"{path} holds a damaged or unfinished SentencePiece model"):
        processor = _processor(data)
        if _ends_with_a_piece(data, processor):
            raise ValueError("the settings that follow the pieces are missing")
        return read(processor, settings)


def _ends_with_a_piece(data: bytes, processor: Any) -> bool:
    """A file cut between two pieces is a valid protobuf. A piece is a name, a score and maybe a type."""
    name = processor.id_to_piece(processor.get_piece_size() - 1).encode()
    return re.search(re.escape(name) + rb"\x15.{4}(\x18.)?\Z", data[-len(name) - 7 :], re.DOTALL) is not None


def read(processor: Any, settings: Settings) -> Contents:
    ids = list(range(processor.get_piece_size()))
    if not ids:
        raise VocabularyError("the SentencePieceProcessor has no model loaded")
    names = processor.id_to_piece(ids)
    pieces = spelling.text_pieces(names, spelling.SPACE_MARKS)
    for byte, name in enumerate(spelling.BYTE_NAMES):
        if processor.is_byte(token := processor.piece_to_id(name)):
            pieces[token] = bytes([byte])
    pieces = blanked(pieces, _flagged(processor.is_unused(ids)))

    special = {names[token]: token for token in (*_flagged(processor.is_control(ids)), processor.unk_id())}
    for name, token in settings.added.items():
        if (own := _id_of(processor, name)) not in (None, token):
            raise VocabularyError(
                f"the model numbers its tokens unlike its SentencePiece file ({name!r} is {token}, "
                f"not {own}); use its tokenizer.json or its transformers tokenizer"
            )
    special |= settings.special_tokens(lambda name: _id_of(processor, name))
    ordinary = {name: token for name, token in settings.added.items() if name not in special}
    pieces = blanked(pieces, [token for token in settings.added.values() if token >= len(names)])
    spelled = spelling.text_pieces(list(ordinary), spelling.SPACE_MARKS)
    for token, piece in zip(ordinary.values(), spelled, strict=True):
        pieces[token] = piece

    start_ids = settings.start_ids(special)
    encoder = SentencePieceEncoder(
        processor.serialized_model_proto(),
        special,
        {name: token for name, token in ordinary.items() if token >= len(names)},
        id_list(processor.bos_id()) if start_ids is None else start_ids,
    )
    ends = settings.end_ids(special, len(pieces), id_list(processor.eos_id()))
    return Contents.of(pieces, special, ends, encoder)


class SentencePieceEncoder(Encoder):
    """Keeps the model's bytes and not the user's processor, which may be set to sample or to add tokens."""

    def __init__(
        self,
        model: bytes,
        special_tokens: Mapping[str, int],
        added_tokens: Mapping[str, int],
        start_ids: tuple[int, ...],
    ) -> None:
        self._model = model
        self._special = Names(special_tokens)
        self._special_names = {token: name for name, token in special_tokens.items()}
        self._added_tokens = added_tokens
        self._added = Names(added_tokens)
        self._start_ids = start_ids

    def encode(self, text: str) -> list[int]:
        ids = self._added.encode(text, self._backend.encode)
        if self._special_names.keys().isdisjoint(ids):
            return ids
        return [spelled for token in ids for spelled in self._as_text(token)]

    def encode_special(self, text: str) -> list[int]:
        return self._special.encode(text, self.encode)

    @cached_property
    def _backend(self) -> Any:
        with reported_as("the tokenizer holds a damaged SentencePiece model"):
            return _processor(self._model)

    @cached_property
    def merge(self) -> Merge | None:
        processor = self._backend
        ids = list(range(processor.get_piece_size()))
        names, scores = processor.id_to_piece(ids), processor.get_score(ids)
        # A BPE model scores its pieces by merge order, in whole numbers. Unigram's are log probabilities.
        if not all(score.is_integer() for score in scores):
            return None
        id_of = {name: token for token, name in enumerate(names) if token not in self._special_names}

        def merge(left: int, right: int) -> tuple[float, int] | None:
            merged = id_of.get(names[left] + names[right]) if max(left, right) < len(names) else None
            return None if merged is None else (-scores[merged], merged)

        return merge

    def _as_text(self, token: int) -> list[int]:
        """The model's settings may call a piece special that SentencePiece itself finds in text."""
        if token not in self._special_names or self._backend.is_unknown(token):
            return [token]
        return self._backend.piece_to_id(list(self._special_names[token]))  # type: ignore[no-any-return]


def _processor(model: bytes) -> Any:
    from sentencepiece import SentencePieceProcessor

    return SentencePieceProcessor(model_proto=model)


def _id_of(processor: Any, name: str) -> int | None:
    token: int = processor.piece_to_id(name)
    return token if processor.id_to_piece(token) == name else None


def _flagged(flags: list[bool]) -> list[int]:
    return [token for token, flag in enumerate(flags) if flag]
