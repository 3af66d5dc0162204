"""Picks the reader for a tokenizer object."""

from __future__ import annotations

from collections.abc import Hashable
from pathlib import Path
from typing import Any

from lmfe_heal.errors import VocabularyError
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.readers import sentencepiece, tokenizers
from lmfe_heal.vocabulary.settings import Settings, id_list


def read(tokenizer: Any, use_table: bool) -> Contents:
    if hasattr(tokenizer, "get_id_to_piece_list"):
        settings = Settings.in_folder(Path(tokenizer.config.model_dir))
        return tokenizers.read(tokenizer.tokenizer_model.hf_tokenizer, settings)
    if hasattr(tokenizer, "backend_tokenizer"):
        settings = Settings(eos_ids=id_list(tokenizer.eos_token_id))
        return tokenizers.read(tokenizer.backend_tokenizer, settings)
    if hasattr(tokenizer, "get_added_tokens_decoder"):
        return tokenizers.read(tokenizer, Settings())
    if hasattr(tokenizer, "serialized_model_proto"):
        return sentencepiece.read(tokenizer, Settings())
    raise VocabularyError(f"a {type(tokenizer).__name__} is not a tokenizer that we know")


def revision(tokenizer: Any) -> Hashable:
    return len(tokenizer) if hasattr(tokenizer, "__len__") else 0
