"""The keys of an object with one roomy shape, sorted out once."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import filterfalse
from typing import NamedTuple

from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.engine.dfa import Counted
from lmfe_heal.parsers.json_schema.logic.key_regions import regions, unused_keys
from lmfe_heal.parsers.json_schema.logic.objects import ObjectShape
from lmfe_heal.parsers.json_schema.logic.strings import Strings, TextShape
from lmfe_heal.parsers.json_schema.logic.values import NOTHING_WRITTEN
from lmfe_heal.parsers.json_schema.states import runs
from lmfe_heal.parsers.json_schema.states.blocked import NOTHING_BLOCKED, Blocked
from lmfe_heal.parsers.json_schema.states.filling import Filling
from lmfe_heal.parsers.json_schema.states.kept_text import NO_STAND_IN
from lmfe_heal.parsers.json_schema.states.keys import ANY_KEY, Keys, outside
from lmfe_heal.parsers.json_schema.states.slots import LoneSlot, lone_slot
from lmfe_heal.parsers.json_schema.states.spelling import sorted_utf8, split_words
from lmfe_heal.parsers.json_schema.states.string_kinds import SPARE, StringKind
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.json_schema.states.text import without_word
from lmfe_heal.parsers.json_schema.string_lexeme import string_dfa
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
        for region in () if shape.is_closed() else regions(shape.patterns):
            key = next(unused_keys(region, shape.names, NOTHING_WRITTEN), None)
            if key is not None and shape.admits(key):
                self.regions.append((region, key))
        self.takes_any_key = self.regions == [(ANY, "")]
        members = [Member(lone_slot(shape.value(key), style), False) for _, key in self.regions[:2]]
        self.lone = members[0] if len(members) == 1 else None
        """What each key that the shape does not name stands for, where they are all alike."""
        self.others = self.lone if self.takes_any_key else None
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
        """For a key that a lexer has read. None if it may not come."""
        member = self._members.get(text)
        if member is None:
            shape, key = self.shape, text.decode()
            if self.lone and key not in shape.names:
                return self.lone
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
        blocked = NOTHING_BLOCKED
        for key in self._refused[0] if self.regions and self.invented.blockable else ():
            blocked = blocked.after(key.decode(), self.invented.blockable, self._refused)
        return Keys(self.words, self.other_words, self._open(0, blocked), blocked)

    def keys_after(self, before: Keys, key: bytes, used: runs.Runs) -> Keys:
        """`used` holds that key too."""
        words, others, parts, blocked = before
        words = without_word(words, key)
        if words is not before.words:
            charge(8 * len(before.words))
        others = others and [word for word in others if word.encode() != key]
        if parts and not self.takes_any_key:
            blocked = blocked.after(key.decode(), self.invented.blockable, self._refused + used)
            parts = self._open(sum(map(len, used)), blocked)
        return Keys(words, others, parts, blocked)

    def is_roomy(self, size: int) -> bool:
        """Whether, after so many keys, those that the shape does not name are far from used up."""
        return bool(self.regions) and self.invented.has_more_than(size + len(self.shape.names) + SPARE)

    def _open(self, size: int, blocked: Blocked) -> list[Counted]:
        if self.is_roomy(size):
            return self._roomy_parts
        if blocked.holds(""):
            return []
        return [Counted(string_dfa(region), 0, None, NO_STAND_IN) for region, _ in self.regions]

    @cached_property
    def _roomy_parts(self) -> list[Counted]:
        return [
            Counted(string_dfa(region), 0, None, self.member(key.encode())) for region, key in self.regions
        ]

    @cached_property
    def invented(self) -> StringKind:
        return StringKind(Strings(shapes=[TextShape(region) for region, _ in self.regions]), False)

    @cached_property
    def _refused(self) -> runs.Runs:
        return (sorted_utf8(filterfalse(self.shape.admits, self.shape.names)),)

    @cached_property
    def filling(self) -> Filling:
        return Filling(self.shape, self.style, [region for region, _ in self.regions])


def decoded(keys: runs.Runs) -> frozenset[str]:
    return frozenset([key.decode() for run in keys for key in run])
