"""`enum` and `const`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from lmfe_heal.parsers.json_schema.logic import numbers
from lmfe_heal.parsers.json_schema.logic.constraints import PASSING, Constraint, Form, Not
from lmfe_heal.parsers.json_schema.logic.formulas import either
from lmfe_heal.parsers.json_schema.logic.strings import Strings, TextShape
from lmfe_heal.parsers.json_schema.logic.values import (
    NUMBER,
    STRING,
    Value,
    kind_of,
)
from lmfe_heal.parsers.metering import check_alternatives
from lmfe_heal.parsers.regex.charset import is_writable

SHAPES: dict[int, Any] = {}
"""The class of shape for each kind of container. Shapes hold constraints, so each adds its own."""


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
        if kind not in SHAPES:
            return positive
        if not positive:
            return SHAPES[kind](excluded=frozenset(values))
        check_alternatives(len(values))
        return either(map(SHAPES[kind].of_value, values))


def all_but(values: Iterable[Value]) -> Constraint:
    """For values that an output has written, or that a search has found."""
    return Not(_passing(values))


def allows(constraint: Constraint, value: Value) -> bool:
    return (constraint & _passing((value,))).is_satisfiable()


def _passing(values: Iterable[Value]) -> Constraint:
    listed = Among(values)
    listed.serial += PASSING
    return listed
