"""Mistral's Tekken tokenizer."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from lmfe_heal.errors import VocabularyError
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.readers import tiktoken
from lmfe_heal.vocabulary.settings import Settings


def read_bytes(data: bytes, path: Path, settings: Settings) -> Contents:
    try:
        from mistral_common.tokens.tokenizers.tekken import Tekkenizer
    except ImportError as error:
        raise VocabularyError(
            f"{path} is a Tekken file, which needs mistral-common; install lmfe-heal with its [tekken] extra"
        ) from error
    try:
        # The library reads only from a file, and not from one with a byte-order mark.
        with tempfile.TemporaryDirectory() as folder:
            plain = Path(folder, "tekken.json")
            plain.write_text(data.decode("utf-8-sig"), encoding="utf-8")
            tokenizer = Tekkenizer.from_file(plain)
    except (AssertionError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise VocabularyError(f"{path} is not a valid Tekken file: {str(error)[:200]}") from error
    return read(tokenizer, settings)


def read(tokenizer: Any, settings: Settings) -> Contents:
    # Older files name their special tokens with members of an enum.
    names = [tokenizer.id_to_piece(token) for token in range(tokenizer.num_special_tokens)]
    plain_names = [getattr(name, "value", name) for name in names]
    return tiktoken.read_after_special_tokens(tokenizer._model, plain_names, settings)
