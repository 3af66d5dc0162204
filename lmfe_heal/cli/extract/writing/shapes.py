"""The shape of a schema's values, as far as a table has a use for it. What has no one shape is text."""

from collections.abc import Iterator
from typing import Any, Literal, TypeAlias
from urllib.parse import unquote

Kind = Literal["text", "quote", "boolean", "integer", "number", "float"]
"""A "number" has exact digits, and a "float" has already been through a float."""
Shape: TypeAlias = "Kind | list[Shape] | dict[str, Shape]"

_MOST_PARTS = 2000
"""References can spell out far more fields than a schema has bytes."""
_DEEPEST = 16
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


def shape_of(document: Any, *, has_floats: bool) -> Shape:
    return _Reader(document, "float" if has_floats else "number").shape([document], ())


class _Reader:
    def __init__(self, document: Any, fraction: Kind) -> None:
        self._document, self._fraction = document, fraction
        self._parts = 0

    def shape(self, schemas: list[Any], around: tuple[int, ...]) -> Shape:
        """For a value that one or more of these describe, inside the schemas whose ids are `around`."""
        self._parts += 1
        found = list(self._with_branches(schemas))
        types = {name for schema in found for name in _types(schema)} - {"null"}
        if types == {"boolean"}:
            return "boolean"
        if types and types <= {"integer", "number"}:
            return self._fraction if "number" in types else "integer"
        is_recursive = any(id(schema) in around for schema in found)
        if self._parts < _MOST_PARTS and len(around) < _DEEPEST and not is_recursive:
            if types == {"object"}:
                members: dict[str, list[Any]] = {}
                holders = [schema for schema in found if isinstance(schema.get("properties"), dict)]
                for holder in holders:
                    for key, member in holder["properties"].items():
                        members.setdefault(key, []).append(member)
                around = (*around, *map(id, holders))
                return {key: self.shape(each, around) for key, each in members.items()} or "text"
            if types == {"array"} and not any("prefixItems" in schema for schema in found):
                holders = [schema for schema in found if isinstance(schema.get("items"), dict)]
                if holders:
                    return [self.shape([each["items"] for each in holders], (*around, *map(id, holders)))]
        return "quote" if any(schema.get("x-quote") for schema in found) else "text"

    def _with_branches(self, schemas: list[Any]) -> Iterator[dict[str, Any]]:
        pending, seen = schemas[::-1], set()
        while pending:
            if isinstance(schema := pending.pop(), dict) and id(schema) not in seen:
                seen.add(id(schema))
                yield schema
                lists = [schema.get(keyword) for keyword in ("allOf", "anyOf", "oneOf")]
                branches = [branch for each in lists if isinstance(each, list) for branch in each]
                branches += [self._target(schema.get("$ref")), schema.get("then"), schema.get("else")]
                pending += reversed(branches)

    def _target(self, reference: Any) -> Any:
        """Only of a pointer into the same document."""
        if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
            return None
        target = self._document
        for key in unquote(reference).split("/")[1:]:
            target = (
                target.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
            )
        return target


def _types(schema: dict[str, Any]) -> list[str]:
    if declared := schema.get("type"):
        return [str(name).lower() for name in (declared if isinstance(declared, list) else [declared])]
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    if isinstance(values, list):
        return [_TYPES.get(type(value), "any") for value in values]
    return ["object"] if "properties" in schema else ["array"] if "items" in schema else []
