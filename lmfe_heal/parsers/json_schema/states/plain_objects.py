"""An open object with one roomy shape and keys in any order. Nearly all are, so this path is kept short."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from string import ascii_letters
from typing import Any

from lmfe_heal.parsers.engine.dfa import byte_table
from lmfe_heal.parsers.engine.protocol import Move, ending
from lmfe_heal.parsers.engine.tokens import TokenTree
from lmfe_heal.parsers.json_schema.logic.formulas import Formula
from lmfe_heal.parsers.json_schema.logic.values import STRING, Written
from lmfe_heal.parsers.json_schema.states import runs
from lmfe_heal.parsers.json_schema.states.filling import Remainder
from lmfe_heal.parsers.json_schema.states.frames import Closing, Text
from lmfe_heal.parsers.json_schema.states.gaps import gap
from lmfe_heal.parsers.json_schema.states.kept_text import KEY
from lmfe_heal.parsers.json_schema.states.keys import ANY_KEY, Keys, ObjectFrame
from lmfe_heal.parsers.json_schema.states.menus import Member, Menu, decoded
from lmfe_heal.parsers.json_schema.states.slots import path_to
from lmfe_heal.parsers.json_schema.states.string_kinds import SPARE

_LETTERS = byte_table(ascii_letters.encode())


class PlainObject(ObjectFrame):
    """It already counts the `key` whose value is being written on top of it."""

    __slots__ = ("is_shared", "key", "keys", "menu", "missing", "outcome", "signature", "size", "used")

    is_shared: bool
    size: int
    missing: int
    """How many required keys are still to come."""
    used: runs.Runs
    keys: Keys

    def __init__(
        self, menu: Menu, outcome: int, before: PlainObject | None = None, key: bytes | None = None
    ) -> None:
        """With no key, one that the shape does not name is only counted."""
        self.menu, self.outcome, self.style, self.key = menu, outcome, menu.style, key or b""
        shape = menu.shape
        if before is None:
            self.size, self.missing, self.used, self.is_shared = 0, len(shape.required), (), True
            self.keys = menu.first_keys()
            is_closed = (
                not menu.regions and not menu.other_words and all(_LETTERS[word[0]] for word in menu.words)
            )
        elif key is None:
            self.size, self.missing = before.size + 1, before.missing
            self.used, self.keys = before.used, before.keys
            self.is_shared = is_closed = False
        else:
            name = key.decode()
            self.size, self.missing = before.size + 1, before.missing - (name in shape.required)
            self.used = runs.plus(before.used, key)
            self.is_shared = before.is_shared and name in shape.names
            self.keys = menu.keys_after(before.keys, key, self.used)
            is_closed = not menu.regions and before.signature is not None
        closer = "}" if not self.missing and shape.least <= self.size else ""
        self.gap = gap(
            "," if before else "", STRING if self.keys.any() else 0, closer, menu.style.max_whitespace
        )
        # If each key is listed and starts with a letter, few tokens reach one, and the gap says all.
        self.signature: Hashable = (self.gap, outcome) if is_closed else None
        if not menu.takes_any_key and not menu.other_words and menu.is_roomy(self.size):
            short = min(SPARE, max(0, shape.least - self.size))
            self.signature = menu, self.gap, outcome, self.missing, short, self.keys.blocked[1:]

    @property
    def is_lasting(self) -> bool:  # type: ignore[override]
        return not self.menu.regions

    def after(self, label: Any) -> Move:
        if type(label) is bytes:
            member = self.menu.member(label)
            assert member is not None
            return member.slot.gap, (PlainObject(self.menu, self.outcome, self, label), member.slot)
        if type(label) is Member:
            return label.slot.gap, (PlainObject(self.menu, self.outcome, self), label.slot)
        if label == '"':
            return self.keys.start((self.menu.specials, *self.used), self)
        return ending(self.outcome) if label == "}" else (self.gap, (self,))

    def tells_apart(self, label: Any, tree: TokenTree) -> bool:
        if label != '"':
            return type(label) is bytes
        if self.menu.takes_any_key:
            return not tree.heads(ANY_KEY).study(KEY).is_usual
        if (menu := self.menu).regions:
            return menu.invented.tells_apart(tree, KEY, self.keys.blocked) or any(tree.along(menu.words, 0))
        return tree.starting_with(_LETTERS) is not None

    def label_of(self, text: bytes) -> Hashable:
        return self.menu.label_of(self.used, text)

    def alternatives(self) -> Iterator[tuple[Formula, Written]]:
        yield self.menu.shape, Written(self.size, decoded(self.used), ())

    def remainder(self) -> Remainder:
        return Remainder(self.menu.filling, self.used, self.size, self.missing, self.outcome)

    def chosen_closings(self, lexer: Text) -> Iterable[Closing]:
        menu, closings = self.menu, super().chosen_closings(lexer)
        if menu.lone is None or not menu.filling.is_usable:
            return closings
        # Keys of the model's own leave the same ending, which is then worked out once.
        keys: list[tuple[bytes, Any]] = [*closings]
        is_own = [menu.member(key) is menu.lone and not menu.filling.is_planned(key) for _, key in keys]
        return [(text, menu.lone if own else key) for (text, key), own in zip(keys, is_own, strict=True)]

    def describe(self, inner: str | None) -> str:
        return " (key)" if inner is None else path_to(self.key.decode()) + inner
