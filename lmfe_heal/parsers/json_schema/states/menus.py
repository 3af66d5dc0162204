"""The keys of an object with one roomy shape, sorted out once."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable
from itertools import chain
from typing import NamedTuple

from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.engine.dfa import Counted
from lmfe_heal.parsers.json_schema.logic.key_regions import regions, unused_keys
from lmfe_heal.parsers.json_schema.logic.objects import ObjectShape
from lmfe_heal.parsers.json_schema.logic.values import NOTHING_WRITTEN
from lmfe_heal.parsers.json_schema.states import runs
from lmfe_heal.parsers.json_schema.states.filling import Filling
from lmfe_heal.parsers.json_schema.states.keys import ANY_KEY, Keys, open_keys, outside
from lmfe_heal.parsers.json_schema.states.slots import LoneSlot, lone_slot
from lmfe_heal.parsers.json_schema.states.spelling import (
    can_always_go_on,
    sorted_utf8,
    spare_words,
    split_words,
)
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.metering import charge
from lmfe_heal.parsers.regex.language import ANY, Language

ANY_KEYS = Keys((), [], [Counted(ANY_KEY, 0, None, b"")])


class Member(NamedTuple):
    """All that a key means for the rest of a token. As a label it stands in for the key, in masks."""

    slot: LoneSlot
    is_required: bool

    @property
    def is_lasting(self) -> bool:
        return self.slot.is_lasting


class Menu:
    def __init__(self, shape: ObjectShape, style: Style) -> None:
        self.shape = shape
        self.style = style
        self.regions: list[tuple[Language, str]] = []
        for region in regions(shape.patterns):
            key = next(unused_keys(region, shape.names, NOTHING_WRITTEN), None)
            if key is not None and shape.admits(key):
                self.regions.append((region, key))
        self.takes_any_key = self.regions == [(ANY, "")]
        self.others = Member(lone_slot(shape.value(""), style), False) if self.takes_any_key else None
        """What each key that the shape does not name stands for, where they are all alike."""
        self.others_name = self.others and (self.others.slot.signature or object())
        listed = outside([region for region, _ in self.regions], shape.names)
        self.words, self.other_words = (
            split_words(filter(shape.admits, listed), False) if listed else ((), [])
        )
        self._members: dict[bytes, Member | None] = {}

    @cached_property
    def specials(self) -> tuple[bytes, ...]:
        return sorted_utf8(self.shape.names) if self.regions else ()

    def member(self, text: bytes) -> Member | None:
        """None for a key that may not come."""
        member = self._members.get(text)
        if member is None:
            shape, key = self.shape, text.decode()
            if self.others and key not in shape.names:
                return self.others
            if shape.admits(key):
                member = Member(lone_slot(shape.value(key), self.style), key in shape.required)
            if key in shape.names:
                self._members[text] = member
        return member

    def label_of(self, used: runs.Runs, text: bytes) -> Hashable:
        return text if not runs.holds(used, text) and self.member(text) else None

    def first_keys(self) -> Keys:
        if self.takes_any_key:
            return ANY_KEYS
        return Keys(self.words, self.other_words, open_keys(self.regions, lambda: self._refused))

    def keys_after(self, before: Keys, key: bytes, used: runs.Runs) -> Keys:
        """`used` holds that key too."""
        words, others, _ = before
        index = bisect_left(words, word := key + b'"')
        if index < len(words) and words[index] == word:
            charge(8 * len(words))
            words = words[:index] + words[index + 1 :]
        others = others and [word for word in others if word.encode() != key]
        if self._is_endless and all([part.outcome != key for part in before.open]):
            return Keys(words, others, before.open)
        unused = [(region, self._unused_key(region, used)) for region, _ in self.regions]
        return Keys(words, others, open_keys(unused, lambda: self._refused | decoded(used)))

    @cached_property
    def _is_endless(self) -> bool:
        """Whether no choice of keys can use up those that start in some way."""
        return all([can_always_go_on(region) for region, _ in self.regions])

    def _unused_key(self, region: Language, used: runs.Runs) -> str | None:
        names = self.shape.names
        keys = chain(spare_words(region, 0, None), unused_keys(region, names, NOTHING_WRITTEN))
        return next((key for key in keys if key not in names and not runs.holds(used, key.encode())), None)

    @cached_property
    def _refused(self) -> frozenset[str]:
        return frozenset([key for key in self.shape.names if not self.shape.admits(key)])

    @cached_property
    def filling(self) -> Filling:
        return Filling(self.shape, self.style, [region for region, _ in self.regions])


def decoded(keys: runs.Runs) -> frozenset[str]:
    return frozenset([key.decode() for run in keys for key in run])
