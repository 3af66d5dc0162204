"""A record, and the names of its fields."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

LARGEST_VALUE = 1 << 24
"""In characters. Past it a quote or a bracket counts as never closed, so that memory stays bounded."""
_DEEPEST = 200

UNDECODED = re.compile("[\ud800-\udfff]")
"""What stands for a byte that is not UTF-8."""


@dataclass(frozen=True)
class Record:
    line: int
    """Where it starts in its file, from 1. In Parquet, its row."""
    values: dict[str, Any] = field(default_factory=dict)
    fault: str | None = None
    number: int = 0
    """Its place among all records, from 1."""


def look_up(data: Any, name: str) -> Any:
    """None for a field that is missing."""
    if name in data:
        return data[name]
    for key in name.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


def is_too_deep(values: Iterable[Any]) -> bool:
    """For the recursion that writes a value."""
    for _ in range(_DEEPEST):
        containers = [each for each in values if isinstance(each, dict | list)]
        if not containers:
            return False
        values = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    return True


def dotted_names(data: dict[str, Any]) -> Iterator[str]:
    pending = deque(data.items())
    while pending:
        name, value = pending.popleft()
        yield name
        if isinstance(value, dict):
            pending += ((f"{name}.{key}", item) for key, item in value.items())


def nearest(name: str, known: Iterable[str]) -> str | None:
    by_folded = {each.strip().casefold(): each.strip() for each in known}
    return next((by_folded[found] for found in get_close_matches(name.casefold(), by_folded, 1)), None)


def with_nearest(name: str, known: Iterable[str]) -> str:
    """A missing name, for a message."""
    meant = nearest(name, known)
    return repr(name) if meant in (None, name) else f"{name!r} (did you mean {meant!r}?)"


def listed(names: Iterable[str]) -> str:
    return f"{', '.join(map(repr, names)):.200}"
