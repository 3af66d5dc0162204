"""Finds the places of a user's parser that are surely alike, with no help from its `cache_key`."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from lmfe_heal.drop_in.config import CharacterLevelParserConfig
from lmfe_heal.drop_in.protocol import CharacterLevelParser

_PLAIN_SIZE = CharacterLevelParser.__basicsize__
_BY_VALUE = frozenset([int, str, bytes, bool, float, type(None)])
_MOST_ITEMS = 16
_MOST_DEPTH = 2


def likeness(parser: CharacterLevelParser, depth: int = 0) -> Hashable:
    """Equal for parsers of one class with the same members. It holds ids, so the parser must be kept."""
    kind = type(parser)
    if kind.__basicsize__ != _PLAIN_SIZE:  # Slots or a built-in base hold state that `vars` does not show.
        return id(parser)
    members = vars(parser)
    values = [value if type(value) is str else _summary(value, depth) for value in members.values()]
    return kind, *members, *values


def _summary(value: Any, depth: int) -> Hashable:
    """What is small is compared by value. The rest goes by its id, since a parser never changes."""
    kind = type(value)
    if kind in _BY_VALUE:
        return kind, value
    if kind is CharacterLevelParserConfig:
        return kind, *[_summary(field, depth) for field in vars(value).values()]
    if getattr(kind, "_has_exact_cache_key", False):
        return kind, value.cache_key()
    if depth < _MOST_DEPTH:
        if kind in (tuple, list, frozenset, set) and len(value) <= _MOST_ITEMS:
            return kind, *[_summary(item, depth + 1) for item in value]
        if CharacterLevelParser in kind.__mro__:
            return likeness(value, depth + 1)
    return id(value)
