"""Conditions on an array."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple

from lmfe_heal.parsers.json_schema.logic.constraints import ALWAYS, NEVER, Constraint
from lmfe_heal.parsers.json_schema.logic.enums import SHAPES, Among, all_but
from lmfe_heal.parsers.json_schema.logic.examples import examples
from lmfe_heal.parsers.json_schema.logic.formulas import Formula, Plan, Shape, both, either, solve
from lmfe_heal.parsers.json_schema.logic.strings import tighter
from lmfe_heal.parsers.json_schema.logic.values import ARRAY, Value, Written
from lmfe_heal.parsers.metering import charge, check_search, check_time, search_limit

_INDICES_TRIED = 3


class Counter(NamedTuple):
    """How many more of the items from `start` on must, and may, satisfy a constraint."""

    constraint: Constraint
    least: int = 1
    most: int | None = None
    start: int = 0


Counters = tuple[Counter, ...]


@dataclass(eq=False)
class ArrayShape(Shape):
    prefix: tuple[Constraint, ...] = ()
    rest: Constraint = ALWAYS
    least: int = 0
    most: int | None = None
    counters: Counters = ()
    unique: bool = False
    repeats: bool = False
    """Some item to come must equal an earlier one."""
    excluded: frozenset[Value] = frozenset()

    def __post_init__(self) -> None:
        charge(300 + 8 * len(self.prefix) + 60 * len(self.excluded))
        self.compares_values = self.unique or self.repeats or bool(self.excluded)

    @staticmethod
    def of_value(items: tuple[Value, ...]) -> ArrayShape:
        return ArrayShape(tuple([Among((item,)) for item in items]), NEVER, len(items), len(items))

    def merge(self, other: ArrayShape) -> ArrayShape:
        pairs = zip_longest(self.prefix, other.prefix)
        return ArrayShape(
            tuple([(mine or self.rest) & (theirs or other.rest) for mine, theirs in pairs]),
            self.rest & other.rest,
            max(self.least, other.least),
            tighter(self.most, other.most),
            tuple(dict.fromkeys(self.counters + other.counters)),
            self.unique or other.unique,
            self.repeats or other.repeats,
            self.excluded | other.excluded,
        )

    def item(self, index: int) -> Constraint:
        if self.most is not None and index >= self.most:
            return NEVER
        return self.prefix[index] if index < len(self.prefix) else self.rest

    def horizon(self) -> int:
        """From this index on, all items are treated alike."""
        return max([len(self.prefix), *[counter.start for counter in self.counters]])

    def closes(self, written: Written) -> bool:
        return (
            self.least <= written.size
            and (self.most is None or written.size <= self.most)
            and not self.repeats
            and not any(counter.least for counter in self.counters)
            and not (self.excluded and _items(written) in self.excluded)
        )

    def questions(self, position: int, written: Written) -> Iterable[Constraint]:
        yield self.item(position)
        if (self.unique or self.repeats) and written.size:
            yield _unwritten(written)
        yield from (counter.constraint for counter in self.counters if position >= counter.start)

    def answered(self, position: int, written: Written, question: Constraint, holds: bool | None) -> Formula:
        if question is self.item(position) and not holds:
            return False
        if (self.unique or self.repeats) and written.size and question is _unwritten(written):
            if self.unique and not holds:
                return False
            return replace(self, repeats=False) if holds is False else self
        counters = _counted(self.counters, position, question, holds)
        return counters is not None and (
            self if counters == self.counters else replace(self, counters=counters)
        )

    def free_member(self, position: int, written: Written) -> Constraint | None:
        if self.counters or self.repeats or self.excluded or (self.unique and position < len(self.prefix)):
            return None
        # Past the prefix all items are alike, so one value leaves the others as much room as another.
        return self.item(position) & _unwritten(written) if self.unique and position else self.item(position)

    def is_settled(self, written: Written) -> bool:
        open_ended = self.rest is not ALWAYS or self.most is not None or self.counters or self.compares_values
        return not open_ended and written.size >= max(self.least, len(self.prefix))

    def plan(self, written: Written) -> Plan | None:
        check_time()
        if self.most is not None and max(self.least, written.size) > self.most:
            return None
        if self.repeats:
            return self._plan_repeating(written)
        if self.excluded:
            return self._plan_avoiding(written)
        return self._plan_counted(written) if self.counters else self._plan_items([], None, written)

    def without_passed_rivals(self, written: Written) -> ArrayShape:
        """Forgets the excluded arrays that this one already differs from."""
        items = _items(written)
        rivals = frozenset([value for value in self.excluded if value[: written.size] == items])
        return self if len(rivals) == len(self.excluded) else replace(self, excluded=rivals)

    def _plan_avoiding(self, written: Written) -> Plan | None:
        if self.item(written.size) is NEVER:
            return list if self.closes(written) else None
        free, rivals = replace(self, excluded=frozenset()), self.without_passed_rivals(written).excluded
        # An item that no excluded array has at its index settles them all.
        for index in range(written.size, min(self.least, written.size + _INDICES_TRIED)) if rivals else ():
            untaken = all_but([rival[index] for rival in rivals if index < len(rival)])
            if plan := free.merge(ArrayShape((*[ALWAYS] * index, untaken))).plan(written):
                return plan
        solution = solve(both([free, *[_unlike(rival, written) for rival in rivals]]), written)
        return solution and solution[1]

    def _plan_repeating(self, written: Written) -> Plan | None:
        """Repeats the first item after the prefix. Arrays that must repeat in another way are not found."""
        if self.unique or self.counters or self.excluded:
            return None
        first = len(self.prefix)
        plan = replace(self, repeats=False, least=max(self.least, written.size + 1, first + 2)).plan(written)

        def members() -> list[tuple[int, Value]]:
            assert plan is not None
            *others, (last, _) = planned = plan()
            return [*others, (last, [*written.members, *planned][first][1])]

        return plan and members

    def _plan_items(
        self, chosen: list[Constraint], filler: Constraint | None, written: Written
    ) -> Plan | None:
        """Writes the `chosen`, and then as many more items as `least` needs."""
        start = written.size + len(chosen)
        chosen = [*chosen, *self.prefix[start : self.least]]
        filler = filler or self.rest
        fillers = max(0, self.least - written.size - len(chosen))
        if not all(item.is_satisfiable() for item in chosen) or (fillers and not filler.is_satisfiable()):
            return None
        if not self.unique or not (chosen or fillers):
            return lambda: _first_examples(chosen, filler, fillers, written.size)
        values = _distinct(chosen, filler, fillers, set(_items(written)))
        return None if values is None else lambda: list(enumerate(values, written.size))

    def _plan_counted(self, written: Written) -> Plan | None:
        """Searches, shortest first, for items that satisfy the counters."""
        horizon, tried = self.horizon(), set()
        queue: deque[tuple[list[Constraint], Counters]] = deque([([], self.counters)])
        while queue:
            chosen, counters = queue.popleft()
            index = written.size + len(chosen)
            if not any(counter.least for counter in counters) and (
                index >= min(self.least, horizon) or not counters
            ):
                filler = self.rest
                for counter in counters:
                    filler &= ~counter.constraint
                plan = self._plan_items(chosen, filler, written)
                if plan is not None:
                    return plan
            for cell, left in _cells(self.item(index), counters, index):
                path = [*chosen, cell]
                # With unique items it matters what the earlier ones used up, though not in which order.
                used: Hashable = tuple(sorted(map(id, path))) if self.unique else None
                place = (min(index + 1, max(horizon, self.least)), left, used)
                useless = (
                    left == counters
                    and index >= horizon
                    and (index >= self.least or any(c.least for c in left))
                )
                if useless or place in tried:
                    continue
                if self.unique and _distinct(path, NEVER, 0, set(_items(written))) is None:
                    continue
                tried.add(place)
                queue.append((path, left))
            check_search(len(tried))
        return None


SHAPES[ARRAY] = ArrayShape


def _first_examples(
    chosen: list[Constraint], filler: Constraint, fillers: int, start: int
) -> list[tuple[int, Value]]:
    check_search(fillers)
    return [(index, examples(item, 1)[0]) for index, item in enumerate(chosen + [filler] * fillers, start)]


def _items(written: Written) -> tuple[Value, ...]:
    return tuple([value for _, value in written.members])


def _unwritten(written: Written) -> Constraint:
    """All but the items so far. Each shape must get the same object, as questions go by identity."""
    if written.as_constraint is None:
        written.as_constraint = all_but(_items(written))
    constraint: Constraint = written.as_constraint
    return constraint


def _counted(counters: Counters, index: int, question: Constraint, holds: bool | None) -> Counters | None:
    """The counters after an item, or None if it breaks one. Those that can no longer fail are dropped."""
    left = []
    for counter in counters:
        if counter.constraint is question and index >= counter.start and holds is not False:
            if counter.most == 0:
                return None
            least = max(0, counter.least - bool(holds))
            counter = counter._replace(least=least, most=counter.most and counter.most - 1)
        if counter.least or counter.most is not None:
            left.append(counter)
    return tuple(left)


def _cells(item: Constraint, counters: Counters, index: int) -> list[tuple[Constraint, Counters]]:
    """The ways for one item to satisfy some counters and not the others."""
    cells = [(item, counters)] if item.is_satisfiable() else []
    for question in dict.fromkeys(counter.constraint for counter in counters if index >= counter.start):
        cells = [
            (narrower, left)
            for cell, before in cells
            for holds, narrower in ((True, cell & question), (False, cell & ~question))
            if (left := _counted(before, index, question, holds)) is not None and narrower.is_satisfiable()
        ]
        check_search(len(cells))
    return cells


def _distinct(
    items: Sequence[Constraint], filler: Constraint, fillers: int, taken: set[Value]
) -> list[Value] | None:
    """Different values, none of them taken, for the items and then the fillers: a bipartite matching."""
    enough = len(items) + fillers + len(taken)

    def candidates(item: Constraint) -> list[Value]:
        found = examples(item, min(enough, search_limit() + 1))
        check_search(len(found))
        return [value for value in found if value not in taken]

    # The fillers go first and all at once. An item can then push one of them to another value.
    spare = candidates(filler) if fillers else []
    if len(spare) < fillers:
        return None
    options = [*map(candidates, items), *[spare] * fillers]
    owners = dict(zip(spare, range(len(items), len(options)), strict=False))
    if not all(_assign(index, options, owners, set()) for index in range(len(items))):
        return None
    return sorted(owners, key=owners.__getitem__)


def _assign(index: int, options: list[list[Value]], owners: dict[Value, int], visited: set[Value]) -> bool:
    check_time()
    for value in sorted(options[index], key=owners.__contains__):
        if value not in visited:
            visited.add(value)
            owner = owners.get(value)
            if owner is None or (
                options[owner] is not options[index] and _assign(owner, options, owners, visited)
            ):
                owners[value] = index
                return True
    return False


def _unlike(rival: tuple[Value, ...], written: Written) -> Formula:
    """The array is longer or shorter, or an item to come differs."""
    differences = [
        ArrayShape((*[ALWAYS] * index, all_but((rival[index],)))) for index in range(written.size, len(rival))
    ]
    shorter = [ArrayShape(most=len(rival) - 1)] if rival else []
    return either([*shorter, ArrayShape(least=len(rival) + 1), *differences])
