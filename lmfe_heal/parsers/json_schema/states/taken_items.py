"""The arrays and objects that a set holds, by their members.

A new item is told of its rivals only once it has a first member, and then only of those that have it too. It
must know from the start of those that leave such a member no way to finish, which are usually none.
"""

from __future__ import annotations

from typing import NamedTuple

from lmfe_heal.parsers.json_schema.logic.arrays import ArrayShape
from lmfe_heal.parsers.json_schema.logic.constraints import ALWAYS, Constraint
from lmfe_heal.parsers.json_schema.logic.enums import SHAPES, Among, all_but
from lmfe_heal.parsers.json_schema.logic.formulas import Formula, both, solve
from lmfe_heal.parsers.json_schema.logic.objects import having
from lmfe_heal.parsers.json_schema.logic.values import NOTHING_WRITTEN, Position, Value, Written, kind_of

_Index = dict[tuple[Position, Value], tuple[Value, ...]]


class TakenItems(NamedTuple):
    item: Constraint
    indexes: tuple[_Index, ...] = ()
    """They merge as `runs` do."""
    known: frozenset[Value] = frozenset()
    unlike_known: Constraint = ALWAYS

    def plus(self, value: Value) -> TakenItems:
        members = _first_members(value)
        indexes, last = self.indexes, dict.fromkeys(members, (value,))
        while indexes and len(indexes[-1]) <= len(last):
            *earlier, merged = indexes
            indexes, last = tuple(earlier), merged | {key: merged.get(key, ()) + last[key] for key in last}
        taken = self._replace(indexes=(*indexes, last))
        crowded = [] if members else [value]
        for position, part in members:
            rivals, only = taken._rivals((position, part)), Among((part,))
            start = having(position, only) if type(position) is str else ArrayShape((only,), least=1)
            if not solve(both([self.item.form(kind_of(value)), start, _unlike(rivals)]), NOTHING_WRITTEN):
                crowded += rivals
        if not crowded:
            return taken
        known = self.known.union(crowded)
        return taken._replace(known=known, unlike_known=all_but(known))

    def _rivals(self, member: tuple[Position, Value]) -> list[Value]:
        return [value for index in self.indexes for value in index.get(member, ())]

    def unlike_rivals(self, written: Written) -> Formula:
        """For an item with one member so far."""
        return _unlike(self._rivals(written.members[0]))


def _first_members(value: Value) -> list[tuple[Position, Value]]:
    """Those that may be written first."""
    if type(value) is tuple:
        return [*enumerate(value[:1])]
    return [*value] if type(value) is frozenset else []


def _unlike(rivals: list[Value]) -> Formula:
    return not rivals or SHAPES[kind_of(rivals[0])](excluded=frozenset(rivals))
