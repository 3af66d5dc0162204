"""Which values of a finished output stand under a keyword, such as `x-quote`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from lmfe_heal.parsers.json_schema.logic.constraints import Constraint, conjuncts
from lmfe_heal.parsers.json_schema.logic.enums import allows
from lmfe_heal.parsers.json_schema.logic.schemas import Keywords, Schema
from lmfe_heal.parsers.json_schema.logic.values import ARRAY, OBJECT, kind_of
from lmfe_heal.parsers.json_schema.reading.literals import constant
from lmfe_heal.parsers.metering import check_time

Path = tuple[str | int, ...]


class Marks:
    """Finds the scalars of one type to which a subschema with a keyword applies."""

    def __init__(self, keyword: str, kind: type) -> None:
        self._keyword, self._kind = keyword, kind

    def within(self, constraint: Constraint, data: Any) -> dict[Path, Any]:
        """The constraint must allow `data`."""
        found: dict[Path, Any] = {}
        for schema in conjuncts(constraint) if isinstance(data, dict | list | self._kind) else ():
            if not isinstance(schema, Schema):
                continue
            check_time()
            keywords = schema.keywords
            if self._keyword in keywords and isinstance(data, self._kind):
                return {(): data}
            for part in _in_place(keywords, data):
                found |= self.within(part, data)
            for name in keywords.keys() & ("anyOf", "oneOf"):
                found |= self.in_choice(keywords[name], data)
            for position, member in members_of(data):
                for part in _of_member(keywords, position, member):
                    found |= {(position, *path): value for path, value in self.within(part, member).items()}
        return found

    def in_choice(self, branches: Sequence[Constraint], data: Any) -> dict[Path, Any]:
        return {
            p: value for branch in fitting(branches, data) for p, value in self.within(branch, data).items()
        }


def members_of(data: Any) -> Iterator[tuple[str | int, Any]]:
    yield from data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()


def of_its_kind(branches: Sequence[Constraint], data: Any) -> list[Constraint]:
    kind = OBJECT if isinstance(data, dict) else ARRAY if isinstance(data, list) else kind_of(constant(data))
    return [branch for branch in branches if branch.possible_kinds() & kind]


def fitting(branches: Sequence[Constraint], data: Any) -> list[Constraint]:
    """Those that allow `data`, if it is known that one does."""
    if len(branches := of_its_kind(branches, data)) < 2:
        return branches
    value = constant(data)
    return [branch for branch in branches if allows(branch, value)]


def _in_place(keywords: Keywords, data: Any) -> Iterator[Constraint]:
    yield from keywords.get("references", ())
    yield from keywords.get("allOf", ())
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
