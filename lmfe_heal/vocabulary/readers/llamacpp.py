"""The vocabulary of a model that llama-cpp-python has loaded, as the engine itself spells it."""

import ctypes
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from lmfe_heal.errors import VocabularyError
from lmfe_heal.lazy import cached_property
from lmfe_heal.vocabulary import sharing
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.encoder import Encoder, Merge
from lmfe_heal.vocabulary.readers import gguf, spelling
from lmfe_heal.vocabulary.settings import Settings, id_list

# What llama.cpp writes for a name outside the byte alphabet, such as Command R's emoji. That is plain text.
_NOT_DECODED = b"[UNK_BYTE_0x"


def read(model: Any, settings: Settings) -> Contents:
    """`model` is the `LlamaModel` inside a `Llama`, which all its `LlamaTokenizer`s share."""
    if not _is_open(model):
        raise VocabularyError("the llama.cpp model is closed")
    return sharing.remembered(model, "contents", None, lambda: _read(model))


def pieces_of(model: Any, tokens: Iterable[int], *, special: bool = False) -> list[bytes]:
    """Without `special`, a control token has no bytes. The model's own method loses long pieces."""
    api = import_module("llama_cpp")
    buffer, pieces = ctypes.create_string_buffer(64), []
    for token in tokens:
        while (size := api.llama_token_to_piece(model.vocab, token, buffer, len(buffer), 0, special)) < 0:
            buffer = ctypes.create_string_buffer(-size)
        piece = buffer.raw[:size]
        pieces.append(api.llama_vocab_get_text(model.vocab, token) if _NOT_DECODED in piece else piece)
    return pieces


def _read(model: Any) -> Contents:
    api, vocab = import_module("llama_cpp"), model.vocab
    if model.vocab_type() == api.LLAMA_VOCAB_TYPE_NONE:
        raise VocabularyError(f"{model.path_model} holds no vocabulary")
    if model.vocab_type() == api.LLAMA_VOCAB_TYPE_WPM:
        raise spelling.not_spelled("its WordPiece model marks where words go on")
    tokens = range(model.n_vocab())
    pieces: list[bytes | None] = [piece or None for piece in pieces_of(model, tokens)]
    ends = [*id_list(model.token_eos()), *(t for t in tokens if api.llama_vocab_is_eog(vocab, t))]

    special, added = {}, {}
    control = api.LLAMA_TOKEN_ATTR_CONTROL | api.LLAMA_TOKEN_ATTR_UNKNOWN
    for token in tokens:
        attributes = api.llama_vocab_get_attr(vocab, token)
        if not attributes & (control | api.LLAMA_TOKEN_ATTR_USER_DEFINED):
            continue
        name = api.llama_vocab_get_text(vocab, token).decode(errors="replace")
        if gguf.FILLER.fullmatch(name):
            pieces[token] = None
        elif attributes & control or token in ends:
            special[name] = token
        else:
            added[name] = token
    return Contents.of(pieces, special, ends, _ModelEncoder(model, pieces, added))


def _is_open(model: Any) -> bool:
    """A call into a model that was closed would crash the process."""
    return model is not None and model.model is not None


class _ModelEncoder(Encoder):
    """Asks the model, without keeping its weights alive.

    The model's file gives the merge order, which llama.cpp does not tell, and encodes once the model is gone.
    """

    def __init__(self, model: Any, pieces: Sequence[bytes | None], added_tokens: Mapping[str, int]) -> None:
        self._model: weakref.ref[Any] | None = weakref.ref(model)
        self._path = Path(model.path_model).absolute()
        self._pieces = pieces
        self._added_tokens = added_tokens
        self._start_ids = id_list(model.token_bos()) if model.add_bos_token() else ()

    def encode(self, text: str) -> list[int]:
        ids = self._tokenize(text, special=False)
        return self._file_encoder.encode(text) if ids is None else ids

    def encode_special(self, text: str) -> list[int]:
        ids = self._tokenize(text, special=True)
        return self._file_encoder.encode_special(text) if ids is None else ids

    @cached_property
    def merge(self) -> Merge | None:
        with suppress(VocabularyError):
            return self._file_encoder.merge
        return None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_model": None}

    def _tokenize(self, text: str, *, special: bool) -> list[int] | None:
        model: Any = self._model and self._model()
        return model.tokenize(text.encode(), add_bos=False, special=special) if _is_open(model) else None

    @cached_property
    def _file_encoder(self) -> Encoder:
        with suppress(OSError, VocabularyError):
            contents = gguf.read_file(self._path)
            pairs = zip(contents.table.pieces, self._pieces, strict=False)
            is_same = contents.table.size == len(self._pieces) and all(a == b for a, b in pairs if a and b)
            if is_same and contents.encoder is not None:
                return contents.encoder
        raise VocabularyError(
            f"the llama.cpp model is closed, and {self._path} can't encode text in its place; "
            "keep the model open, or pass token ids"
        )
