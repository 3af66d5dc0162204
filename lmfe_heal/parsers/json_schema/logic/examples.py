"""Values that satisfy a constraint."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from lmfe_heal.parsers.json_schema.logic.constraints import Constraint, of_kinds
from lmfe_heal.parsers.json_schema.logic.enums import all_but
from lmfe_heal.parsers.json_schema.logic.values import (
    ARRAY,
    ATOMS,
    CONTAINERS,
    NUMBER,
    STRING,
    Value,
    count_parts,
)
from lmfe_heal.parsers.metering import check_search, check_time, search_limit


def examples(constraint: Constraint, limit: int) -> list[Value]:
    """Different values that satisfy it: `limit` of them, unless there are fewer."""
    found: list[Value] = constraint.derived.get(examples, [])
    if len(found) < limit:
        found = constraint.derived[examples] = list(islice(_each_example(constraint), limit))
    return found[:limit]


def _each_example(constraint: Constraint) -> Iterator[Value]:
    for kind in (STRING, NUMBER):
        if constraint.form(kind):
            yield from constraint.scalars(kind).examples()
    yield from (atom for kind, atom in ATOMS.items() if constraint.form(kind))
    # Each remainder is kept, so that a recursive schema meets the same objects and its proof ends.
    rest = constraint & of_kinds(CONTAINERS) if constraint.possible_kinds() & ~CONTAINERS else constraint
    while rest.is_satisfiable():
        check_time()
        if (example := rest.derived.get("example")) is None:
            kind = rest.derived.get("first kind") or rest.first_kind()
            plan = rest.plan(kind)
            assert plan is not None
            members = plan()
            check_search(count_parts(tuple(members), search_limit()))  # Hashing it visits them all.
            value = tuple([item for _, item in members]) if kind == ARRAY else frozenset(members)
            example = rest.derived.setdefault("example", (value, rest & all_but((value,))))
        value, rest = example
        yield value
