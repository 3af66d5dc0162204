"""Which of the keys that an object may take the model is offered, and when it may close the object.

The options never change what is satisfiable: where one would lead to a dead end, it gives way.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import filterfalse, takewhile
from typing import Any, cast

from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.engine.tables import current_tables
from lmfe_heal.parsers.json_schema.logic.constraints import NEVER, Constraint
from lmfe_heal.parsers.json_schema.logic.formulas import Formula, Shape, both, parts_of, shapes_in, solve
from lmfe_heal.parsers.json_schema.logic.objects import ObjectShape, Rule, having, lacking
from lmfe_heal.parsers.json_schema.logic.values import ARRAY, CONTAINERS, NOTHING_WRITTEN, Written
from lmfe_heal.parsers.json_schema.states.slots import Slot
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.regex.language import ANY

_KEYS_KEPT = 1000  # Invented keys are endless, and an object's first answers outlive it.


def object_shapes(formula: Formula) -> tuple[ObjectShape, ...]:
    return shapes_in(formula)  # type: ignore[return-value]


class Offer:
    """What one alternative of a schema says about its keys, over all its conditions."""

    def __init__(self, formula: Formula) -> None:
        self._shapes = object_shapes(formula)
        self._last_narrowed: tuple[Formula, Formula] = (False, False)
        self.menus: dict[tuple[Formula, Style], Any] = {}

    def shaped(self, formula: Formula, written: Written, style: Style) -> Shaped:
        """Every object of this alternative opens alike, so that much is worked out once."""
        if written.size:
            return Shaped(formula, self, written, style)
        tables, key = current_tables(), (self, formula, style.undeclared_keys, style.declared_order)
        opened: Shaped | None = tables.others.get(key)
        return opened or tables.keep(tables.others, key, Shaped(formula, self, written, style))

    @cached_property
    def declared(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([key for shape in self._shapes for key in shape.declared or ()]))

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The declared keys that it requires."""
        return tuple([key for key in self.declared if any(key in shape.required for shape in self._shapes)])

    @cached_property
    def no_invention(self) -> ObjectShape | None:
        """Forbids the keys that the schema never speaks of. None if it means any key to be allowed."""
        invited = tuple([pattern for shape in self._shapes for pattern in shape.invited])
        if all(shape.declared is None for shape in self._shapes) or any(p.surely is ANY for p in invited):
            return None
        spoken_of = frozenset(self.declared).union(*[shape.required for shape in self._shapes])
        return ObjectShape(rules=(Rule(NEVER, spoken_of, missing=invited),))

    def without_invention(self, formula: Formula) -> Formula:
        """Most keys leave the formula as it was, so the last answer is kept."""
        last = self._last_narrowed
        if last[0] is not formula:
            last = self._last_narrowed = formula, both((formula, self.no_invention or True))
        return last[1]


class Shaped:
    """One thread of an open object, under the options."""

    def __init__(self, formula: Formula, offer: Offer, written: Written, style: Style) -> None:
        self.formula = formula
        self.offer = offer
        self._written = written
        self._in_order = style.declared_order
        self._required_first = style.required_first
        self._allows: dict[str, bool] = {}
        self.offered = formula
        solution = None
        if not style.undeclared_keys and offer.no_invention is not None:
            without_invention = offer.without_invention(formula)
            solution = solve(without_invention, written)
            self.offered = formula if solution is None else without_invention
        self._solution = solution
        self._base = cast(ObjectShape, parts_of(self.offered)[0])

    @cached_property
    def _roomy_solution(self) -> ObjectShape | None:
        """One search answers for all the keys that its solution has room for."""
        shape = self.offered
        if not isinstance(shape, ObjectShape):
            solution = self._solution or solve(self.offered, self._written)
            shape = solution[0] if solution else False
        return shape.roomy_part(self._written) if isinstance(shape, ObjectShape) else None

    def allows(self, key: str) -> bool:
        allows = self._allows.get(key)
        if allows is None:
            allows = key not in self._written.keys and self._can_take(key)
            if len(self._allows) < _KEYS_KEPT:
                self._allows[key] = allows
        return allows

    def allowed_among(self, names: set[str]) -> set[str]:
        """`allows`, for many keys at once."""
        unused = (
            names.intersection(self._base.names) if self._base.is_closed() else names
        ) - self._written.keys
        if self._in_order:
            return set(filter(self.allows, unused & self._reachable if self._is_held_up else unused))
        certain = unused & self._roomy_solution.admitted_names if self._roomy_solution else set()
        return certain.union(filter(self.allows, unused - certain))

    @cached_property
    def _reachable(self) -> set[str]:
        """The keys still to come in the order, as far as the first that can't be skipped."""
        keys = set()
        for key in self._unwritten_in_order():
            keys.add(key)
            if key in self._base.required:
                break
        return keys

    @cached_property
    def _is_held_up(self) -> bool:
        return not self._base.required.isdisjoint(self._reachable)

    def _can_take(self, key: str) -> bool:
        if not self._base.admits(key):
            return False
        if self._in_order:
            if self._is_held_up and key not in self._reachable:
                return False
            if self.offered is self._base and self._base.is_roomy() and not self._base.least:
                return True
        elif self._roomy_solution is not None and self._roomy_solution.admits(key):
            return True
        return solve(both((self.taking(key, self.offered), having(key))), self._written) is not None

    def taking(self, key: str, formula: Formula) -> Formula:
        """`formula`, once the model has chosen this key: in declared order it can't go back."""
        skipped = list(takewhile(key.__ne__, self._unwritten_in_order())) if self._in_order else []
        return both((formula, lacking(skipped))) if skipped else formula

    def _unwritten_in_order(self) -> Iterator[str]:
        order = self.offer.required if self._required_first else self.offer.declared
        return filterfalse(self._written.keys.__contains__, order)

    def must_fill(self, key: str, slot: Slot) -> bool:
        """Whether `require_all_keys` asks for this key. It gives way where that would nest without end."""
        if not self.allows(key):
            return False
        value = self._base.value(key)
        return _can_be_flat(value) or not _is_open(value, slot)


def _can_be_flat(value: Constraint) -> bool:
    if value.allowed_kinds() & ~CONTAINERS:
        return True
    form = value.form(ARRAY)
    return form is True or (isinstance(form, Shape) and form.closes(NOTHING_WRITTEN))


def _is_open(value: Constraint, slot: Slot | None) -> bool:
    """Whether an enclosing value has this constraint too."""
    while slot is not None and not any(wanted.includes(value) for wanted in slot.wanted):
        slot = slot.outer
    return slot is not None
