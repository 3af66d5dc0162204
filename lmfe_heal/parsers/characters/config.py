"""`CharacterLevelParserConfig`, and the environment variables that fill what it leaves unset."""

import os
from dataclasses import dataclass, field
from typing import Any

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.characters import consts

_DEFAULT_CHARACTERS = frozenset(consts.COMPLETE_ALPHABET)
_TRUE, _FALSE = ("true", "1", "yes", "on"), ("false", "0", "no", "off")
_ENCODED_NAMES = [name.encode() for key, name in vars(consts).items() if key.startswith("CONFIG_ENV_VAR_")]


def may_have_variables() -> bool:
    """Asks the dict behind `os.environ`. A miss in that raises twice inside it, and four such would add a
    third to the making of a small parser."""
    stored = getattr(os.environ, "_data", None)
    return stored is None or os.name != "posix" or not stored.keys().isdisjoint(_ENCODED_NAMES)


def _variable(name: str) -> str | None:
    return os.environ.get(name) if may_have_variables() else None


def alphabet_from_environment() -> str:
    return _variable(consts.CONFIG_ENV_VAR_DEFAULT_ALPHABET) or consts.COMPLETE_ALPHABET


def whitespace_from_environment(default: int = consts.DEFAULT_MAX_CONSECUTIVE_WHITESPACES) -> int:
    return _number(consts.CONFIG_ENV_VAR_MAX_CONSECUTIVE_WHITESPACES, default)


def array_length_from_environment(default: int = consts.DEFAULT_MAX_JSON_ARRAY_LENGTH) -> int:
    return _number(consts.CONFIG_ENV_VAR_MAX_JSON_ARRAY_LENGTH, default)


def field_order_from_environment() -> bool:
    name = consts.CONFIG_ENV_VAR_STRICT_JSON_FIELD_ORDER
    if not (text := _variable(name)):
        return consts.DEFAULT_FORCE_JSON_FIELD_ORDER
    if (word := text.strip().lower()) not in _TRUE + _FALSE:
        raise UsageError(f"{name} must be true or false, not {text!r:.60}")
    return word in _TRUE


def _number(name: str, default: int) -> int:
    text = _variable(name)
    try:
        return int(text) if text else default
    except ValueError:
        raise UsageError(f"{name} must be a whole number, not {text!r:.60}") from None


@dataclass
class CharacterLevelParserConfig:
    """A field that is left out comes from its `LMFE_*` variable, or else is lm-format-enforcer's default."""

    alphabet: str = field(default_factory=alphabet_from_environment)
    """What `get_allowed_characters` lists where any character may come. It narrows no mask of our parsers."""

    max_consecutive_whitespaces: int = field(default_factory=whitespace_from_environment)
    """The longest run of whitespace between the parts of a JSON document."""

    force_json_field_order: bool = field(default_factory=field_order_from_environment)
    """Whether an object's required keys come first, in the order of `required`."""

    max_json_array_length: int = field(default_factory=array_length_from_environment)
    """The most items of an array that has no `maxItems`. Zero is no limit."""


def checked_config(config: Any) -> CharacterLevelParserConfig:
    if not isinstance(config, CharacterLevelParserConfig):
        raise UsageError(
            f"config must be a CharacterLevelParserConfig, not {config!r:.60}; other options go by keyword"
        )
    return config


class TokenizerAlphabet(str):
    """One that a `TokenEnforcer` has set, and not the user."""


def is_restriction(alphabet: str) -> bool:
    """Whether it leaves out characters of the default alphabet, where others only add to them."""
    return not isinstance(alphabet, TokenizerAlphabet) and not _DEFAULT_CHARACTERS.issubset(alphabet)
