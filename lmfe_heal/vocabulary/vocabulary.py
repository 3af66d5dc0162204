"""The public `Vocabulary`."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any

from lmfe_heal.errors import VocabularyError
from lmfe_heal.vocabulary import loading, sharing
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.encoder import Encoder, FunctionEncoder
from lmfe_heal.vocabulary.pieces import PieceTable, blanked
from lmfe_heal.vocabulary.readers import objects
from lmfe_heal.vocabulary.settings import checked_id
from lmfe_heal.vocabulary.tree import PrefixTree


class Vocabulary:
    """The bytes of each token. Immutable: share one between all parsers, matchers and threads.

    `pieces` lists the bytes of each id, or None for a special or unused one. End tokens and
    `special_tokens` (name to id) are never text, whatever their piece. `encode` turns ordinary text into
    ids, adding none of its own; only healing a prompt that is given as text needs it.
    """

    def __init__(
        self,
        pieces: Iterable[bytes | None],
        *,
        eos_token_ids: int | Iterable[int],
        encode: Callable[[str], Iterable[int]] | None = None,
        special_tokens: Mapping[str, int] | None = None,
    ) -> None:
        if isinstance(pieces, str | bytes | Mapping) or not isinstance(pieces, Iterable):
            raise VocabularyError(
                f"pieces must be a list of bytes by id, not {type(pieces).__name__}; "
                "see also Vocabulary.load and Vocabulary.from_tokenizer"
            )
        listed = tuple(pieces)
        names = special_tokens or {}
        if not isinstance(names, Mapping) or not all(isinstance(name, str) for name in names):
            raise VocabularyError("special_tokens must map each name to its id")
        if encode is not None and not callable(encode):
            raise VocabularyError(f"encode must be a function from text to ids, not {type(encode).__name__}")
        special = dict(zip(names, _ids(names.values(), "special_tokens", len(listed)), strict=True))
        ends = _end_ids(eos_token_ids, len(listed))
        no_text = (*special.values(), *ends)
        table = PieceTable.of(blanked(listed, no_text) if any(listed[t] for t in no_text) else listed)
        self._adopt(Contents(table, special, ends, FunctionEncoder(encode, special) if encode else None))

    @classmethod
    def from_tokenizer(
        cls,
        tokenizer: Any,
        *,
        eos_token_ids: int | Iterable[int] | None = None,
        use_piece_id_mapping: bool = True,
    ) -> Vocabulary:
        """The vocabulary of an engine's tokenizer. The same object gives the same vocabulary.

        `eos_token_ids` replaces the end tokens that the tokenizer and its model name. With
        `use_piece_id_mapping=False` each token is decoded, which is slow and loses tokens that hold part of
        a character; it is for tokenizers that have no table.
        """
        if isinstance(tokenizer, Vocabulary):
            if eos_token_ids is None:
                return tokenizer
            contents, variants = tokenizer._contents, sharing.Variants[Vocabulary]()
        else:
            contents, variants = sharing.remembered(
                tokenizer,
                use_piece_id_mapping,
                objects.revision(tokenizer),
                lambda: (objects.read(tokenizer, use_piece_id_mapping), sharing.Variants[Vocabulary]()),
            )
        ends = _chosen_end_ids(contents, eos_token_ids)
        return variants.get(frozenset(ends), lambda: cls._from_contents(contents, ends))

    @classmethod
    def load(
        cls,
        source: str | os.PathLike[str],
        *,
        eos_token_ids: int | Iterable[int] | None = None,
        cache: bool = True,
    ) -> Vocabulary:
        """The vocabulary of a hub id, a model folder or a tokenizer file. No code from it is ever run.

        The file may be a tokenizer.json, a SentencePiece model, a GGUF model, a tiktoken file or Tekken.
        `cache=False` neither reads nor writes the disk cache.
        """
        contents = loading.load(source, use_cache=cache)
        return cls._from_contents(contents, _chosen_end_ids(contents, eos_token_ids))

    @property
    def pieces(self) -> tuple[bytes | None, ...]:
        """The bytes of each id, or None where it is no text."""
        return self._table.pieces

    @property
    def eos_token_ids(self) -> tuple[int, ...]:
        """The tokens that may end an output."""
        return self._contents.eos_token_ids

    @property
    def special_tokens(self) -> Mapping[str, int]:
        """The id of each special token, by name."""
        return MappingProxyType(self._contents.special_tokens)

    def __len__(self) -> int:
        return self._table.size

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self)} tokens, ending on {list(self.eos_token_ids)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_contents, (self._contents, self.eos_token_ids)

    @property
    def _tree(self) -> PrefixTree:
        return self._table.tree

    @classmethod
    def _from_contents(cls, contents: Contents, ends: tuple[int, ...]) -> Vocabulary:
        vocabulary = cls.__new__(cls)
        table = contents.table.without(ends)
        vocabulary._adopt(Contents(table, contents.special_tokens, ends, contents.encoder))
        return vocabulary

    def _adopt(self, contents: Contents) -> None:
        self._contents = contents
        self._table = contents.table
        self._piece = contents.table.piece
        self._encoder = contents.encoder


def table_of(vocabulary: Vocabulary) -> PieceTable:
    """Its pieces one by one, and their prefix tree."""
    return vocabulary._table


def encoder_of(vocabulary: Vocabulary) -> Encoder | None:
    return vocabulary._encoder


def _chosen_end_ids(contents: Contents, given: int | Iterable[int] | None) -> tuple[int, ...]:
    if given is not None:
        return _end_ids(given, contents.table.size if contents.lists_every_id else None)
    if contents.eos_token_ids:
        return contents.eos_token_ids
    if contents.lists_every_id:
        raise VocabularyError("the tokenizer names no end token; pass eos_token_ids")
    raise VocabularyError(
        "this tiktoken file is not a known one, and such a file holds neither special tokens nor its split "
        "pattern; pass eos_token_ids, or give a tiktoken.Encoding to Vocabulary.from_tokenizer to encode too"
    )


def _end_ids(given: Any, size: int | None) -> tuple[int, ...]:
    is_one = getattr(given, "ndim", None) == 0 or not isinstance(given, Iterable)
    listed = [given] if is_one else given
    return tuple(dict.fromkeys(_ids(listed, "eos_token_ids", size)))


def _ids(given: Iterable[Any], option: str, size: int | None) -> list[int]:
    try:
        ids = [operator.index(token) for token in given]
    except TypeError as error:
        raise VocabularyError(f"{option} must hold token ids: {error}") from None
    for token in ids:
        if size is not None and not 0 <= token < size:
            raise VocabularyError(f"{option} has {token}, but the vocabulary has {size} tokens")
        checked_id(token)
    return ids
