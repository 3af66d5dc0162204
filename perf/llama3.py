"""Llama 3's tokenizer, read with tiktoken, and the table that every engine is given of it."""

from __future__ import annotations

from pathlib import Path

import tiktoken
from tiktoken.load import load_tiktoken_bpe

from lmfe_heal.cli.timing.engines import TokenTable
from lmfe_heal.vocabulary.readers.split_patterns import LLAMA3 as SPLIT_PATTERN

SPECIAL_TOKENS = 256
END_OF_TEXT = 128001


def path(vocabularies: Path) -> Path:
    return vocabularies.resolve() / "llama3" / "tokenizer.model"


def load(vocabularies: Path) -> tuple[TokenTable, tiktoken.Encoding]:
    ranks = load_tiktoken_bpe(str(path(vocabularies)))
    pieces = [*sorted(ranks, key=ranks.__getitem__), *[None] * SPECIAL_TOKENS]
    encoding = tiktoken.Encoding("llama3", pat_str=SPLIT_PATTERN, mergeable_ranks=ranks, special_tokens={})
    return TokenTable(pieces, END_OF_TEXT, SPLIT_PATTERN), encoding
