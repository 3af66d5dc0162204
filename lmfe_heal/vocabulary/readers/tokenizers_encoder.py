"""The encoder for the `tokenizers` library."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import count
from json.encoder import encode_basestring as quoted
from typing import Any

from lmfe_heal.lazy import cached_property
from lmfe_heal.vocabulary.encoder import Encoder, Merge, Names
from lmfe_heal.vocabulary.readers.faults import reported_as

_STEPS = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
_MATCHING = ("single_word", "lstrip", "rstrip", "normalized")
_PAIR = re.compile(rb'\[("[^"\\]*(?:\\.[^"\\]*)*","[^"\\]*(?:\\.[^"\\]*)*")\]')


def unknown_id(model: Any) -> int | None:
    if hasattr(model, "unk_token"):
        return None if model.unk_token is None else model.token_to_id(model.unk_token)
    # Unigram does not tell, so we show it a character that is in no table.
    try:
        tokens = model.tokenize("\U0010fffe")
    except Exception:  # It has no unknown token.
        return None
    return tokens[0].id if len(tokens) == 1 else model.token_to_id("<unk>")  # type: ignore[no-any-return]


class TokenizersEncoder(Encoder):
    """Assembles tokenizers of its own around the user's model.

    That is far quicker than a copy, and leaves behind the truncation and padding, which are switches on the
    user's object that transformers flips on every call.
    """

    def __init__(
        self, tokenizer: Any, special_tokens: Mapping[str, int], start_ids: tuple[int, ...] | None
    ) -> None:
        self._model = tokenizer.model
        self._steps = {name: getattr(tokenizer, name) for name in _STEPS}
        self._added = {
            token: {"content": entry.content, **{name: getattr(entry, name) for name in _MATCHING}}
            for token, entry in tokenizer.get_added_tokens_decoder().items()
        }
        self._special_names = {token: name for name, token in special_tokens.items()}
        self._given_start_ids = start_ids

    @reported_as("the tokenizer can't encode the text")
    def encode(self, text: str) -> list[int]:
        encoding = self._backend.encode(text, add_special_tokens=False)
        ids = self._true_ids(encoding.ids)
        if self._special_names.keys().isdisjoint(ids):
            return ids
        return [
            spelled
            for token, (start, end) in zip(ids, encoding.offsets, strict=True)
            for spelled in self._as_text(token, text[start:end])
        ]

    @reported_as("the tokenizer can't encode the text")
    def encode_special(self, text: str) -> list[int]:
        def encode_rest(part: str) -> list[int]:
            return self._true_ids(self._special_backend.encode(part, add_special_tokens=False).ids)

        return self._unlisted.encode(text, encode_rest)

    @cached_property
    def start_ids(self) -> tuple[int, ...]:
        if self._given_start_ids is not None:
            return self._given_start_ids
        probe = self._backend.encode("a")
        own = probe.special_tokens_mask
        return tuple(probe.ids[: own.index(0)]) if 0 in own else ()

    @property
    def added_tokens(self) -> Mapping[str, int]:
        return {entry["content"]: t for t, entry in self._added.items() if t not in self._special_names}

    @cached_property
    def _backend(self) -> Any:
        tokenizer = self._assemble()
        tokenizer.encode_special_tokens = True  # The library's name for "encode their names as text".
        return tokenizer

    @cached_property
    def merge(self) -> Merge | None:
        if type(self._model).__name__ != "BPE":
            return None
        # The pairs stay JSON. A list for each would be slower, and bring on a full garbage collection.
        state, name_of, id_of = self._model.__getstate__(), self._model.id_to_token, self._model.token_to_id
        ranks = dict(zip(_PAIR.findall(state, state.rindex(b'},"merges":[')), count()))

        def merge(left: int, right: int) -> tuple[float, int] | None:
            first, second = name_of(left) or "", name_of(right) or ""
            rank = ranks.get(f"{quoted(first)},{quoted(second)}".encode())
            return None if rank is None else (rank, id_of(first + second))

        return merge

    @cached_property
    def _special_backend(self) -> Any:
        return self._assemble()

    @cached_property
    def _unlisted(self) -> Names:
        """Special tokens that only the model's settings know of."""
        return Names({name: token for token, name in self._special_names.items() if token not in self._added})

    @cached_property
    def _moved(self) -> dict[int, int]:
        """The library numbers added tokens itself, which differs from the table's ids after a gap."""
        ours = {self._backend.token_to_id(entry["content"]): token for token, entry in self._added.items()}
        return {own: token for own, token in ours.items() if own != token}

    def _true_ids(self, ids: list[int]) -> list[int]:
        moved = self._moved
        return [moved.get(token, token) for token in ids] if moved else ids

    def _assemble(self) -> Any:
        from tokenizers import AddedToken, Tokenizer

        tokenizer = Tokenizer(self._model)
        for name, step in self._steps.items():
            if step is not None:
                setattr(tokenizer, name, step)
        added = sorted(self._added.items())
        tokenizer.add_tokens([AddedToken(**entry, special=t in self._special_names) for t, entry in added])
        return tokenizer

    def _as_text(self, token: int, source: str) -> list[int]:
        """A Unigram model has its special tokens in its table, and picks one where a text has its name."""
        name = self._special_names.get(token)
        if name is None or (token == unknown_id(self._model) and name not in source):
            return [token]
        return [part.id for half in (name[:-1], name[-1]) for part in self._model.tokenize(half)]
