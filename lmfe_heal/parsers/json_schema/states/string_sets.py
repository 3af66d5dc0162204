"""An open array of different strings, of which endlessly many can start in any way: the usual list of tags.

Other arrays under `uniqueItems` make a new constraint of their items so far, which costs more with each.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from lmfe_heal.parsers.engine.dfa import Counted
from lmfe_heal.parsers.engine.protocol import Completion, Move, ending
from lmfe_heal.parsers.json_schema.logic.arrays import ArrayShape
from lmfe_heal.parsers.json_schema.logic.formulas import Formula
from lmfe_heal.parsers.json_schema.logic.strings import TextShape
from lmfe_heal.parsers.json_schema.logic.values import STRING
from lmfe_heal.parsers.json_schema.states import runs
from lmfe_heal.parsers.json_schema.states.frames import JsonFrame
from lmfe_heal.parsers.json_schema.states.gaps import gap
from lmfe_heal.parsers.json_schema.states.kept_text import ITEM, KeptText
from lmfe_heal.parsers.json_schema.states.slots import Slot
from lmfe_heal.parsers.json_schema.states.spelling import can_always_go_on
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.json_schema.string_lexeme import quoted, string_dfa


def string_set(shape: Formula, outer: Slot) -> Move | None:
    """What follows the opening bracket, if the array is of this kind."""
    if not isinstance(shape, ArrayShape) or not shape.unique or outer.style.current().is_lenient:
        return None
    if (
        shape.prefix
        or shape.counters
        or shape.repeats
        or shape.excluded
        or shape.rest.allowed_kinds() != STRING
    ):
        return None
    strings = shape.rest.scalars(STRING)
    if strings.words or len(strings.shapes) > 1:
        return None
    (item,) = strings.shapes
    if item.most is not None or item.excluded or not can_always_go_on(item.language):
        return None
    return _StringSet(shape, item, 0, (), next(item.words()), outer.style.current()).start()


class _StringSet(JsonFrame):
    __slots__ = ("item", "shape", "size", "unused", "used")

    def __init__(
        self, shape: ArrayShape, item: TextShape, size: int, used: runs.Runs, unused: str, style: Style
    ) -> None:
        self.shape = shape
        self.item = item
        self.size = size
        self.used = used
        self.unused = unused
        """Some item that may still come."""
        self.style = style
        kinds, closer = 0 if size == shape.most else STRING, "]" if size >= shape.least else ""
        self.gap = gap("," if size else "", kinds, closer, style.max_whitespace)

    def after(self, label: Any) -> Move:
        item, unused = self.item, self.unused
        if type(label) is bytes:
            used = runs.plus(self.used, label)
            if label == unused.encode():
                unused = next(word for word in item.words() if not runs.holds(used, word.encode()))
            return _StringSet(self.shape, item, self.size + 1, used, unused, self.style).start()
        if label == "]":
            return ending(1)
        body = Counted(string_dfa(item.language), item.least, None, unused.encode())
        return KeptText([body], self.used, ITEM, self.label_of, False), (self,)

    def label_of(self, text: bytes) -> Hashable:
        return None if runs.holds(self.used, text) else text

    def complete_gap(self, exits: dict[Hashable, bytes]) -> Completion:
        return exits['"'] + quoted(self.unused)[1:], ending(self.unused.encode(), self)

    def describe(self, inner: str | None) -> str:
        return "[*]"
