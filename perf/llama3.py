"""Llama 3's tokenizer, read with tiktoken so that no engine under test has a say in it."""

from __future__ import annotations

from pathlib import Path

import tiktoken
from tiktoken.load import load_tiktoken_bpe

from lmfe_heal.cli.timing.engines import TokenTable

SPLIT_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPECIAL_TOKENS = 256
END_OF_TEXT = 128001


def load(vocabularies: Path) -> tuple[TokenTable, tiktoken.Encoding]:
    ranks = load_tiktoken_bpe(str(vocabularies.resolve() / "llama3" / "tokenizer.model"))
    pieces = [*sorted(ranks, key=ranks.__getitem__), *[None] * SPECIAL_TOKENS]
    encoding = tiktoken.Encoding("llama3", pat_str=SPLIT_PATTERN, mergeable_ranks=ranks, special_tokens={})
    return TokenTable(pieces, END_OF_TEXT, SPLIT_PATTERN), encoding
