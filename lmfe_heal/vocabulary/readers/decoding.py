"""The slow reader, for tokenizers that have no table: it decodes each token."""

import copy
from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

from lmfe_heal.errors import VocabularyError
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.encoder import FunctionEncoder
from lmfe_heal.vocabulary.readers import spelling
from lmfe_heal.vocabulary.settings import Settings, checked_id, id_list

_ANCHOR = "0"
_SIZES = ("__len__", "get_vocab_size", "vocab_size", "n_vocab")


def read(tokenizer: Any, settings: Settings, described: Contents | None) -> Contents:
    """`described` gives all but the pieces, if we know this kind of tokenizer."""
    if not (hasattr(tokenizer, "encode") and hasattr(tokenizer, "decode")):
        raise VocabularyError(f"a {type(tokenizer).__name__} is no tokenizer: it has no encode and decode")
    decode = _with_options(tokenizer.decode, clean_up_tokenization_spaces=False)
    if described and described.encoder:
        size, special, encoder = described.table.size, described.special_tokens, described.encoder
        ends = described.eos_token_ids
    else:
        size = checked_id(_size(tokenizer))
        special = {decode([token]): token for token in getattr(tokenizer, "all_special_ids", ())}
        ends = tuple(settings.end_ids(special, size, id_list(getattr(tokenizer, "eos_token_id", None))))
        encoder = FunctionEncoder(partial(_encode, _detached(tokenizer)), special)
    pieces = _Anchored(encoder.encode, decode).pieces(size, set(special.values()))
    return Contents.of(pieces, special, ends, encoder)


class _Anchored:
    """Decodes a token between two others, because decoders trim the spaces at a text's ends."""

    def __init__(self, encode: Callable[[str], list[int]], decode: Callable[[list[int]], str]) -> None:
        self._encode, self._decode = encode, decode
        self._before = encode(_ANCHOR)
        self._after = self._before[-1:]
        self._head = decode(self._before)
        # The anchor's token may begin with a space, which shows once it is not the first.
        self._tail = decode(self._before + self._after).removeprefix(self._head)
        if not self._after or decode(encode(_ANCHOR + " a") + self._after) != f"{self._head} a{self._tail}":
            raise spelling.not_spelled("it does not decode to the text that it encoded")
        if self._tail != _ANCHOR and self._text(encode("a" + _ANCHOR)[-1]) != _ANCHOR:
            raise spelling.not_spelled("its decoder puts spaces between them")

    def pieces(self, size: int, special_ids: set[int]) -> list[bytes | None]:
        texts = ["" if token in special_ids else self._text(token) for token in range(size)]
        return [text.encode() if self._is_whole(token, text) else None for token, text in enumerate(texts)]

    def _text(self, token: int) -> str:
        try:
            text = self._decode([*self._before, token, *self._after])
        except LookupError:  # An unused id.
            return ""
        return text[len(self._head) : len(text) - len(self._tail)]

    def _is_whole(self, token: int, text: str) -> bool:
        """U+FFFD stands for part of a character, unless this is the token that U+FFFD itself encodes to."""
        if "\ufffd" not in text:
            return True
        return [token] in (self._encode(_ANCHOR + text)[len(self._before) :], self._encode(text))


def _size(tokenizer: Any) -> Any:
    for name in _SIZES:
        if (size := getattr(tokenizer, name, None)) is not None:
            return size() if callable(size) else size
    raise VocabularyError(f"a {type(tokenizer).__name__} must give its size by len() or vocab_size")


def _detached(tokenizer: Any) -> Any:
    """A shallow copy lets the user's object be freed. One with a custom native step can't be copied."""
    try:
        return copy.copy(tokenizer)
    except Exception:
        return tokenizer


def _encode(tokenizer: Any, text: str) -> list[int]:
    encoded = _with_options(tokenizer.encode, add_special_tokens=False, split_special_tokens=True)(text)
    return list(getattr(encoded, "ids", encoded))


def _with_options(method: Callable[..., Any], **options: bool) -> Callable[..., Any]:
    """The method with those of the options that it takes."""
    try:
        parameters = signature(method).parameters
    except ValueError:  # A native method need not have a signature.
        return method
    if "add_special_tokens" in parameters and "kwargs" in parameters:
        return partial(method, **options)
    return partial(method, **{name: value for name, value in options.items() if name in parameters})
