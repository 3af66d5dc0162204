"""An open object with one roomy shape and keys in any order. Nearly all are, so this path is kept short."""

from __future__ import annotations

from bisect import bisect_left
from typing import Any, NamedTuple

from lmfe_heal.caching import charge
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.json_schema.logic.constraints import Constraint
from lmfe_heal.parsers.json_schema.logic.key_regions import regions, unused_keys
from lmfe_heal.parsers.json_schema.logic.objects import ObjectShape
from lmfe_heal.parsers.json_schema.logic.values import NOTHING_WRITTEN, STRING, Value
from lmfe_heal.parsers.json_schema.states import runs
from lmfe_heal.parsers.json_schema.states.gaps import gap
from lmfe_heal.parsers.json_schema.states.keys import ANY_KEY, Keys, OpenKeys, open_keys, outside
from lmfe_heal.parsers.json_schema.states.lexing import END, Follow, Lexing
from lmfe_heal.parsers.json_schema.states.slots import Slot
from lmfe_heal.parsers.json_schema.states.spelling import sorted_utf8, split_words
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.protocol import State
from lmfe_heal.parsers.regex.language import ANY, Language

_ANY_KEY: OpenKeys = [(ANY_KEY, "")]


class Menu:
    """The keys of a shape, sorted out once."""

    def __init__(self, shape: ObjectShape) -> None:
        self.shape = shape
        self.regions: list[tuple[Language, str]] = []
        for region in regions(shape.patterns):
            key = next(unused_keys(region, shape.names, NOTHING_WRITTEN), None)
            if key is not None and shape.admits(key):
                self.regions.append((region, key))
        listed = outside([region for region, _ in self.regions], shape.names)
        self.words, self.other_words = split_words(filter(shape.admits, listed), False)
        self.specials = sorted_utf8(shape.names) if self.regions else ()
        self.takes_any_key = self.regions == [(ANY, "")]

    @cached_property
    def _refused(self) -> frozenset[str]:
        return frozenset([key for key in self.shape.names if not self.shape.admits(key)])

    def open_after(self, used: runs.Runs) -> OpenKeys:
        if self.takes_any_key and not runs.holds(used, b""):
            return _ANY_KEY
        unused = [
            (region, self._unused_key(region, used) if runs.holds(used, key.encode()) else key)
            for region, key in self.regions
        ]
        return open_keys(unused, lambda: self._refused.union([key.decode() for run in used for key in run]))

    def _unused_key(self, region: Language, used: runs.Runs) -> str | None:
        unnamed = unused_keys(region, self.shape.names, NOTHING_WRITTEN)
        return next((key for key in unnamed if not runs.holds(used, key.encode())), None)


class _Progress(NamedTuple):
    size: int
    missing: int
    """How many required keys are still to come."""
    used: runs.Runs
    words: tuple[bytes, ...]
    """What is left of the menu's."""

    def plus(self, key: str, shape: ObjectShape) -> _Progress:
        size, missing, used, words = self
        text = key.encode()
        index = bisect_left(words, word := text + b'"')
        if index < len(words) and words[index] == word:
            words = words[:index] + words[index + 1 :]
            charge(8 * len(words))
        return _Progress(size + 1, missing - (key in shape.required), runs.plus(used, text), words)


def plain_object(menu: Menu, outcome: int, keys: frozenset[str], outer: Slot) -> State:
    progress = _Progress(0, len(menu.shape.required), (), menu.words)
    for key in keys:
        progress = progress.plus(key, menu.shape)
    return _PlainObject(menu, outcome, progress, outer).start()


class _PlainObject(Follow):
    __slots__ = ("menu", "next_keys", "outcome", "outer", "progress")

    def __init__(self, menu: Menu, outcome: int, progress: _Progress, outer: Slot) -> None:
        self.menu = menu
        self.outcome = outcome
        self.progress = progress
        self.outer = outer
        used = progress.used
        others = menu.other_words and [
            word for word in menu.other_words if not runs.holds(used, word.encode())
        ]
        self.next_keys = Keys(progress.words, others, menu.open_after(used) if menu.regions else [])

    def start(self) -> State:
        size, missing, _, _ = self.progress
        closer = "}" if not missing and self.menu.shape.least <= size else ""
        kinds = STRING if self.next_keys.any() else 0
        return Lexing(
            gap("," if size else "", kinds, closer, self.outer.style.current().max_whitespace), self
        )

    def after(self, label: Any) -> State:
        if type(label) is not str:
            key = label[0] if type(label) is tuple else label[:-1].decode()
            return _PlainMember(self, key, self.menu.shape.value(key)).after_key()
        if label == "}":
            return self.outer[self.outcome]
        return self.next_keys.start((self.menu.specials, *self.progress.used), self)

    def stand_in(self, label: Any) -> State:
        if not self.menu.takes_any_key:
            return self[label]
        value, style = self.menu.shape.value(""), self.outer.style.current()
        key = (_StandIn, style.undeclared_keys, style.max_whitespace)
        state: State = value.derived.get(key) or value.derived.setdefault(
            key, _StandIn(value, style).after_key()
        )
        return state

    def after_text(self, text: str) -> State | None:
        state = self.get((text,))
        if (
            state is None
            and not runs.holds(self.progress.used, text.encode())
            and self.menu.shape.admits(text)
        ):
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

    def finish(self, outcome: int, value: Value) -> State:
        owner = self._object
        progress = owner.progress.plus(self._key, owner.menu.shape)
        return _PlainObject(owner.menu, owner.outcome, progress, owner.outer).start()


class _StandIn(Slot):
    """The value of an unnamed key in an object that takes any key. It is made once, not for each key."""

    __slots__ = ()

    def __init__(self, constraint: Constraint, style: Style) -> None:
        self.wanted = (constraint,)
        self.style = style
        self.outer = self.watch = None

    def finish(self, outcome: int, value: Value) -> State:
        return Lexing(gap(",", STRING, "", self.style.max_whitespace), _NEXT_KEY)


class _NextKey(Follow):
    """A token that goes on into the next key is never left to a stand-in."""

    def after(self, label: Any) -> State:
        return END


_NEXT_KEY = _NextKey()
