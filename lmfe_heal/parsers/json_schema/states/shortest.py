"""A short text for a value, and for the members that an open array or object still needs."""

from __future__ import annotations

import json
from collections.abc import Iterable

from lmfe_heal.parsers.engine.protocol import MAX_ENDING
from lmfe_heal.parsers.json_schema.logic.arrays import ArrayShape
from lmfe_heal.parsers.json_schema.logic.branches import spread
from lmfe_heal.parsers.json_schema.logic.constraints import Constraint, of_kinds
from lmfe_heal.parsers.json_schema.logic.examples import examples
from lmfe_heal.parsers.json_schema.logic.formulas import Formula, Shape, parts_of, solve
from lmfe_heal.parsers.json_schema.logic.objects import ObjectShape
from lmfe_heal.parsers.json_schema.logic.strings import Strings
from lmfe_heal.parsers.json_schema.logic.values import (
    ARRAY,
    ATOMS,
    CONTAINERS,
    KINDS,
    NOTHING_WRITTEN,
    NUMBER,
    OBJECT,
    STRING,
    Position,
    Value,
    Written,
)
from lmfe_heal.parsers.json_schema.states.exponent_lexeme import number_ending
from lmfe_heal.parsers.json_schema.states.gaps import OPENERS
from lmfe_heal.parsers.json_schema.states.number_lexeme import number_dfa
from lmfe_heal.parsers.json_schema.string_lexeme import quoted

TOO_LONG = bytes(MAX_ENDING + 1)
"""Stands for any text past the limit, so that it loses to every other choice."""

Members = list[tuple[Position, bytes]]
_Open = tuple[Formula, ...]
"""The forms of the containers whose text is being worked out."""


def shortest(constraint: Constraint, within: _Open = ()) -> bytes:
    """The text of a short value. The constraint must be satisfiable."""
    best: bytes | None = constraint.derived.get(shortest)
    if best is None:
        kinds = constraint.allowed_kinds()
        for kind in KINDS:
            if kind & kinds and not (kind & CONTAINERS and best is not None and len(best) <= 2):
                text = shortest_of_kind(constraint, kind, within)
                best = text if best is None or len(text) < len(best) else best
        assert best is not None
        best = constraint.derived.setdefault(shortest, best)
    return best


def shortest_of_kind(constraint: Constraint, kind: int, within: _Open = ()) -> bytes:
    if kind in ATOMS:
        return OPENERS[kind].encode()
    text: bytes | None = constraint.derived.get((shortest, kind))
    if text is not None:
        return text
    if kind == STRING:
        text = _string(constraint.scalars(STRING))
    elif kind == NUMBER:
        text = number_ending(number_dfa((constraint.scalars(NUMBER),), 0))[0]
    elif (form := constraint.form(kind)) in within:
        # The proof that it is satisfiable holds a finite value, which ends the recursion.
        return _text_of(examples(constraint & of_kinds(kind), 1)[0])
    else:
        text = _container(form, kind, (*within, form))
    kept: bytes = constraint.derived.setdefault((shortest, kind), text)
    return kept


def _string(strings: Strings) -> bytes:
    words = [min(strings.words, key=lambda word: (len(word), word))] if strings.words else []
    words += [
        next(shape.words())
        for shape in strings.shapes
        if max(shape.least, shape.language.lengths.least) <= MAX_ENDING
    ]
    return min(map(quoted, words), key=len, default=TOO_LONG)


def _container(form: Formula, kind: int, within: _Open) -> bytes:
    best = TOO_LONG
    for alternative in sorted(spread(form, ObjectShape() if kind == OBJECT else ArrayShape()), key=_floor):
        if _floor(alternative) >= len(best):
            break
        best = min(best, _joined(kind, members(alternative, NOTHING_WRITTEN, within)), key=len)
    return best


def _floor(formula: Formula) -> int:
    """No text of it is shorter."""
    shape = parts_of(formula)[0]
    if isinstance(shape, ObjectShape):
        return 1 + sum([len(key) + 5 for key in shape.required])
    return 1 + 2 * shape.least if isinstance(shape, ArrayShape) else 0


def members(formula: Formula, written: Written, within: _Open = ()) -> Members:
    """What finishes a container, with keys in their declared order. It must be possible."""
    solution = solve(formula, written)
    assert solution is not None
    shape, plan = solution
    assert isinstance(shape, ArrayShape | ObjectShape)
    if shape.least - written.size > MAX_ENDING // 2:
        return [("" if isinstance(shape, ObjectShape) else 0, TOO_LONG)]
    found: Members
    if needs_search(shape) or shape.compares_values:
        found = [(position, _text_of(value)) for position, value in plan()]
    elif isinstance(shape, ArrayShape):
        return [(index, shortest(shape.item(index), within)) for index in range(written.size, shape.least)]
    else:
        keys = sorted(shape.required - written.keys)
        if written.size + len(keys) < shape.least:
            keys = [key for key, _ in plan()]
        found = [(key, shortest(shape.value(key), within)) for key in keys]
    if shape.declared and len(found) > 1:
        ranks = {key: rank for rank, key in enumerate(shape.declared)}
        found.sort(key=lambda member: ranks.get(member[0], len(ranks)))
    return found


def plans(alternatives: Iterable[tuple[Formula, Written]]) -> list[Members]:
    """For each alternative the members that finish it, the shortest first."""
    return sorted([members(formula, written) for formula, written in alternatives], key=size_of)


def needs_search(shape: Shape) -> bool:
    """Whether some member to come must be of a special sort, so that others bring the end no nearer."""
    if isinstance(shape, ArrayShape):
        return bool(shape.counters or shape.repeats or shape.excluded)
    return isinstance(shape, ObjectShape) and bool(shape.somes or shape.excluded)


def size_of(found: Members) -> int:
    return sum([len(text) + (len(key) + 4 if isinstance(key, str) else 1) for key, text in found])


def _joined(kind: int, found: Members) -> bytes:
    if size_of(found) > MAX_ENDING:
        return TOO_LONG
    if kind == ARRAY:
        return b"[%b]" % b",".join([text for _, text in found])
    return b"{%b}" % b",".join([b"%b:%b" % (quoted(key), text) for key, text in found])


def _text_of(value: Value) -> bytes:
    if isinstance(value, str | int | float):
        return json.dumps(value, ensure_ascii=False).encode()
    if not isinstance(value, tuple | frozenset):
        return OPENERS[value.kind].encode()
    is_array = isinstance(value, tuple)
    pairs: Iterable[tuple[Position, Value]] = (
        enumerate(value) if is_array else sorted(value, key=lambda member: member[0])
    )
    return _joined(ARRAY if is_array else OBJECT, [(position, _text_of(part)) for position, part in pairs])
