"""A schema with quotes, read once for any number of sources."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lmfe_heal.caching import SHARED, shared_cache
from lmfe_heal.parsers.json_schema.logic.constraints import Constraint, conjuncts, next_serial
from lmfe_heal.parsers.json_schema.logic.graph import CONSTRAINT_SIZE, Graph
from lmfe_heal.parsers.json_schema.logic.schemas import Schema
from lmfe_heal.parsers.json_schema.logic.values import STRING
from lmfe_heal.parsers.json_schema.quotes.source import Source
from lmfe_heal.parsers.json_schema.reading.reader import Rules, read_schema
from lmfe_heal.parsers.json_schema.reading.snapshot import Snapshot
from lmfe_heal.parsers.limits import Limits


class Template:
    """Which values are possible depends on the source, so each subschema that holds a quote is read anew.
    The others are the template's own, with all that outputs have worked out for them."""

    def __init__(self, snapshot: Snapshot, rules: Rules) -> None:
        self._documents, self._rules = snapshot.load(), rules
        root, library, self.warnings, quotes = read_schema(*self._documents, rules)
        self.has_quotes = bool(quotes)
        by_scope = {key: scope.constraints for key, scope in library.scopes.items()}
        self._graph = Graph(root, library.close())
        holders = _holders(quotes, self._graph.members)
        self._known = {
            key: {identity: found for identity, found in constraints.items() if found not in holders}
            for key, constraints in by_scope.items()
        }
        SHARED.charge(CONSTRAINT_SIZE * len(self._graph.members))

    def graph_for(self, source: Source) -> Graph:
        """Raises `SchemaError` if the source has nothing for a quote that must be written."""
        first = next_serial()
        root, library, _, quotes = read_schema(*self._documents, self._rules, source, self._known)
        for quote in quotes:
            quote.form(STRING)  # Builds its index now, so that no step has to.
        return Graph(root, library.close(), self._graph, first)


@shared_cache(32)
def template_of(snapshot: Snapshot, rules: Rules, limits: Limits) -> Template:
    return Template(snapshot, rules)


def _holders(quotes: list[Constraint], members: list[Constraint]) -> set[Constraint]:
    """The quotes, and the subschemas that they stand in."""
    outer: dict[Constraint, list[Constraint]] = {}
    pending, seen = [*members], set(members)
    for constraint in pending:
        for inner in _constraints_in(constraint.keywords if isinstance(constraint, Schema) else ()):
            outer.setdefault(inner, []).append(constraint)
            if inner not in seen:
                seen.add(inner)
                pending.append(inner)
    holders, pending = set(quotes), [*quotes]
    for constraint in pending:
        fresh = set(outer.get(constraint, ())) - holders
        holders |= fresh
        pending += fresh
    return holders


def _constraints_in(value: Any) -> Iterator[Constraint]:
    if isinstance(value, Constraint):
        yield from conjuncts(value)
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _constraints_in(part)
