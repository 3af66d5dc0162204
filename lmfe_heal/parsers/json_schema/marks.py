"""Which values of a finished output stand under a keyword, such as `x-quote`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lmfe_heal.parsers.json_schema.logic.constraints import Constraint, conjuncts
from lmfe_heal.parsers.json_schema.logic.enums import allows
from lmfe_heal.parsers.json_schema.logic.schemas import Keywords, Schema
from lmfe_heal.parsers.json_schema.logic.values import kind_of
from lmfe_heal.parsers.json_schema.reading.literals import constant
from lmfe_heal.parsers.metering import check_time

Path = tuple[str | int, ...]


def marked(keyword: str, constraint: Constraint, data: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The scalars in `data`, which the constraint allows, that a subschema with this keyword applies to."""
    check_time()
    for schema in conjuncts(constraint):
        if not isinstance(schema, Schema):
            continue
        if keyword in schema.keywords and not isinstance(data, dict | list):
            yield path, data
        for part in _in_place(schema.keywords, data):
            yield from marked(keyword, part, data, path)
        members = (
            data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
        )
        for position, member in members:
            for part in _of_member(schema.keywords, position, member):
                yield from marked(keyword, part, member, (*path, position))


def _in_place(keywords: Keywords, data: Any) -> Iterator[Constraint]:
    yield from keywords.get("references", ())
    yield from keywords.get("allOf", ())
    for name in ("anyOf", "oneOf"):
        if name in keywords:
            value = constant(data)
            branches = [branch for branch in keywords[name] if branch.possible_kinds() & kind_of(value)]
            yield from (branch for branch in branches if len(branches) == 1 or allows(branch, value))
    if "if" in keywords:
        name = "then" if allows(keywords["if"], constant(data)) else "else"
        yield from [keywords[name]] if name in keywords else ()
    for name in ("dependentSchemas", "dependencies") if isinstance(data, dict) else ():
        needed = [part for key, part in keywords.get(name, {}).items() if key in data]
        yield from (part for part in needed if isinstance(part, Constraint))


def _of_member(keywords: Keywords, position: str | int, member: Any) -> list[Constraint]:
    if isinstance(position, int):
        found = [*keywords.get("prefixItems", ())[position : position + 1]]
        others = ("items", "unevaluatedItems")
    else:
        found = [
            part for name, part in keywords.get("patternProperties", ()) if name.surely.matches(position)
        ]
        found += [keywords["properties"][position]] if position in keywords.get("properties", ()) else []
        others = ("additionalProperties", "unevaluatedProperties")
    found = found or [keywords[name] for name in others if name in keywords][:1]
    if (
        isinstance(position, int)
        and "contains" in keywords
        and allows(keywords["contains"], constant(member))
    ):
        found.append(keywords["contains"])
    return found
