"""Mistral's Tekken tokenizer."""

import re
import tempfile
from pathlib import Path
from typing import Any

from lmfe_heal.errors import VocabularyError
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.readers import tiktoken
from lmfe_heal.vocabulary.readers.faults import reported_as
from lmfe_heal.vocabulary.settings import Settings

# The library makes up a token for each, however many.
_SPECIAL_COUNT = re.compile(rb'"default_num_special_tokens"\s*:\s*(\d+)')


def read_bytes(data: bytes, path: Path, settings: Settings) -> Contents:
    try:
        from mistral_common.tokens.tokenizers.tekken import Tekkenizer
    except ImportError as error:
        raise VocabularyError(
            f"{path} is a Tekken file, which needs mistral-common; install lmfe-heal with its [tekken] extra"
        ) from error
    if any(len(digits) > 5 for digits in _SPECIAL_COUNT.findall(data)):
        raise VocabularyError(f"{path} is not a valid Tekken file: it claims 100,000 special tokens or more")
    # The library reads only from a file, and not from one with a byte-order mark.
    with tempfile.TemporaryDirectory() as folder, reported_as(f"{path} is not a valid Tekken file"):
        plain = Path(folder, "tekken.json")
        plain.write_text(data.decode("utf-8-sig"), encoding="utf-8")
        tokenizer = Tekkenizer.from_file(plain)
    return read(tokenizer, settings)


def read(tokenizer: Any, settings: Settings) -> Contents:
    # Older files name their special tokens with members of an enum.
    names = [tokenizer.id_to_piece(token) for token in range(tokenizer.num_special_tokens)]
    plain_names = [getattr(name, "value", name) for name in names]
    return tiktoken.read_after_special_tokens(tokenizer._model, plain_names, settings)
