"""An open array of different strings, of which endlessly many can start in any way: the usual list of tags.

Other arrays under `uniqueItems` make a new constraint of their items so far, which costs more with each.
"""

from __future__ import annotations

from typing import Any

from lmfe_heal.parsers.json_schema.logic.arrays import ArrayShape
from lmfe_heal.parsers.json_schema.logic.formulas import Formula
from lmfe_heal.parsers.json_schema.logic.strings import TextShape
from lmfe_heal.parsers.json_schema.logic.values import STRING
from lmfe_heal.parsers.json_schema.states import runs
from lmfe_heal.parsers.json_schema.states.gaps import gap
from lmfe_heal.parsers.json_schema.states.kept_text import ITEM, KeptText
from lmfe_heal.parsers.json_schema.states.lexing import Follow, Lexing
from lmfe_heal.parsers.json_schema.states.slots import Slot
from lmfe_heal.parsers.json_schema.states.spelling import can_always_go_on
from lmfe_heal.parsers.json_schema.states.text import Body
from lmfe_heal.parsers.json_schema.string_lexeme import string_lexeme
from lmfe_heal.parsers.protocol import State


def string_set(shape: Formula, outer: Slot) -> State | None:
    """The state after the opening bracket, if the array is of this kind."""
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
    return _StringSet(shape, item, 0, (), next(item.words()), outer).start()


class _StringSet(Follow):
    __slots__ = ("item", "outer", "shape", "size", "unused", "used")

    def __init__(
        self, shape: ArrayShape, item: TextShape, size: int, used: runs.Runs, unused: str, outer: Slot
    ) -> None:
        self.shape = shape
        self.item = item
        self.size = size
        self.used = used
        self.unused = unused
        """Some item that may still come."""
        self.outer = outer

    def start(self) -> State:
        shape, size = self.shape, self.size
        kinds, closer = 0 if size == shape.most else STRING, "]" if size >= shape.least else ""
        return Lexing(
            gap("," if size else "", kinds, closer, self.outer.style.current().max_whitespace), self
        )

    def after(self, label: Any) -> State:
        item = self.item
        if label == "]":
            return self.outer[1]
        if label == '"':
            body = Body(string_lexeme(item.language), item.least, None, (self.unused,), self)
            return KeptText([body], b"", self.used, ITEM, self)
        used, unused = runs.plus(self.used, label[0].encode()), self.unused
        if label[0] == unused:
            unused = next(word for word in item.words() if not runs.holds(used, word.encode()))
        return _StringSet(self.shape, item, self.size + 1, used, unused, self.outer).start()

    def after_text(self, text: str) -> State | None:
        return None if runs.holds(self.used, text.encode()) else self[text,]
