"""The alternatives that are still alive in one open array or object."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from lmfe_heal.parsers.json_schema.logic.branches import branches
from lmfe_heal.parsers.json_schema.logic.constraints import Constraint
from lmfe_heal.parsers.json_schema.logic.formulas import Formula, both, rewritten, shapes_in, solve
from lmfe_heal.parsers.json_schema.logic.values import Position, Written, strings_in
from lmfe_heal.parsers.json_schema.states.slots import Slot, Watch
from lmfe_heal.parsers.metering import charge, check_alternatives, check_time


class Thread(NamedTuple):
    outcome: int
    """The bits of the enclosing slot that it would satisfy."""
    formula: Formula
    offer: Any = None
    """For an object, which keys the model is offered."""


def merged(threads: Iterable[Thread]) -> list[Thread]:
    outcomes: dict[tuple[Formula, Any], int] = {}
    for outcome, formula, offer in threads:
        outcomes[formula, offer] = outcomes.get((formula, offer), 0) | outcome
    check_alternatives(len(outcomes))
    charge(200 * len(outcomes))
    return [Thread(outcome, formula, offer) for (formula, offer), outcome in outcomes.items()]


def watch_for(threads: list[Thread], outer: Watch | None) -> Watch | None:
    """The watch on the members of a container that has just opened."""
    shapes = [shape for thread in threads for shape in shapes_in(thread.formula) if shape.compares_values]
    if not shapes:
        return outer
    strings = [text for shape in shapes for value in shape.excluded for text in strings_in(value)]
    return (outer or Watch()).plus(strings)


class Cases:
    """What the next member is wanted as, and which threads go on after each outcome."""

    def __init__(
        self, threads: Iterable[Thread], position: Position, written: Written, keeps_values: bool
    ) -> None:
        self._onward: dict[Constraint, list[Thread]] = {}
        for outcome, formula, offer in threads:
            check_time()
            for constraint, rest in branches(formula, position, written, keeps_values):
                self._onward.setdefault(constraint, []).append(Thread(outcome, rest, offer))
        self.wanted = tuple(self._onward)

    def survivors(self, outcome: int, written: Written, outer: Slot) -> list[Thread]:
        """`written` holds the member too."""
        groups = enumerate(self._onward.values())
        found = merged([thread for index, threads in groups if outcome >> index & 1 for thread in threads])
        if not written.members:
            return found

        def narrowed(shape: Any) -> Any:
            return shape.without_passed_rivals(written) if shape.excluded else shape

        found = [thread._replace(formula=rewritten(thread.formula, narrowed)) for thread in found]
        unlike = outer.taken.unlike_rivals(written) if outer.taken and written.size == 1 else True
        if unlike is True:
            return found
        found = [thread._replace(formula=both([thread.formula, unlike])) for thread in found]
        return [thread for thread in found if solve(thread.formula, written)]
