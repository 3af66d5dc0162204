"""Picks the reader for a tokenizer object, by its members: no engine is imported to find out."""

import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from inspect import isroutine
from typing import Any

from lmfe_heal.errors import VocabularyError
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.readers import (
    decoding,
    llamacpp,
    sentencepiece,
    tekken,
    tiktoken,
    tokenizers,
    transformers,
)
from lmfe_heal.vocabulary.settings import Settings, id_list

Reader = Callable[[Any, Settings], Contents]

_READER_BY_MEMBER: dict[str, Reader] = {
    "get_added_tokens_decoder": tokenizers.read,
    "serialized_model_proto": sentencepiece.read,
    "encode_ordinary": tiktoken.read,
    "id_to_byte_piece": tekken.read,
    "token_get_attr": llamacpp.read,
}
# Where the engines and mistral-common keep the tokenizer that does the work.
_INNER_MEMBERS = ("backend_tokenizer", "hf_tokenizer", "instruct_tokenizer", "tokenizer", "_model")
_MAX_LAYERS = 6


def read(tokenizer: Any, use_table: bool) -> Contents:
    if isinstance(tokenizer, str | os.PathLike):
        raise VocabularyError(
            "from_tokenizer takes a tokenizer object; for a name or path use Vocabulary.load"
        )
    layers = list(_layers(tokenizer))
    settings = _settings(layers)
    inner = layers[-1]
    reader = _reader(inner)
    if not use_table:
        described = None
        with suppress(VocabularyError):
            described = reader(inner, settings) if reader else None
        return decoding.read(inner if described else tokenizer, settings, described)
    if reader is None:
        raise VocabularyError(
            f"we know of no table in a {type(tokenizer).__name__}; give its pieces to Vocabulary(), or pass "
            "use_piece_id_mapping=False to decode each token"
        )
    if reader is tokenizers.read and _is_exllama(tokenizer):
        # The generators make this list as they start. To make it ourselves would be slower than the table.
        return tokenizers.read(inner, settings, decoded=tokenizer.id_to_piece)
    return reader(inner, settings)


def revision(tokenizer: Any) -> Hashable:
    """Differs once tokens were added or given a role. Its cost does not grow with the table."""
    if _is_exllama(tokenizer):
        return tokenizer.eos_token_id  # type: ignore[no-any-return]
    marks: list[Hashable] = []
    for layer in _layers(tokenizer):
        if _is_transformers(layer):
            marks += (str(layer.eos_token), *map(str, layer.all_special_tokens))
    if hasattr(layer, "get_added_tokens_decoder"):
        added = layer.get_added_tokens_decoder().values()
        marks += (layer.get_vocab_size(with_added_tokens=False), len(added), sum(e.special for e in added))
    elif hasattr(layer, "get_piece_size"):
        marks.append(layer.get_piece_size())
    elif _is_transformers(layer):
        marks.append(len(layer.added_tokens_decoder))
    return tuple(marks)


def _layers(tokenizer: Any) -> Iterator[Any]:
    """The object, then each tokenizer that it wraps, down to the one that holds the table."""
    for _ in range(_MAX_LAYERS):
        yield tokenizer
        if _reader(tokenizer) is not None:
            return
        inner = (getattr(tokenizer, member, None) for member in _INNER_MEMBERS)
        tokenizer = next((found for found in inner if found is not None and not isroutine(found)), None)
        if tokenizer is None:
            return


def _reader(tokenizer: Any) -> Reader | None:
    for member, reader in _READER_BY_MEMBER.items():
        if hasattr(type(tokenizer), member):
            return reader
    is_python_backed = _is_transformers(tokenizer) and hasattr(type(tokenizer), "_tokenize")
    return transformers.read_python_backed if is_python_backed else None


def _settings(layers: list[Any]) -> Settings:
    for layer in layers:
        if _is_exllama(layer):
            return _exllama_settings(layer)
        if _is_transformers(layer):
            return transformers.settings_of(layer)
    return Settings()


def _exllama_settings(tokenizer: Any) -> Settings:
    """Its own list of special tokens is no guide: that takes in all of added_tokens.json, spaces too."""
    config = tokenizer.config
    settings = Settings.parse(
        generation_config=getattr(config, "generation_config", None) or {},
        tokenizer_config=tokenizer.tokenizer_config_dict or {},
    )
    # Its end id is 2 when nobody named one.
    hinted = id_list(tokenizer.eos_token_id) + id_list(getattr(config, "eos_token_id_list", None))
    return replace(settings, hinted_eos_ids=hinted)


def _is_exllama(tokenizer: Any) -> bool:
    return hasattr(type(tokenizer), "get_id_to_piece_list") and hasattr(tokenizer, "tokenizer_config_dict")


def _is_transformers(tokenizer: Any) -> bool:
    return hasattr(type(tokenizer), "save_pretrained") and hasattr(type(tokenizer), "all_special_tokens")
