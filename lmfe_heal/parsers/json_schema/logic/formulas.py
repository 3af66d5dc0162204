"""And-or formulas over the shapes of arrays and objects, and the search for a way to satisfy one.

A formula is never multiplied out: twenty `if`s on one object are twenty clauses, not a million shapes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.json_schema.logic.values import Position, Value, Written
from lmfe_heal.parsers.metering import check_search, check_time

Question = Any
"""A `Constraint`, of which a formula needs only the identity."""

Plan = Callable[[], list[tuple[Position, Value]]]
"""Proof that a container can be finished. Called, it gives members that finish it."""


class Shape:
    """Conditions on one array or object that must all hold. What is written is known to fit them."""

    compares_values = False
    """Whether it needs `Written.members`."""

    declared: tuple[str, ...] | None = None
    """The keys under `properties`, if there is one."""

    excluded: frozenset[Value] = frozenset()

    def merge(self, other: Any) -> Shape:
        raise NotImplementedError

    def plan(self, written: Written) -> Plan | None:
        raise NotImplementedError

    def closes(self, written: Written) -> bool:
        """Whether the container may end now."""
        raise NotImplementedError

    def questions(self, position: Position, written: Written) -> Iterable[Question]:
        """The constraints for which it matters whether the member at `position` satisfies them."""
        raise NotImplementedError

    def answered(
        self, position: Position, written: Written, question: Question, holds: bool | None
    ) -> Formula:
        """What is left to ask once that is known. `holds` is None for a member that may go either way."""
        raise NotImplementedError

    def free_member(self, position: Position, written: Written) -> Question | None:
        """A member's constraint, if each of its values leaves the shape unchanged and finishable."""
        raise NotImplementedError

    def implies(self, other: Any) -> bool:
        """A quick test that may miss."""
        return False

    def is_settled(self, written: Written) -> bool:
        """A quick test that nothing written from now on can break it."""
        return False


class Either:
    def __init__(self, options: tuple[Shape | Both, ...]) -> None:
        self.options = options

    @cached_property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(dict.fromkeys(shape for option in self.options for shape in shapes_in(option)))


class Both:
    def __init__(self, shape: Shape | None, clauses: tuple[Either, ...]) -> None:
        self.shape = shape
        self.clauses = clauses

    @cached_property
    def shapes(self) -> tuple[Shape, ...]:
        own = () if self.shape is None else (self.shape,)
        return own + tuple(dict.fromkeys(shape for clause in self.clauses for shape in clause.shapes))


Formula = bool | Shape | Either | Both


def shapes_in(formula: Formula) -> tuple[Shape, ...]:
    if isinstance(formula, Shape):
        return (formula,)
    return () if isinstance(formula, bool) else formula.shapes


def parts_of(formula: Formula) -> tuple[Shape | None, tuple[Either, ...]]:
    """The shape and the clauses that must all hold."""
    if isinstance(formula, Shape):
        return formula, ()
    if isinstance(formula, Both):
        return formula.shape, formula.clauses
    if isinstance(formula, Either):
        return None, (formula,)
    return None, () if formula else (Either(()),)


def both(formulas: Iterable[Formula]) -> Formula:
    merged: Shape | None = None
    clauses: dict[Either, None] = {}
    for formula in dict.fromkeys(formulas):
        if formula is False:
            return False
        shape, more = parts_of(formula)
        if shape is not None:
            check_time()
            merged = shape if merged is None else merged.merge(shape)
        clauses.update(dict.fromkeys(more))
    if not clauses:
        return merged or True
    return next(iter(clauses)) if merged is None and len(clauses) == 1 else Both(merged, tuple(clauses))


def either(formulas: Iterable[Formula]) -> Formula:
    options: dict[Shape | Both, None] = {}
    for formula in formulas:
        if formula is True:
            return True
        if isinstance(formula, Either):
            options.update(dict.fromkeys(formula.options))
        elif formula is not False:
            options[formula] = None
    return Either(tuple(options)) if len(options) > 1 else next(iter(options), False)


def rewritten(formula: Formula, change: Callable[[Shape], Formula]) -> Formula:
    """The formula with each shape replaced. Whatever does not change stays the same object."""
    return _rewritten(formula, change, {})


def _rewritten(part: Formula, change: Callable[[Shape], Formula], done: dict[Formula, Formula]) -> Formula:
    if isinstance(part, bool):
        return part
    if part not in done:
        check_time()
        if isinstance(part, Shape):
            done[part] = change(part)
        else:
            old: Sequence[Formula] = (
                part.options if isinstance(part, Either) else (part.shape or True, *part.clauses)
            )
            new = [_rewritten(each, change, done) for each in old]
            done[part] = part if new == list(old) else either(new) if isinstance(part, Either) else both(new)
    return done[part]


def substituted(formula: Formula, changes: dict[Shape, Formula]) -> Formula:
    """`rewritten`, for changes that are known beforehand and often none."""
    if all(new is old for old, new in changes.items()):
        return formula
    if changes.get(parts_of(formula)[0]) is False:  # type: ignore[arg-type]
        return False
    return rewritten(formula, lambda shape: changes.get(shape, shape))


def closes(formula: Formula, written: Written) -> bool:
    if isinstance(formula, Shape):
        return formula.closes(written)
    return rewritten(formula, lambda shape: shape.closes(written)) is True


def is_implied(clause: Either, shape: Shape) -> bool:
    return any(isinstance(option, Shape) and shape.implies(option) for option in clause.options)


def solve(formula: Formula, written: Written) -> tuple[Shape, Plan] | None:
    """One shape that satisfies the formula and can be finished, if there is one.

    The formula must have a shape of its own, if only a blank one.
    """
    shape, clauses = parts_of(formula)
    plan = None if shape is None else shape.plan(written)
    if shape is None or plan is None:
        return None
    return _Search(written).run(shape, plan, clauses) if clauses else (shape, plan)


_Choice = tuple[Shape, Plan, tuple[Either, ...]]


class _Search:
    """Picks an option of each clause in turn, and after a failure jumps back to where its cause lies."""

    def __init__(self, written: Written) -> None:
        self.written = written
        self.steps = 0

    def run(self, shape: Shape, plan: Plan, clauses: tuple[Either, ...]) -> tuple[Shape, Plan] | None:
        trail: list[tuple[Shape, Either, Iterator[_Choice], tuple[Either, ...]]] = []
        while clauses:
            clause, clauses = clauses[0], clauses[1:]
            if is_implied(clause, shape):
                continue
            trail.append((shape, clause, self._choices(shape, clause), clauses))
            stuck: Either | None = None
            while True:
                if not trail:
                    return None
                before, clause, choices, later = trail[-1]
                hopeless = stuck is not None and stuck in later and not any(self._choices(before, stuck))
                choice = None if hopeless else next(choices, None)
                if choice is not None:
                    shape, plan, clauses = choice[0], choice[1], choice[2] + later
                    break
                stuck = stuck if hopeless else clause
                trail.pop()
        return shape, plan

    def _choices(self, shape: Shape, clause: Either) -> Iterator[_Choice]:
        for option in clause.options:
            self.steps += 1
            check_search(self.steps)
            added, clauses = parts_of(option)
            merged = shape if added is None else shape.merge(added)
            plan = merged.plan(self.written)
            if plan is not None:
                yield merged, plan, clauses
