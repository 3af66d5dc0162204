"""A slot is the frame for one value. That may be wanted under several constraints at once.

The value is read once for all of them, and its *outcome* has a bit for each that it satisfied. So
alternatives share one stack, however deep they nest.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Iterable
from itertools import filterfalse
from typing import Any, NamedTuple

from lmfe_heal.parsers.engine.protocol import Completion, Move, ending, ending_too_long
from lmfe_heal.parsers.engine.trial import tried
from lmfe_heal.parsers.json_schema.logic.constraints import Constraint
from lmfe_heal.parsers.json_schema.logic.formulas import shapes_in
from lmfe_heal.parsers.json_schema.logic.values import ATOMS, KINDS, NUMBER, STRING, Value
from lmfe_heal.parsers.json_schema.states import gaps, runs
from lmfe_heal.parsers.json_schema.states.frames import JsonFrame
from lmfe_heal.parsers.json_schema.states.kept_number import KeptNumber
from lmfe_heal.parsers.json_schema.states.kept_text import ITEM
from lmfe_heal.parsers.json_schema.states.number_lexeme import number_dfa
from lmfe_heal.parsers.json_schema.states.shortest import (
    TOO_LONG,
    Members,
    needs_search,
    plans,
    shortest,
    shortest_of_kind,
    size_of,
)
from lmfe_heal.parsers.json_schema.states.spelling import sorted_utf8
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.json_schema.states.taken_items import TakenItems

ATOM_KINDS = {gaps.OPENERS[kind]: kind for kind in ATOMS}


class Watch(NamedTuple):
    """Says that a value will be compared with others, and which strings those hold."""

    specials: runs.Runs = ()
    is_any: bool = False
    """Whether every string may matter."""

    def holds(self, text: str) -> bool:
        return self.is_any or runs.holds(self.specials, text.encode(errors="surrogatepass"))

    def plus(self, strings: Iterable[str]) -> Watch:
        new = sorted_utf8(set(filterfalse(self.holds, strings)))
        return Watch(runs.plus(self.specials, *new)) if new else self


class Slot(JsonFrame):
    """Its labels are the openers of values, outcomes, and under a watch (outcome, value)."""

    __slots__ = ("outer", "wanted", "watch")

    wanted: tuple[Constraint, ...]
    watch: Watch | None
    outer: Slot | None
    """The slot of the array or object that this one is in, unless a simple style makes that needless."""
    horizon = ITEM
    taken: TakenItems | None = None
    """In a set of arrays or objects."""

    def finish(self, outcome: int, value: Value) -> Move:
        """What follows the value, which is None unless it is watched."""
        raise NotImplementedError

    def kinds(self) -> int:
        kinds = 0
        for constraint in self.wanted:
            kinds |= constraint.kinds or constraint.allowed_kinds()
        return kinds

    def label_for(self, outcome: int, value: Value) -> Hashable:
        return outcome if self.watch is None else (outcome, value)

    def label_of(self, text: bytes) -> Hashable:
        string, sets = text.decode(), [constraint.scalars(STRING) for constraint in self.wanted]
        outcome = sum([1 << i for i, strings in enumerate(sets) if strings and strings.holds(string)])
        return self.label_for(outcome, string) if outcome else None

    def after(self, label: Any) -> Move:
        if type(label) is not str:
            return self.finish(*label) if type(label) is tuple else self.finish(label, None)
        opener = OPENERS.get(label)
        if opener is not None:
            return opener(self)
        kind = ATOM_KINDS[label]
        outcome = sum([1 << index for index, wanted in enumerate(self.wanted) if wanted.form(kind)])
        return self.finish(outcome, self.watch and ATOMS[kind])

    def complete_gap(self, exits: dict[Hashable, bytes]) -> Completion:
        """A whole value, since only all of it can show that it suits the case it was chosen for."""
        if len(self.wanted) == 1 and (way := self._whole_value(shortest(self.wanted[0]), exits)):
            return way
        kinds = [kind for kind in KINDS if gaps.OPENERS[kind] in exits]
        ways, refused = [], []
        for wanted in self.wanted:
            texts = sorted(
                [shortest_of_kind(wanted, k) for k in kinds if k & wanted.allowed_kinds()], key=len
            )
            if way := next(filter(None, (self._whole_value(text, exits) for text in texts)), None):
                ways.append(way)
            else:
                refused += texts[:1]
        # Such a container may take members for ever without getting nearer to its end.
        is_searching = any(needs_search(s) for formula, _ in self.alternatives() for s in shapes_in(formula))
        if ways:
            way, rest = min(
                [(way, _members_left(way[1])) for way in ways],
                key=lambda pair: (is_searching and len(pair[1]), len(pair[0][0]) + size_of(pair[1])),
            )
            if not (refused and is_searching and len(rest) >= max(1, len(plans(self.alternatives())[0]))):
                return way
        return self._start_of_value(min(refused, key=len), exits)

    def _whole_value(self, text: bytes, exits: dict[Hashable, bytes]) -> Completion | None:
        label, rest = opened(text)
        move = tried(ending(label, self), rest) if label in exits else None
        if move is not None and label == gaps.NUMBER:
            ((more, move),) = move[0].completions(self)
            assert isinstance(more, bytes)
            rest, move = rest + more, tried(move, b"")
        return move and (exits[label] + rest, move)

    def _start_of_value(self, text: bytes, exits: dict[Hashable, bytes]) -> Completion:
        """As much of a value as the options allow. They may ask for more keys, or for another order."""
        if text is TOO_LONG:
            raise ending_too_long()
        label, rest = opened(text)
        move, read = ending(label, self), 0
        while read < len(rest) and (following := tried(move, rest[read : read + 1])):
            move, read = following, read + 1
        return exits[label] + rest[:read], move


def opened(text: bytes) -> tuple[str, bytes]:
    """The label of a value's opener, and the rest of the value."""
    if text is TOO_LONG:
        return "", b""
    if text[:1] in b'"[{':
        return text[:1].decode(), text[1:]
    return (text.decode(), b"") if text.isalpha() else (gaps.NUMBER, text)


