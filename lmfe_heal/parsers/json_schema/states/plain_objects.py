"""An open object with one roomy shape and keys in any order. Nearly all are, so this path is kept short."""

from __future__ import annotations

from bisect import bisect_left
from functools import cached_property
from typing import Any

from lmfe_heal.parsers.json_schema.logic.constraints import Constraint
from lmfe_heal.parsers.json_schema.logic.objects import ObjectShape, regions
from lmfe_heal.parsers.json_schema.logic.values import STRING, Value
from lmfe_heal.parsers.json_schema.states.gaps import gap
from lmfe_heal.parsers.json_schema.states.keys import Keys, OpenKeys, open_keys, outside
from lmfe_heal.parsers.json_schema.states.lexing import END, Follow, Lexing
from lmfe_heal.parsers.json_schema.states.slots import Slot
from lmfe_heal.parsers.json_schema.states.spelling import sorted_utf8, split_words
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.protocol import State
from lmfe_heal.parsers.regex.language import ANY, Language


class Menu:
    """The keys of a shape, sorted out once."""

    def __init__(self, shape: ObjectShape) -> None:
        self.shape = shape
        self.regions: list[tuple[Language, str]] = []
        for region in regions(shape.patterns):
            key = "" if region is ANY and "" not in shape.names else self.unused_key(region, frozenset())
            if key is not None and shape.admits(key):
                self.regions.append((region, key))
        listed = outside([region for region, _ in self.regions], shape.names)
        self.words, self.other_words = split_words(filter(shape.admits, listed), False)
        self.specials = sorted_utf8(shape.names) if self.regions else ()
        self.unchanging = open_keys(self.regions, frozenset) if self.regions == [(ANY, "")] else None
        self.unnamed_value = shape.value("")

    def unused_key(self, region: Language, keys: frozenset[str]) -> str | None:
        return next((key for key in region.words() if key not in self.shape.names and key not in keys), None)

    @cached_property
    def _refused(self) -> frozenset[str]:
        return frozenset([key for key in self.shape.names if not self.shape.admits(key)])

    def open_after(self, keys: frozenset[str]) -> OpenKeys:
        if not self.regions:
            return []
        if self.unchanging and "" not in keys:
            return self.unchanging
        unused = [
            (region, self.unused_key(region, keys) if key in keys else key) for region, key in self.regions
        ]
        return open_keys(unused, lambda: keys | self._refused)


def plain_object(menu: Menu, outcome: int, keys: frozenset[str], outer: Slot) -> State:
    words, specials = menu.words, menu.specials
    for key in keys:
        words, specials = _after_key(menu, key, words, specials)
    return _PlainObject(menu, outcome, keys, words, specials, outer).start()


def _after_key(
    menu: Menu, key: str, words: tuple[bytes, ...], specials: tuple[bytes, ...]
) -> tuple[tuple[bytes, ...], tuple[bytes, ...]]:
    if key not in menu.shape.names:
        text = key.encode()
        index = bisect_left(specials, text)
        return words, specials[:index] + (text,) + specials[index:]  # noqa: RUF005
    if words:
        word = f'{key}"'.encode()
        index = bisect_left(words, word)
        if index < len(words) and words[index] == word:
            return words[:index] + words[index + 1 :], specials
    return words, specials


class _PlainObject(Follow):
    __slots__ = ("keys_so_far", "menu", "next_keys", "outcome", "outer", "specials")

    def __init__(
        self,
        menu: Menu,
        outcome: int,
        keys: frozenset[str],
        words: tuple[bytes, ...],
        specials: tuple[bytes, ...],
        outer: Slot,
    ) -> None:
        self.menu = menu
        self.outcome = outcome
        self.keys_so_far = keys
        self.specials = specials
        self.outer = outer
        other_words = menu.other_words and [word for word in menu.other_words if word not in keys]
        self.next_keys = Keys(words, other_words, menu.open_after(keys))

    def start(self) -> State:
        shape, keys = self.menu.shape, self.keys_so_far
        closer = "}" if shape.required <= keys and shape.least <= len(keys) else ""
        kinds = STRING if self.next_keys.any() else 0
        return Lexing(
            gap("," if keys else "", kinds, closer, self.outer.style.current().max_whitespace), self
        )

    def after(self, label: Any) -> State:
        if type(label) is str:
            return self.outer[self.outcome] if label == "}" else self.next_keys.start(self.specials, self)
        key = label[0] if type(label) is tuple else label[:-1].decode()
        return _PlainMember(self, key, self.menu.shape.value(key)).start()

    def stand_in(self, label: Any) -> State:
        if not self.menu.unchanging:
            return self[label]
        value, style = self.menu.unnamed_value, self.outer.style.current()
        key = (_StandIn, style.undeclared_keys, style.max_whitespace)
        state: State = value.derived.get(key) or value.derived.setdefault(key, _StandIn(value, style).start())
        return state

    def after_text(self, text: str) -> State | None:
        state = self.get((text,))
        if state is None and text not in self.keys_so_far and self.menu.shape.admits(text):
            return self[text,]
        return state


class _PlainMember(Slot):
    __slots__ = ("_key", "_object")

    def __init__(self, owner: _PlainObject, key: str, constraint: Constraint) -> None:
        self._object = owner
        self._key = key
        self.wanted = (constraint,)
        self.outer = owner.outer
        self.style = owner.outer.style.current()
        self.watch = None

    def start(self) -> State:
        return Lexing(gap(":", self.kinds(), "", self.style.max_whitespace), self)

    def finish(self, outcome: int, value: Value) -> State:
        owner, key = self._object, self._key
        words, specials = _after_key(owner.menu, key, owner.next_keys.words, owner.specials)
        return _PlainObject(
            owner.menu, owner.outcome, owner.keys_so_far | {key}, words, specials, owner.outer
        ).start()


class _StandIn(Slot):
    """The value of an unnamed key in any object that takes endlessly many. It is made once, not for each key."""

    __slots__ = ()

    def __init__(self, constraint: Constraint, style: Style) -> None:
        self.wanted = (constraint,)
        self.style = style
        self.outer = self.watch = None

    def start(self) -> State:
        return Lexing(gap(":", self.kinds(), "", self.style.max_whitespace), self)

    def finish(self, outcome: int, value: Value) -> State:
        return Lexing(gap(",", STRING, "", self.style.max_whitespace), _NEXT_KEY)


class _NextKey(Follow):
    """A token that goes on into the next key is never left to a stand-in."""

    def after(self, label: Any) -> State:
        return END


_NEXT_KEY = _NextKey()
