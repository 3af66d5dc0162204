"""`enum` and `const`."""

from __future__ import annotations

from collections.abc import Iterable

from lmfe_heal.parsers.json_schema.logic import numbers
from lmfe_heal.parsers.json_schema.logic.arrays import ArrayShape
from lmfe_heal.parsers.json_schema.logic.constraints import NEVER, Constraint, Form
from lmfe_heal.parsers.json_schema.logic.formulas import either
from lmfe_heal.parsers.json_schema.logic.objects import ObjectShape, Rule
from lmfe_heal.parsers.json_schema.logic.strings import Strings, TextShape
from lmfe_heal.parsers.json_schema.logic.values import (
    ARRAY,
    CONTAINERS,
    NUMBER,
    OBJECT,
    STRING,
    Value,
    kind_of,
)
from lmfe_heal.parsers.metering import check_alternatives
from lmfe_heal.parsers.regex.charset import is_writable


class Among(Constraint):
    __slots__ = ("_by_kind",)

    def __init__(self, values: Iterable[Value]) -> None:
        super().__init__()
        self._by_kind: dict[int, list[Value]] = {}
        for value in dict.fromkeys(values):
            self._by_kind.setdefault(kind_of(value), []).append(value)

    def possible_kinds(self) -> int:
        return sum(self._by_kind)

    def compile(self, kind: int, positive: bool) -> Form:
        values = self._by_kind.get(kind)
        if values is None:
            return not positive
        if kind == STRING:
            if positive:
                return Strings(frozenset(filter(is_writable, values))) or False
            return Strings(shapes=[TextShape(excluded=frozenset(values))])
        if kind == NUMBER:
            return (numbers.just(values) or False) if positive else numbers.all_but(values)
        if kind & CONTAINERS and positive:
            check_alternatives(len(values))
        if kind == ARRAY:
            return either(map(_array, values)) if positive else ArrayShape(excluded=frozenset(values))
        if kind == OBJECT:
            return either(map(_object, values)) if positive else ObjectShape(excluded=frozenset(values))
        return positive


def _array(items: tuple[Value, ...]) -> ArrayShape:
    return ArrayShape(tuple([Among((item,)) for item in items]), NEVER, len(items), len(items))


def _object(members: frozenset[tuple[str, Value]]) -> ObjectShape:
    named = {key: Among((value,)) for key, value in sorted(members, key=lambda member: member[0])}
    return ObjectShape(named, (Rule(NEVER, named),), frozenset(named))