def _members_left(move: Move) -> Members:
    found = [plan for top in move[1][-1:] if isinstance(top, JsonFrame) for plan in plans(top.alternatives())]
    return found[0] if found else []


def path_to(key: str) -> str:
    return f".{key}" if key.isidentifier() else f"[{json.dumps(key, ensure_ascii=False)}]"


def _open_number(slot: Slot) -> Move:
    sets = tuple([constraint.scalars(NUMBER) or None for constraint in slot.wanted])
    dfa = number_dfa(sets, slot.style.digit_run)
    return dfa if slot.watch is None else KeptNumber(dfa, b""), (slot,)


OPENERS: dict[str, Callable[[Slot], Move]] = {gaps.NUMBER: _open_number}
"""What starts a value after its opener. Strings, arrays and objects hold slots, so `document` adds theirs."""


def container_opener(first_move: Callable[[Slot], Move]) -> Callable[[Slot], Move]:
    """Puts an array or an object on top of its slot. Most start alike wherever their constraint stands."""

    def opener(slot: Slot) -> Move:
        style = slot.style.current()
        if len(slot.wanted) > 1 or slot.watch is not None or not style.is_simple:
            lexer, frames = first_move(slot)
        else:
            derived, key = slot.wanted[0].derived, (first_move, style)
            lexer, frames = derived.get(key) or derived.setdefault(
                key, first_move(lone_slot(slot.wanted[0], style))
            )
        return lexer, (slot, *frames)

    return opener


class LoneSlot(Slot):
    """A value with one constraint, whose outcome goes to the frame below."""

    __slots__ = ("is_lasting", "signature")

    def __init__(self, constraint: Constraint, style: Style, lead: str) -> None:
        self.wanted = (constraint,)
        self.style = style
        self.watch = self.outer = None
        self.gap = gaps.gap(lead, self.kinds(), "", style.max_whitespace)
        self.is_lasting = constraint.is_long_lived and not style.is_lenient
        self.signature = object() if self.is_lasting else None

    def after(self, label: Any) -> Move:
        lexer, frames = move = super().after(label)
        return (lexer, frames[1:] or (_IN_SCALAR,)) if frames else move

    def finish(self, outcome: int, value: Value) -> Move:
        return _SATISFIED

    def describe(self, inner: str | None) -> str:
        return inner or ""


class _InScalar(JsonFrame):
    """Takes a lone slot's place in a string or a number, where all such slots are alike."""

    __slots__ = ()

    signature, is_lasting, is_shared = "in a scalar", True, True

    def after(self, label: Any) -> Move:
        return _SATISFIED

    def describe(self, inner: str | None) -> str:
        return inner or ""


_IN_SCALAR = _InScalar()
_SATISFIED = ending(1)


def lone_slot(constraint: Constraint, style: Style) -> LoneSlot:
    """The one that all members with this constraint share. It starts after the key."""
    slot: LoneSlot | None = constraint.derived.get(style)
    return slot or constraint.derived.setdefault(style, LoneSlot(constraint, style, ":"))
