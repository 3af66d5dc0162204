"""A request's arguments, as in vLLM's `vllm_xargs`. A server takes no nested data there, only text."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from lmfe_heal.errors import UsageError
from lmfe_heal.healing.branches import Branch

PREFIX = "lmfe_heal_"
FAULT = "lmfe_heal_fault"
"""The `stop_reason` of a request that the plug-in had to end."""

_Text = Annotated[str, Field(max_length=1 << 20)]
_Count = Annotated[int, Field(ge=0, lt=1 << 31)]
_HEX = r"^([0-9a-f]{2})*$"

Spelling = tuple[list[int], list[int]]
"""Tokens that write a part of the pending bytes, and those that may then write the rest."""


class Arguments(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: PREFIX + name.removesuffix("_"), extra="forbid", frozen=True, strict=True
    )

    schema_: _Text | None = None
    options: _Text | None = None
    regex: _Text | None = None
    parser: _Text | None = None
    prefill: Annotated[str, Field(max_length=1 << 17)] = ""
    budget: _Count | None = None

    # The rest is between `wrap` and the plug-in.
    lent: _Text | None = None
    """The key of a parser that the engine's own process has put there."""
    pending: Annotated[str, Field(max_length=1 << 13, pattern=_HEX)] = ""
    split_character: Annotated[str, Field(max_length=6, pattern=_HEX)] = ""
    spellings: Annotated[str, Field(max_length=1 << 22)] | None = None
    written: list[_Count] = Field(default_factory=list)
    """The output of an earlier try, which now ends the prompt."""
    vocabulary: _Text | None = None
    """The digest of the client's. Such a client checks each token, so it is told of a fault in line."""

    @field_validator("schema_", "options", "parser", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        """Offline, the data itself can be passed."""
        try:
            return json.dumps(value) if isinstance(value, dict | bool) else value
        except (TypeError, RecursionError) as error:
            raise ValueError(f"this is not JSON data: {error}") from None

    @classmethod
    def read(cls, extra_args: Mapping[str, Any]) -> Arguments:
        try:
            arguments = cls.model_validate(ours(extra_args))
        except ValidationError as error:
            first = error.errors()[0]
            raise UsageError(f"{first['loc'][0]!s:.80}: {first['msg']}") from None
        kinds = (arguments.schema_, arguments.regex, arguments.parser, arguments.lent)
        given = sum(kind is not None for kind in kinds)
        if given > 1 or not (given or arguments.vocabulary):
            raise UsageError(f"give one of {PREFIX}schema, {PREFIX}regex and {PREFIX}parser")
        if arguments.options is not None and arguments.schema_ is None:
            raise UsageError(f"{PREFIX}options goes with {PREFIX}schema")
        return arguments

    def written_out(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_defaults=True)


def ours(extra_args: Mapping[str, Any] | None) -> dict[str, Any]:
    """Empty for a request that does not use the plug-in."""
    return {name: value for name, value in (extra_args or {}).items() if str(name).startswith(PREFIX)}


def parsed(text: str, name: str) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} must be JSON text, as from json.dumps: {error}") from None


def spellings_of(branch: Branch, path: tuple[int, ...] = ()) -> Iterator[Spelling]:
    if branch.leaves.size:
        yield list(path), branch.leaves.tolist()
    for token_id, following in branch.inner.items():
        yield from spellings_of(following, (*path, token_id))
