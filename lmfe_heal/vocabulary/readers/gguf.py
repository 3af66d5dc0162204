"""The vocabulary in a GGUF model file. The weights are never read."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from lmfe_heal.errors import VocabularyError
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.readers import gguf_encoders, spelling, split_patterns
from lmfe_heal.vocabulary.readers.gguf_encoders import TokenType
from lmfe_heal.vocabulary.readers.gguf_ends import OTHER_END_NAMES, end_ids, role_ids
from lmfe_heal.vocabulary.settings import USUAL_END_NAMES, usual_end_ids

# Converters fill the table up to the width of the logits, and older ones did not mark these as unused.
FILLER = re.compile(r"\[PAD\d+\]")
_ITEM_TYPES = {
    "eos_token_ids": int,
    "tokens": str,
    "merges": str,
    "token_type": int,
    "scores": float,
    "precompiled_charsmap": int,
}
_SWITCHES = ("add_bos_token", "add_space_prefix", "remove_extra_whitespaces")


def read_file(path: Path) -> Contents:
    from lmfe_heal.vocabulary.readers.gguf_metadata import read_tokenizer_fields

    fields, size = read_tokenizer_fields(path)
    if not fields.get("tokens"):
        raise VocabularyError(f"{path} holds no vocabulary; of a split model, name the first file")
    if fields.get("model") not in ("gpt2", "llama", "t5", "gemma4"):
        raise VocabularyError(
            f"{path} has a {fields.get('model')!r} tokenizer, but only the tokens of byte-level BPE, "
            "SentencePiece BPE and Unigram spell a text when put end to end"
        )
    try:
        return replace(_read(fields), bytes_read=size)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise VocabularyError(f"the vocabulary in {path} is malformed: {error!r}") from error


def read_metadata(metadata: bytes) -> Contents:
    """From the head of a file. The library reads only from a path."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "metadata.gguf")
        path.write_bytes(metadata)
        return read_file(path)


def _read(fields: dict[str, Any]) -> Contents:
    _check_types(fields)
    names, pre = fields["tokens"], fields.get("pre") or "default"
    ends = end_ids(fields)
    types = _token_types(fields, ends)
    has_space_marks = pre in split_patterns.WITH_SPACE_MARKS or _has_byte_tokens(types)
    byte_level = fields["model"] == "gpt2" and not has_space_marks
    marks = {} if byte_level else spelling.SPACE_MARKS
    plain = [name if kind == TokenType.NORMAL else "" for name, kind in zip(names, types, strict=True)]
    pieces = spelling.byte_level_pieces(plain) if byte_level else spelling.text_pieces(plain, marks)

    special = {}
    for token, kind in enumerate(types):
        if kind in (TokenType.CONTROL, TokenType.UNKNOWN):
            special[names[token]] = token
        elif kind == TokenType.USER_DEFINED:
            [pieces[token]] = spelling.text_pieces([names[token]], marks)
        elif kind == TokenType.BYTE:
            pieces[token] = bytes([spelling.BYTE_NAMES.index(names[token])])

    starts = fields.get("add_bos_token", fields["model"] == "llama" or pre in split_patterns.WITH_START_TOKEN)
    start_ids = tuple(role_ids(fields, "bos")) if starts else ()
    mended = fields | {"token_type": types, "pre": pre}
    encoder = gguf_encoders.encoder_for(mended, special, start_ids, byte_level)
    return Contents.of(pieces, special, ends + usual_end_ids(special, OTHER_END_NAMES), encoder)


def _check_types(fields: dict[str, Any]) -> None:
    """Now, though the encoder reads its fields only at first use. An array has items of one type."""
    for name, kind in _ITEM_TYPES.items():
        items = fields.get(name, [])
        if not isinstance(items, list) or (items and type(items[0]) is not kind):
            raise TypeError(f"{name} must be an array of {kind.__name__}")
    for name, value in fields.items():
        if name in _SWITCHES and value not in (False, True):
            raise TypeError(f"{name} must be true or false")
        if name.endswith("_token_id") and not isinstance(value, int):
            raise TypeError(f"{name} must be an integer")
    if not set(fields.get("token_type", ())) <= set(TokenType):
        raise ValueError("token_type has a number that is no type")


def _token_types(fields: dict[str, Any], ends: list[int]) -> list[int]:
    """The file's token types, with the slips of older converters put right."""
    names = fields["tokens"]
    types = list(fields.get("token_type") or [TokenType.NORMAL] * len(names))
    for token in [token for token, kind in enumerate(types) if kind != TokenType.NORMAL]:
        if FILLER.fullmatch(names[token]):
            types[token] = TokenType.UNUSED
        elif names[token] in USUAL_END_NAMES:
            types[token] = TokenType.CONTROL
    for token in ends + role_ids(fields, "bos", "unknown"):
        # Some files give a role to an ordinary sign or newline, which must not become a special token.
        if types[token] != TokenType.UNKNOWN and len(names[token]) > 2:
            types[token] = TokenType.CONTROL
    return types


def _has_byte_tokens(types: list[int]) -> bool:
    """A few SentencePiece-style BPE tokenizers are filed as "gpt2". Byte-level ones need no byte tokens."""
    return types.count(TokenType.BYTE) == 256
