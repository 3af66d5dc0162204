"""A slot is a place for one value. It may be wanted under several constraints at once.

The value is read once for all of them, and its *outcome* has a bit for each that it satisfied. So
alternatives share one stack, however deep they nest.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.json_schema.logic.constraints import Constraint
from lmfe_heal.parsers.json_schema.logic.values import ATOMS, NUMBER, STRING, Value
from lmfe_heal.parsers.json_schema.states import gaps
from lmfe_heal.parsers.json_schema.states.kept_text import ITEM
from lmfe_heal.parsers.json_schema.states.lexing import END, Follow, KeptNumber, Lexing
from lmfe_heal.parsers.json_schema.states.number_lexeme import number_lexeme
from lmfe_heal.parsers.json_schema.states.spelling import sorted_utf8
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.protocol import State

_ATOM_KINDS = {gaps.OPENERS[kind]: kind for kind in ATOMS}


class Watch:
    """Says that a value will be compared with others, and which strings those hold. None is any."""

    def __init__(self, strings: frozenset[str] | None) -> None:
        self.strings = strings

    @cached_property
    def specials(self) -> tuple[bytes, ...]:
        return sorted_utf8(self.strings or ())

    def plus(self, strings: frozenset[str] | None) -> Watch:
        if self.strings is None or (strings is not None and strings <= self.strings):
            return self
        return Watch(None if strings is None else strings | self.strings)


class Slot(Follow):
    """Its labels are the openers of values, outcomes, and under a watch (outcome, value)."""

    __slots__ = ("outer", "style", "wanted", "watch")

    wanted: tuple[Constraint, ...]
    style: Style
    watch: Watch | None
    outer: Slot | None
    """The slot of the array or object that this one is in."""
    place = ITEM

    def finish(self, outcome: int, value: Value) -> State:
        """The state after the value, which is None unless it is watched."""
        raise NotImplementedError

    def kinds(self) -> int:
        kinds = 0
        for constraint in self.wanted:
            kinds |= constraint.kinds or constraint.allowed_kinds()
        return kinds

    def after_key(self) -> State:
        """Where the slot of an object's member starts."""
        return Lexing(gaps.gap(":", self.kinds(), "", self.style.max_whitespace), self)

    def ended(self, outcome: int, value: Value) -> State:
        return self[outcome] if self.watch is None else self[outcome, value]

    def after(self, label: Any) -> State:
        if type(label) is not str:
            return self.finish(*label) if type(label) is tuple else self.finish(label, None)
        opener = OPENERS.get(label)
        if opener is not None:
            return opener(self)
        kind = _ATOM_KINDS[label]
        return self.ended(
            sum([1 << i for i, wanted in enumerate(self.wanted) if wanted.form(kind)]), ATOMS[kind]
        )

    def after_text(self, text: str) -> State | None:
        sets = [constraint.scalars(STRING) for constraint in self.wanted]
        outcome = sum([1 << index for index, strings in enumerate(sets) if strings and strings.holds(text)])
        return self.ended(outcome, text) if outcome else None


def _open_number(slot: Slot) -> State:
    sets = tuple([constraint.scalars(NUMBER) or None for constraint in slot.wanted])
    lexeme = number_lexeme(sets, slot.style.digit_run)
    return Lexing(lexeme, slot) if slot.watch is None else KeptNumber(lexeme, b"", slot)


OPENERS: dict[str, Callable[[Slot], State]] = {gaps.NUMBER: _open_number}
"""What starts a value after its opener. Strings, arrays and objects hold slots, so `document` adds theirs."""


class RootSlot(Slot):
    __slots__ = ()

    is_root = True

    def __init__(self, constraint: Constraint, style: Style) -> None:
        self.wanted = (constraint,)
        self.style = style
        self.watch = self.outer = None

    def start(self) -> State:
        return Lexing(gaps.gap("", self.kinds(), "", self.style.max_whitespace), self)

    def finish(self, outcome: int, value: Value) -> State:
        return END

    def restyled(self) -> State:
        return RootSlot(self.wanted[0], self.style.current()).start()
