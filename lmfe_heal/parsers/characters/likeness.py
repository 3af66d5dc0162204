"""Finds the places of a user's parser that are surely alike, with no help from its `cache_key`."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from lmfe_heal.parsers.characters.config import CharacterLevelParserConfig
from lmfe_heal.parsers.characters.protocol import CharacterLevelParser

_PLAIN_SIZE = CharacterLevelParser.__basicsize__
_BY_VALUE = frozenset([int, str, bytes, bool, float, type(None)])
_MOST_ITEMS = 16
_MOST_DEPTH = 2


class Shortcut(NamedTuple):
    """The `shortcut_key` of our parsers: a place in a JSON key, less the key's text."""

    place: Hashable


def likeness(parser: CharacterLevelParser, by_shortcut: bool = False, depth: int = 0) -> Hashable:
    """Equal for parsers of one class with the same members. It holds ids, so the parser must be kept."""
    kind = type(parser)
    if kind.__basicsize__ != _PLAIN_SIZE:  # Slots or a built-in base hold state that `vars` does not show.
        return id(parser)
    members = vars(parser)
    values = [
        value if type(value) is str else _summary(value, by_shortcut, depth) for value in members.values()
    ]
    return kind, *members, *values


def _summary(value: Any, by_shortcut: bool, depth: int) -> Hashable:
    """What is small is compared by value. The rest goes by its id, since a parser never changes."""
    kind: Any = type(value)
    if kind in _BY_VALUE:
        return kind, value
    if kind is CharacterLevelParserConfig:
        return kind, *[_summary(field, False, depth) for field in vars(value).values()]
    if getattr(kind, "_has_exact_cache_key", False):
        return kind, (by_shortcut and value.shortcut_key()) or value.cache_key()
    if depth < _MOST_DEPTH:
        if kind in (tuple, list, frozenset, set) and len(value) <= _MOST_ITEMS:
            return kind, *[_summary(item, by_shortcut, depth + 1) for item in value]
        if CharacterLevelParser in kind.__mro__:
            return likeness(value, by_shortcut, depth + 1)
    return id(value)
