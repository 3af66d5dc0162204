"""Conditions on an object."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, count, islice
from typing import NamedTuple

from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.json_schema.logic.constraints import ALWAYS, NEVER, Constraint
from lmfe_heal.parsers.json_schema.logic.enums import SHAPES, Among, all_but
from lmfe_heal.parsers.json_schema.logic.examples import examples
from lmfe_heal.parsers.json_schema.logic.formulas import Formula, Plan, Shape, both, either, solve
from lmfe_heal.parsers.json_schema.logic.key_regions import KeyPattern, regions, unused_keys
from lmfe_heal.parsers.json_schema.logic.strings import tighter
from lmfe_heal.parsers.json_schema.logic.values import OBJECT, Value, Written
from lmfe_heal.parsers.metering import charge, check_search, check_time, search_limit
from lmfe_heal.parsers.regex.charset import is_writable
from lmfe_heal.parsers.regex.language import Language


class Rule(NamedTuple):
    """A constraint on the value of each key that is not `exempt`, and matches all of `matching`,
    and none of `missing`."""

    constraint: Constraint
    exempt: Mapping[str, object] | frozenset[str] = frozenset()
    matching: tuple[KeyPattern, ...] = ()
    missing: tuple[KeyPattern, ...] = ()

    def may_cover_unnamed(self, key: str) -> bool:
        return all(pattern.maybe.matches(key) for pattern in self.matching) and not any(
            pattern.surely.matches(key) for pattern in self.missing
        )

    def surely_covers(self, key: str) -> bool:
        return (
            key not in self.exempt
            and all(pattern.surely.matches(key) for pattern in self.matching)
            and not any(pattern.maybe.matches(key) for pattern in self.missing)
        )


@dataclass(eq=False)
class ObjectShape(Shape):
    named: Mapping[str, Constraint] = field(default_factory=dict)
    rules: tuple[Rule, ...] = ()
    """Each holds for every key that it covers."""
    required: frozenset[str] = frozenset()
    least: int = 0
    most: int | None = None
    somes: tuple[Rule, ...] = ()
    """Each must hold for some key to come."""
    excluded: frozenset[Value] = frozenset()
    declared: tuple[str, ...] | None = None
    invited: tuple[KeyPattern, ...] = ()
    """The undeclared keys that the schema speaks of, and so means to allow."""

    _admits_required = False
    """Whether that has been proved. With thousands of keys it is too dear to do again after each."""

    def __post_init__(self) -> None:
        charge(500 + 60 * (len(self.named) + len(self.required) + len(self.excluded)))
        self.compares_values = bool(self.excluded)

    @staticmethod
    def of_value(members: frozenset[tuple[str, Value]]) -> ObjectShape:
        named = {key: Among((value,)) for key, value in sorted(members, key=lambda member: member[0])}
        return ObjectShape(named, (Rule(NEVER, named),), frozenset(named))

    def merge(self, other: ObjectShape) -> ObjectShape:
        named = dict(self.named)
        for key, constraint in other.named.items():
            named[key] = named.get(key, ALWAYS) & constraint
        declared = self.declared if other.declared is None else (*(self.declared or ()), *other.declared)
        return ObjectShape(
            named,
            _joined(self.rules, other.rules),
            self.required | other.required,
            max(self.least, other.least),
            tighter(self.most, other.most),
            _joined(self.somes, other.somes),
            self.excluded | other.excluded,
            declared and tuple(dict.fromkeys(declared)),
            self.invited + other.invited,
        )

    def value(self, key: str) -> Constraint:
        constraint = self.named.get(key, ALWAYS)
        for rule in self.rules:
            if key not in rule.exempt and (
                not (rule.matching or rule.missing) or rule.may_cover_unnamed(key)
            ):
                constraint &= rule.constraint
        return constraint

    def admits(self, key: str) -> bool:
        return self.value(key).is_satisfiable() and is_writable(key)

    @cached_property
    def names(self) -> Mapping[str, object]:
        """The keys that it treats in a way of their own. The others differ only by `patterns`."""
        exempt = [rule.exempt for rule in self.rules + self.somes if rule.exempt is not self.named]
        if not self.excluded and not any(exempt) and self.required <= self.named.keys():
            return self.named
        excluded = (key for value in self.excluded for key, _ in value)
        return dict.fromkeys(chain(self.named, sorted(chain(self.required, excluded, *exempt))))

    @cached_property
    def admitted_names(self) -> frozenset[str]:
        """Not for use inside a proof, where a key may only seem impossible."""
        return frozenset(filter(self.admits, self.names))

    @cached_property
    def patterns(self) -> tuple[KeyPattern, ...]:
        return tuple(
            dict.fromkeys(p for rule in self.rules + self.somes for p in rule.matching + rule.missing)
        )

    def closes(self, written: Written) -> bool:
        return (
            self.required <= written.keys
            and self.least <= written.size
            and (self.most is None or written.size <= self.most)
            and not self.somes
            and not (self.excluded and frozenset(written.members) in self.excluded)
        )

    def questions(self, position: str, written: Written) -> Iterable[Constraint]:
        return [
            self.value(position),
            *[some.constraint for some in self.somes if some.surely_covers(position)],
        ]

    def answered(self, position: str, written: Written, question: Constraint, holds: bool | None) -> Formula:
        if not holds:
            return question is not self.value(position) and self
        left = tuple(
            some for some in self.somes if some.constraint is not question or not some.surely_covers(position)
        )
        return self if len(left) == len(self.somes) else replace(self, somes=left)

    def is_closed(self) -> bool:
        """A quick test that it admits no key but its `names`."""
        return any(rule.constraint is NEVER and not (rule.matching or rule.missing) for rule in self.rules)

    def is_roomy(self) -> bool:
        """Whether adding a key that fits can never get in the way of finishing."""
        return self.most is None and not self.somes and not self.excluded

    def free_member(self, position: str, written: Written) -> Constraint | None:
        return self.value(position) if self.is_roomy() else None

    def implies(self, other: ObjectShape) -> bool:
        if other.rules or other.least or other.most is not None or other.excluded:
            return False
        return (
            not other.somes
            and other.required <= self.required
            and all(self.value(key).is_within(constraint) for key, constraint in other.named.items())
        )

    def without_passed_rivals(self, written: Written) -> ObjectShape:
        """Forgets the excluded objects that this one already differs from."""
        rivals = frozenset([value for value in self.excluded if value.issuperset(written.members)])
        return self if len(rivals) == len(self.excluded) else replace(self, excluded=rivals)

    def roomy_part(self, written: Written) -> ObjectShape | None:
        """For a finishable shape: a finishable, roomy one that implies it, if one is easily found."""
        if self.most is not None or self.somes:
            return None
        if not self.excluded:
            return self
        return next((shape for shape in self._unlike_in_one_key(written) if shape.plan(written)), None)

    def is_settled(self, written: Written) -> bool:
        open_ended = self.rules or self.excluded or self.most is not None
        return not open_ended and self.named.keys() <= written.keys and self.closes(written)

    def plan(self, written: Written, steps: Iterator[int] | None = None) -> Plan | None:
        check_time()
        missing = self.required - written.keys
        room = None if self.most is None else self.most - written.size - len(missing)
        if (room is not None and room < 0) or not (self._admits_required or all(map(self.admits, missing))):
            return None
        if len(missing) == len(self.required):
            self._admits_required = True
        if self.somes:
            return self._plan_some(written, steps or count())
        wanted = max(0, self.least - written.size - len(missing))
        if wanted and ((room is not None and wanted > room) or not self._has_spare_keys(written, wanted)):
            return None

        def members() -> list[tuple[str, Value]]:
            check_search(wanted)
            keys = chain(sorted(missing), islice(self._spare_keys(written), wanted))
            return [(key, examples(self.value(key), 1)[0]) for key in keys]

        if any(value.issuperset(written.members) for value in self.excluded):
            return self.without_passed_rivals(written)._plan_avoiding(written)
        return members

    def _spare_keys(self, written: Written) -> Iterator[str]:
        """The keys that could be added besides the required ones."""
        yield from (
            key
            for key in self.names
            if key not in written.keys and key not in self.required and self.admits(key)
        )
        for region in self._open_regions(written):
            yield from unused_keys(region, self.names, written)

    def _open_regions(self, written: Written) -> Iterator[Language]:
        for region in regions(self.patterns):
            key = next(unused_keys(region, self.names, written), None)
            if key is not None and self.admits(key):
                yield region

    def _has_spare_keys(self, written: Written, wanted: int) -> bool:
        if any(region.is_infinite() for region in self._open_regions(written)):
            return True
        found = sum(1 for _ in islice(self._spare_keys(written), min(wanted, search_limit() + 1)))
        check_search(found)
        return found == wanted

    def _plan_some(self, written: Written, steps: Iterator[int]) -> Plan | None:
        """Gives a key to the first of `somes` that no required key already serves, and goes on."""
        check_search(next(steps))
        missing = self.required - written.keys
        somes = [some for some in self.somes if not any(self._serves(key, some) for key in missing)]
        rest = replace(self, somes=tuple(somes[1:]))
        if not somes:
            return rest.plan(written)
        for tried, key in enumerate(self._keys_for(somes[0], written)):
            # Before going back over every key, see whether one of the others has none at all.
            if tried == 1 and any(next(self._keys_for(some, written), None) is None for some in somes[1:]):
                break
            if plan := rest.merge(having(key, somes[0].constraint)).plan(written, steps):
                return plan
        return None

    def _serves(self, key: str, some: Rule) -> bool:
        return some.surely_covers(key) and self.value(key).is_within(some.constraint)

    def _keys_for(self, some: Rule, written: Written) -> Iterator[str]:
        """One unnamed key from each region is enough to try."""
        unnamed = (islice(unused_keys(region, self.names, written), 1) for region in regions(self.patterns))
        for key in chain(self.names, chain.from_iterable(unnamed)):
            is_free = key not in written.keys and some.surely_covers(key)
            if is_free and (self.value(key) & some.constraint).is_satisfiable():
                yield key

    def _plan_avoiding(self, written: Written) -> Plan | None:
        for shape in self._unlike_in_one_key(written):
            if plan := shape.plan(written):
                return plan
        unlike = [_unlike(dict(rival), written) for rival in self.excluded]
        solution = solve(both([replace(self, excluded=frozenset()), *unlike]), written)
        return solution and solution[1]

    def _unlike_in_one_key(self, written: Written) -> Iterator[ObjectShape]:
        """A key with a value that no excluded object has there settles them all."""
        free = replace(self, excluded=frozenset())
        for key in chain(sorted(self.required - written.keys), islice(free._spare_keys(written), 3)):
            untaken = all_but([member for value in self.excluded for name, member in value if name == key])
            yield free.merge(having(key, untaken))


SHAPES[OBJECT] = ObjectShape


def having(key: str, constraint: Constraint = ALWAYS) -> ObjectShape:
    return ObjectShape({key: constraint}, required=frozenset((key,)))


def lacking(keys: Iterable[str]) -> ObjectShape:
    return ObjectShape(dict.fromkeys(keys, NEVER))


def _unlike(rival: dict[str, Value], written: Written) -> Formula:
    """A key to come is missing or differs, or there is another."""
    differences = [
        ObjectShape({key: all_but((value,))}) for key, value in rival.items() if key not in written.keys
    ]
    return either([*differences, ObjectShape(somes=(Rule(ALWAYS, rival),))])


def _joined(first: tuple[Rule, ...], second: tuple[Rule, ...]) -> tuple[Rule, ...]:
    return first + tuple([rule for rule in second if not any(rule is mine for mine in first)])
