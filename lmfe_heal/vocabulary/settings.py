"""What a model says about its tokens outside the tokenizer's table: the JSON files in its folder."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lmfe_heal.errors import LimitError, VocabularyError

FILE_NAMES = (
    "generation_config.json",
    "config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
)

MAX_TOKEN_ID = 2**24 - 1
"""Sixty times today's largest vocabulary. A table has a slot for every id below its highest."""

USUAL_END_NAMES = (
    "</s>",
    "<eos>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|eot|>",
    "<|eom|>",
    "<|im_end|>",
    "<|end|>",
    "<end_of_turn>",
    "<turn|>",
    "<|END_OF_TURN_TOKEN|>",
    "<EOS_TOKEN>",
    "<｜end▁of▁sentence｜>",
    "<|EOT|>",
    "<|return|>",
    "<|call|>",
    "[EOS]",
    "[EOT]",
    "<|calls|>",
    "<|flush|>",
    "<|tool_response>",
    "<end_of_utterance>",
    "[e~[",
    "<|ifm|im_end|>",
)

_ROLES = ("bos_token", "eos_token", "unk_token", "pad_token", "sep_token", "cls_token", "mask_token")

IdOf = Callable[[str], int | None]
Json = Mapping[str, Any]

_ABSENT: Json = {}


@dataclass(frozen=True)
class Settings:
    eos_ids: tuple[int, ...] = ()
    hinted_eos_ids: tuple[int, ...] = ()
    """These end only if special or added: config.json often keeps a default meant for another tokenizer."""
    eos_name: str | None = None
    bos_name: str | None = None
    add_bos: bool | None = None
    special_names: frozenset[str] = frozenset()
    added: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def from_files(cls, folder: Path, files: Mapping[str, bytes]) -> Settings:
        parsed = {Path(name).stem: json_object(data, folder / name) for name, data in files.items()}
        try:
            return cls.parse(**parsed)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise VocabularyError(f"the token settings in {folder} are malformed: {error!r}") from error

    @classmethod
    def parse(
        cls,
        *,
        generation_config: Json = _ABSENT,
        tokenizer_config: Json = _ABSENT,
        config: Json = _ABSENT,
        special_tokens_map: Json = _ABSENT,
        added_tokens: Json = _ABSENT,
    ) -> Settings:
        roles = {**special_tokens_map, **{key: value for key, value in tokenizer_config.items() if value}}
        named = {role: _name(roles[role]) for role in _ROLES if roles.get(role)}
        listed = tokenizer_config.get("added_tokens_decoder") or {}
        special = {*named.values(), *(_name(token) for token in listed.values() if token.get("special"))}
        for key in ("additional_special_tokens", "extra_special_tokens"):
            extra = roles.get(key, ())
            special.update(map(_name, extra.values() if isinstance(extra, dict) else extra))
        added = {**added_tokens, **{_name(token): token_id for token_id, token in listed.items()}}
        eos_ids = id_list(generation_config.get("eos_token_id"))
        configs = () if eos_ids else (config, config.get("text_config") or {})
        return cls(
            eos_ids=eos_ids,
            hinted_eos_ids=tuple(token for part in configs for token in id_list(part.get("eos_token_id"))),
            eos_name=named.get("eos_token"),
            bos_name=named.get("bos_token"),
            add_bos=tokenizer_config.get("add_bos_token"),
            special_names=frozenset(special),
            added={name: checked_id(int(token_id)) for name, token_id in added.items()},
        )

    def special_tokens(self, id_of: IdOf) -> dict[str, int]:
        """The special tokens named here that the tokenizer has."""
        found = {name: self.added.get(name, id_of(name)) for name in sorted(self.special_names)}
        return {name: token for name, token in found.items() if token is not None}

    def end_ids(self, special_tokens: Mapping[str, int], size: int, own: tuple[int, ...] = ()) -> list[int]:
        """Every end token that the model or the tokenizer (`own`) names, or else those with a usual name."""
        ends = [token for token in self.eos_ids if token < size]
        if self.eos_name and self.eos_name in special_tokens:
            ends.append(special_tokens[self.eos_name])
        named = {*special_tokens.values(), *self.added.values()}
        ends += [token for token in self.hinted_eos_ids if token in named and token < size]
        return ends or list(own) or usual_end_ids(special_tokens)

    def start_ids(self, special_tokens: Mapping[str, int]) -> tuple[int, ...] | None:
        """None leaves it to the tokenizer."""
        if self.add_bos and self.bos_name and self.bos_name in special_tokens:
            return (special_tokens[self.bos_name],)
        return () if self.add_bos is False else None


def usual_end_ids(tokens: Mapping[str, int], usual: Iterable[str] = USUAL_END_NAMES) -> list[int]:
    names = [name for name in usual if name in tokens]
    if "<|end|>" in names and ("<|return|>" in names or "<|flush|>" in names):
        names.remove("<|end|>")  # In the Harmony format, and Solar's, it closes one message of several.
    return [tokens[name] for name in names]


def id_list(value: Any) -> tuple[int, ...]:
    """Settings give one id, a list, or null or -1 for none."""
    ids = value if isinstance(value, list | tuple) else [value]
    return tuple(checked_id(token) for token in ids if token is not None and token >= 0)


def checked_id(token_id: int) -> int:
    if not isinstance(token_id, int) or token_id < 0:
        raise VocabularyError(f"{token_id!r} is not a token id")
    if token_id > MAX_TOKEN_ID:
        raise LimitError(f"token id {token_id} is too high", limit="max_token_id", value=MAX_TOKEN_ID)
    return token_id


def _name(token: str | dict[str, str]) -> str:
    return token if isinstance(token, str) else token["content"]


def json_object(data: bytes, path: Path) -> dict[str, Any]:
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise VocabularyError(f"{path} can't be read as JSON: {error}") from error
    if not isinstance(content, dict):
        raise VocabularyError(f"{path} must hold a JSON object")
    return content
