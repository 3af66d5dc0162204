"""Puts a working tokenizer back together from the fields of a GGUF file."""

import struct
from enum import IntEnum
from functools import partial
from typing import Any

from lmfe_heal.errors import VocabularyError
from lmfe_heal.vocabulary.encoder import DeferredEncoder, Encoder
from lmfe_heal.vocabulary.readers import spelling, split_patterns
from lmfe_heal.vocabulary.readers.sentencepiece import SentencePieceEncoder
from lmfe_heal.vocabulary.readers.tokenizers_encoder import TokenizersEncoder


class TokenType(IntEnum):
    """GGUF took these numbers over from SentencePiece."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


def encoder_for(
    fields: dict[str, Any], special: dict[str, int], start_ids: tuple[int, ...], byte_level: bool
) -> Encoder | None:
    """None where the file names a way of splitting text that we do not know."""
    if fields["model"] in ("llama", "t5") and "scores" in fields:
        return DeferredEncoder(partial(_from_scores, fields, special, start_ids))
    if byte_level:
        is_known = fields["pre"] in split_patterns.BY_GGUF_NAME
    else:
        is_known = fields["model"] == "gemma4" or fields["pre"] in split_patterns.WITH_SPACE_MARKS
    if is_known and "merges" in fields:
        return DeferredEncoder(partial(_from_merges, fields, special, start_ids, byte_level))
    return None


def _from_merges(
    fields: dict[str, Any], special: dict[str, int], start_ids: tuple[int, ...], byte_level: bool
) -> Encoder:
    from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

    names, types = fields["tokens"], fields["token_type"]
    ids = {name: token for token, name in enumerate(names)}
    # The first part of a merge may itself be a space.
    cuts = ((merge, merge.find(" ", 1)) for merge in fields["merges"])
    pairs = ((merge[:cut], merge[cut + 1 :]) for merge, cut in cuts)
    merges = [(left, right) for left, right in pairs if left in ids and right in ids and left + right in ids]
    if byte_level:
        patterns = split_patterns.BY_GGUF_NAME[fields["pre"]]
        whole_words_first = fields["pre"] in split_patterns.WHOLE_WORDS_FIRST
        tokenizer = Tokenizer(models.BPE(ids, merges, ignore_merges=whole_words_first))
        splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
        to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    else:
        tokenizer = Tokenizer(models.BPE(ids, merges, byte_fallback=True))
        tokenizer.normalizer = normalizers.Replace(" ", spelling.SPACE_MARK)
    added = [name for name, kind in zip(names, types, strict=True) if kind == TokenType.USER_DEFINED]
    tokenizer.add_tokens([AddedToken(name, normalized=False) for name in (*added, *special)])
    return TokenizersEncoder(tokenizer, special, start_ids)


def _from_scores(fields: dict[str, Any], special: dict[str, int], start_ids: tuple[int, ...]) -> Encoder:
    """Writes the SentencePiece model that the file was made from. The numbers are its protobuf fields."""
    types = list(fields["token_type"])
    marked = types.index(TokenType.UNKNOWN) if TokenType.UNKNOWN in types else 0
    unknown = fields.get("unknown_token_id", marked)
    if len(fields["scores"]) != len(types) or not 0 <= unknown < len(types):
        raise VocabularyError("the GGUF file's scores or unknown token do not fit its tokens")
    # SentencePiece insists on one unknown token and on distinct names.
    types = [TokenType.CONTROL if kind == TokenType.UNKNOWN else kind for kind in types]
    types[unknown] = TokenType.UNKNOWN
    seen, pieces = {""}, []
    for token, (name, score, kind) in enumerate(zip(fields["tokens"], fields["scores"], types, strict=True)):
        if kind == TokenType.USER_DEFINED:
            name = name.replace(" ", spelling.SPACE_MARK)
        if name in seen:
            name, kind = f"<duplicate {token}>", TokenType.CONTROL
        seen.add(name)
        pieces.append(_field(1, _field(1, name.encode()) + _field(2, float(score)) + _field(3, kind)))

    is_bpe = fields["model"] == "llama"
    trainer = _field(3, 2 if is_bpe else 1) + _field(35, TokenType.BYTE in types)
    normalizer = (
        _field(2, bytes(byte & 255 for byte in fields.get("precompiled_charsmap", ())))
        + _field(3, bool(fields.get("add_space_prefix", is_bpe)))
        + _field(4, bool(fields.get("remove_extra_whitespaces")))
    )
    model = b"".join([*pieces, _field(2, trainer), _field(3, normalizer)])
    return SentencePieceEncoder(model, special, {}, start_ids)


def _field(number: int, value: bytes | float) -> bytes:
    if isinstance(value, bytes):
        return _varint(number << 3 | 2) + _varint(len(value)) + value
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 5) + struct.pack("<f", value)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
