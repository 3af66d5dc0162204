"""How the alternatives for an array or an object carry on past one more member."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from lmfe_heal.parsers.json_schema.logic.arrays import ArrayShape
from lmfe_heal.parsers.json_schema.logic.constraints import ALWAYS, Constraint
from lmfe_heal.parsers.json_schema.logic.enums import all_but
from lmfe_heal.parsers.json_schema.logic.formulas import (
    Both,
    Either,
    Formula,
    Plan,
    Shape,
    both,
    is_implied,
    parts_of,
    rewritten,
    shapes_in,
    solve,
    substituted,
)
from lmfe_heal.parsers.json_schema.logic.values import FRESH, NOTHING_WRITTEN, Position, Value, Written

MAX_SPREAD = 32
"""Clauses are multiplied out only while that gives no more alternatives than this, or than one clause has."""

MAX_CASES = 256
"""The most cases into which one member's values are split. Values in further cases are not offered."""


def spread(formula: Formula, blank: Shape) -> list[Formula]:
    """Satisfiable alternatives whose union is the formula.

    A clause that is left whole costs nothing until a member decides it, but the constraints in it
    must then be negated. So those that describe members of their own are multiplied out.
    """
    done: list[Formula] = []
    pending = [formula]
    while pending:
        shape, clauses = parts_of(pending.pop())
        shape = shape or blank
        if shape.plan(NOTHING_WRITTEN) is None:
            continue
        clauses = tuple([clause for clause in clauses if not is_implied(clause, shape)])
        others = len(done) + len(pending)
        rich = next(
            (
                c
                for c in clauses
                if _describes_members(c) and (others + len(c.options) <= MAX_SPREAD or not others)
            ),
            None,
        )
        if rich is not None:
            rest: list[Formula] = [shape, *[clause for clause in clauses if clause is not rich]]
            pending += [both([*rest, option]) for option in reversed(rich.options)]
        elif not clauses or solve(Both(shape, clauses), NOTHING_WRITTEN):
            done.append(Both(shape, clauses) if clauses else shape)
    return done


def _describes_members(clause: Either) -> bool:
    return any(
        shape.declared or (isinstance(shape, ArrayShape) and shape.rest is not ALWAYS)
        for shape in clause.shapes
    )


def branches(
    formula: Formula, position: Position, written: Written, keeps_values: bool
) -> list[tuple[Constraint, Formula]]:
    """The cases for the member at `position`: what its value satisfies, and what then remains to hold.

    No case is a dead end, whichever of its values is written.
    """
    if isinstance(formula, Shape) and (member := formula.free_member(position, written)) is not None:
        return [(member, formula)] if member.is_satisfiable() else []
    after = written.plus(position, FRESH if keeps_values else None)
    return list(
        islice(_Cases(position, written, after).split(ALWAYS, formula, frozenset([ALWAYS])), MAX_CASES)
    )


class _Cases:
    def __init__(self, position: Position, written: Written, after: Written) -> None:
        self.position = position
        self.written = written
        self.after = after

    def split(
        self, case: Constraint, formula: Formula, asked: frozenset[Constraint]
    ) -> Iterator[tuple[Constraint, Formula]]:
        position, written = self.position, self.written
        askers: dict[Constraint, list[Shape]] = {}
        for shape in shapes_in(formula):
            for question in shape.questions(position, written):
                if question not in asked:
                    askers.setdefault(question, []).append(shape)
        for question, shapes in askers.items():
            asked |= {question}
            # Most questions are settled by the case so far, and the answer changes nothing.
            if not case.is_within(question) or any(
                shape.answered(position, written, question, True) is not shape for shape in shapes
            ):
                yield from self._ask(question, set(shapes), case, formula, asked)
                return
        yield from self._finish(case, formula)

    def _ask(
        self,
        question: Constraint,
        askers: set[Shape],
        case: Constraint,
        formula: Formula,
        asked: frozenset[Constraint],
    ) -> Iterator[tuple[Constraint, Formula]]:
        found = False
        # The last answer serves values that the readings of `question` disagree on, when there are no others.
        for holds, condition in ((True, question), (False, ~question), (None, ALWAYS)):
            if holds is None and found:
                break
            answers = {
                shape: shape.answered(self.position, self.written, question, holds) for shape in askers
            }
            rest = substituted(formula, answers)
            if rest is not False and (case & condition).is_satisfiable():
                for branch in self.split(case & condition, rest, asked):
                    found = True
                    yield branch

    def _finish(self, case: Constraint, formula: Formula) -> Iterator[tuple[Constraint, Formula]]:
        position, written, after = self.position, self.written, self.after
        formula = _without_settled(formula, position, written, after)
        solution = solve(formula, after)
        if solution is None:
            return
        if any(shape.compares_values for shape in shapes_in(formula)):
            rivals = _rivals(formula, solution[1], position, after)
            dead_ends = [value for value in rivals if solve(formula, written.plus(position, value)) is None]
            if dead_ends:
                case &= all_but(dead_ends)
        if case.is_satisfiable():
            yield case, formula


def _without_settled(formula: Formula, position: Position, written: Written, after: Written) -> Formula:
    """Takes in the answers that needed no asking, and drops the clauses that now hold for good."""
    formula = rewritten(formula, lambda shape: shape.answered(position, written, ALWAYS, True))
    shape, clauses = parts_of(formula)
    if not clauses or shape is None:
        return formula
    rest = [rewritten(clause, lambda part: part.is_settled(after) or part) for clause in clauses]
    return formula if rest == list(clauses) else both([shape, *rest])


def _rivals(formula: Formula, plan: Plan, position: Position, after: Written) -> set[Value]:
    """The only values at `position` that may spoil `plan`, which was made for a value unlike any other."""
    shapes = shapes_in(formula)
    later = dict(plan())
    rivals = (
        set(later.values())
        if any(isinstance(shape, ArrayShape) and shape.unique for shape in shapes)
        else set()
    )
    whole = {**dict(after.members), **later}
    for excluded in {value for shape in shapes for value in shape.excluded if len(value) == len(whole)}:
        members = dict(enumerate(excluded) if isinstance(excluded, tuple) else excluded)
        if position in members and {**members, position: FRESH} == whole:
            rivals.add(members[position])
    return rivals
