"""Tokenizers of transformers: their settings, and the tables of those that are written in Python."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

from lmfe_heal.errors import VocabularyError
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.encoder import FunctionEncoder
from lmfe_heal.vocabulary.pieces import blanked
from lmfe_heal.vocabulary.readers import spelling
from lmfe_heal.vocabulary.settings import Settings, checked_id, json_object

_PROBE = "a é a"

_plain = partial(spelling.text_pieces, marks=spelling.SPACE_MARKS)
_sentencepiece = partial(spelling.byte_fallback_pieces, marks=spelling.SPACE_MARKS)


def settings_of(tokenizer: Any) -> Settings:
    """The tokenizer may have been changed since it was saved, so the model's end tokens are only hints."""
    name = getattr(tokenizer, "name_or_path", "")
    model = Settings.parse(generation_config=_saved(name, "generation_config.json"))
    if not model.eos_ids:
        model = Settings.parse(config=_saved(name, "config.json"))
    hinted = model.eos_ids + model.hinted_eos_ids
    added: dict[str, int] = getattr(tokenizer, "get_added_vocab", dict)() if hinted else {}
    return Settings(
        hinted_eos_ids=hinted,
        added={name: token for name, token in added.items() if token in hinted},
        eos_name=None if tokenizer.eos_token is None else str(tokenizer.eos_token),
        special_names=frozenset(map(str, tokenizer.all_special_tokens)),
    )


def _saved(name: str, file_name: str) -> dict[str, Any]:
    """From the model's folder or the hub's local cache. It is never downloaded."""
    if not name:
        return {}
    path = Path(name, file_name)
    if not Path(name).is_dir():
        from huggingface_hub import try_to_load_from_cache

        with suppress(ValueError):  # The name is no hub id.
            if isinstance(found := try_to_load_from_cache(name, path.name), str):
                path = Path(found)
    return json_object(path.read_bytes(), path) if path.is_file() else {}


def read_python_backed(tokenizer: Any, settings: Settings) -> Contents:
    try:
        table = tokenizer.get_vocab()
    except NotImplementedError as error:
        raise VocabularyError("the tokenizer has no table; pass use_piece_id_mapping=False") from error
    special = _special_tokens(tokenizer)
    added = {entry.content: token for token, entry in tokenizer.added_tokens_decoder.items()}
    literal = {name: token for name, token in added.items() if token >= tokenizer.vocab_size}
    spell = _spelling(tokenizer)
    if spell is _sentencepiece:
        special |= _control_tokens(tokenizer.sp_model, table)

    own = {name: token for name, token in table.items() if name not in special and name not in literal}
    pieces = blanked([], [checked_id(max(len(tokenizer) - 1, *table.values()))])
    for token, piece in zip(own.values(), spell(list(own)), strict=True):
        pieces[token] = piece
    for name, token in literal.items():
        pieces[token] = (name.replace(spelling.SPACE_MARK, " ") if spell is _sentencepiece else name).encode()
    return Contents.of(pieces, special, settings.end_ids(special, len(pieces)), _encoder(tokenizer, special))


def _special_tokens(tokenizer: Any) -> dict[str, int]:
    added = tokenizer.added_tokens_decoder.items()
    special = {entry.content: token for token, entry in added if entry.special}
    return special | dict(zip(map(str, tokenizer.all_special_tokens), tokenizer.all_special_ids, strict=True))


def _encoder(tokenizer: Any, special: dict[str, int]) -> FunctionEncoder:
    # A shallow copy shares the tables, and lets the user's object be freed.
    encode = partial(_encode, copy.copy(tokenizer))
    marked, first = tokenizer.encode("a"), encode("a")[0]
    return FunctionEncoder(encode, special, tuple(marked[: marked.index(first)]) if first in marked else ())


def _encode(tokenizer: Any, text: str) -> list[int]:
    return list(tokenizer.convert_tokens_to_ids(tokenizer.tokenize(text, split_special_tokens=True)))


def _spelling(tokenizer: Any) -> spelling.Spelling:
    """These classes do not say how their names stand for bytes, so we see which way spells a known text."""
    if hasattr(tokenizer, "sp_model"):
        return _sentencepiece
    names = tokenizer.tokenize(_PROBE)
    if all(isinstance(name, bytes) for name in names):
        return lambda pieces: [*cast("Sequence[bytes]", pieces)]
    for spell in (_latin_1, spelling.byte_level_pieces, _plain):
        with suppress(UnicodeEncodeError):
            if b"".join(filter(None, spell(names))).removeprefix(b" ") == _PROBE.encode():
                return spell
    raise spelling.not_spelled(f"{type(tokenizer).__name__} turns {_PROBE!r} into {names}")


def _latin_1(names: Sequence[str]) -> list[bytes | None]:
    return [name.encode("latin-1") for name in names]


def _control_tokens(processor: Any, table: dict[str, int]) -> dict[str, int]:
    """By name, because the class may number the pieces differently from its SentencePiece model."""
    ids = list(range(processor.get_piece_size()))
    flagged = zip(processor.id_to_piece(ids), processor.is_control(ids), strict=True)
    return {name: table[name] for name, is_control in flagged if is_control and name in table}
