"""The sets of keys that the patterns of an object tell apart."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import NamedTuple

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.json_schema.logic.values import Written
from lmfe_heal.parsers.regex.language import ANY, Language

MAX_REGIONS = 64
"""Past this many overlaps between key patterns, a key may match no further pattern once it matches one."""

_FIRST_KEYS = 3


class KeyPattern(NamedTuple):
    """The keys that match under every reading of a pattern, and those that match under some."""

    surely: Language
    maybe: Language


@shared_cache(128)
def regions(patterns: tuple[KeyPattern, ...]) -> tuple[Language, ...]:
    """Sets of keys that no pattern tells apart. The keys on which a pattern's readings differ are in none."""
    unmatched: Language = ANY
    matched: list[Language] = []
    for pattern in patterns:
        overlaps = [region & pattern.surely for region in matched] if len(matched) < MAX_REGIONS else []
        candidates = [*overlaps, *[region & ~pattern.maybe for region in matched], unmatched & pattern.surely]
        matched = [region for region in candidates if not region.is_empty()]
        unmatched &= ~pattern.maybe
    return (*matched, *([] if unmatched.is_empty() else [unmatched]))


def unused_keys(region: Language, names: Mapping[str, object], written: Written) -> Iterator[str]:
    keys = chain(_first_keys(region), islice(region.words(), _FIRST_KEYS, None))
    return (key for key in keys if key not in names and key not in written.keys)


@shared_cache(256)
def _first_keys(region: Language) -> tuple[str, ...]:
    return tuple(islice(region.words(), _FIRST_KEYS))
