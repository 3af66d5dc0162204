"""The state after the opening quote of a string value."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple

from lmfe_heal.parsers.engine.dfa import Counted, DfaState
from lmfe_heal.parsers.engine.protocol import LexerState, Move
from lmfe_heal.parsers.json_schema.logic.constraints import Constraint
from lmfe_heal.parsers.json_schema.logic.strings import TextShape
from lmfe_heal.parsers.json_schema.logic.values import STRING
from lmfe_heal.parsers.json_schema.quotes.index import Quotes
from lmfe_heal.parsers.json_schema.states.kept_text import ALONE, NO_STAND_IN, KeptText
from lmfe_heal.parsers.json_schema.states.quoted import Quoted, Usage
from lmfe_heal.parsers.json_schema.states.slots import Slot, Watch
from lmfe_heal.parsers.json_schema.states.spelling import dfa_avoiding, sorted_utf8, split_words
from lmfe_heal.parsers.json_schema.states.text import Listed, Overlap, Part
from lmfe_heal.parsers.json_schema.string_lexeme import string_dfa
from lmfe_heal.parsers.regex.word_lists import one_of


class _Spelling(NamedTuple):
    words: tuple[bytes, ...]
    bodies: list[tuple[DfaState, TextShape]]
    quotes: list[Quotes]
    excluded: frozenset[str]
    lone_dfa: DfaState | None
    """Set if this DFA says it all."""


def _spelling(constraint: Constraint, any_escapes: bool) -> _Spelling:
    strings = constraint.scalars(STRING)
    words, others = split_words(strings.words if strings else (), any_escapes)
    shapes: list[TextShape] = [
        *(strings.shapes if strings else ()),
        *([TextShape(one_of(others))] if others else []),
    ]
    quotes = [shape.quotes() for shape in shapes if shape.source]
    if quotes:
        shapes = [shape for shape in shapes if not shape.source]
    dfas = [
        dfa_avoiding(shape, lambda: shape.excluded) if shape.excluded else string_dfa(shape.language)  # noqa: B023
        for shape in shapes
    ]
    bodies = [(dfa, shape) for dfa, shape in zip(dfas, shapes, strict=True) if dfa]
    is_lone = not (words or quotes) and len(shapes) == 1 and shapes[0] == TextShape(shapes[0].language)
    excluded = frozenset().union(*[shape.excluded for shape in shapes])
    spelling = _Spelling(words, bodies, quotes, excluded, dfas[0] if is_lone else None)
    constraint.derived[_SPELLINGS[any_escapes]] = spelling
    return spelling


_SPELLINGS = ("spelling", "lenient spelling")


def open_string(slot: Slot) -> Move:
    return _first_state(slot), (slot,)


def _first_state(slot: Slot) -> LexerState:
    is_lenient, watch = slot.style.is_lenient, slot.watch
    parts: list[Part] = []
    excluded: frozenset[str] = frozenset()
    for index, constraint in enumerate(slot.wanted):
        spelling = constraint.derived.get(_SPELLINGS[is_lenient]) or _spelling(constraint, is_lenient)
        if spelling.lone_dfa and watch is None and len(slot.wanted) == 1:
            return spelling.lone_dfa
        bit = 1 << index
        if spelling.words:
            parts.append(Listed(spelling.words, 0, _labeller(bit, watch is not None)))
        for dfa, shape in spelling.bodies:
            label = bit if watch is None else _stand_in(bit, shape, watch)
            parts.append(Counted(dfa, shape.least, shape.most, label))
        for quotes in spelling.quotes:
            parts.append(Quoted(quotes.start(), Usage(bit, watch is not None, is_lenient)))
        excluded |= spelling.excluded
    if len(parts) == 1 and isinstance(parts[0], Quoted):
        return parts[0]
    if watch is not None:
        specials = (*watch.specials, sorted_utf8(excluded))
        return KeptText(parts, specials, slot.horizon, slot.label_of, slot.is_shared)
    if excluded:
        return KeptText(parts, (sorted_utf8(excluded),), ALONE, slot.label_of, slot.is_shared)
    return parts[0] if len(parts) == 1 else Overlap(parts)


def _labeller(bit: int, with_text: bool) -> Callable[[bytes], Hashable]:
    return (lambda word: (bit, word[:-1].decode())) if with_text else (lambda word: bit)


def _stand_in(bit: int, shape: TextShape, watch: Watch) -> Hashable:
    """The label of a text that nothing is compared with, and so is as good as any other such."""
    if watch.is_any:
        return NO_STAND_IN
    return next(((bit, word) for word in shape.words() if not watch.holds(word)), NO_STAND_IN)
