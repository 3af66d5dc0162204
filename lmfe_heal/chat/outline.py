"""A JSON Schema as a list of fields. Shown the schema's own JSON, a small model copies it into its answer."""

import json
from collections.abc import Iterator
from typing import Any

_DEFINITIONS = ("$defs", "definitions")
_CHOICES = {"anyOf": "either", "oneOf": "either", "allOf": "also"}
_NOT_FACTS = {"$comment", "$id", "$schema", "title", "description", *_DEFINITIONS, *_CHOICES}


def outline(schema: Any) -> str:
    root, *parts = _lines("value", schema, "")
    if isinstance(schema, dict) and schema.get("properties") and _facts(schema) in ([], ["object"]):
        lines = ["Answer with JSON that has these fields:", *(part.removeprefix("  ") for part in parts)]
        if isinstance(schema.get("description"), str):
            lines.insert(0, schema["description"])
    else:
        lines = ["Answer with one JSON value:", root, *parts]
    groups = [_mapping(schema.get(name)) for name in _DEFINITIONS] if isinstance(schema, dict) else []
    named = [line for group in groups for name, part in group.items() for line in _lines(name, part, "")]
    return "\n".join([*lines, "Where:", *named] if named else lines)


def _lines(label: str, schema: Any, indent: str, *, is_optional: bool = False) -> Iterator[str]:
    if not isinstance(schema, dict):
        schema = {"type": "anything" if schema else "not allowed"}
    facts = ", ".join([*_facts(schema), *["optional"] * is_optional])
    title = str(schema.get("title", ""))
    is_title_new = title.lower().replace(" ", "_") != label.lower()  # pydantic makes one from each name.
    meaning = " ".join(str(schema.get("description") or title * is_title_new).split())
    yield f"{indent}- {label}" + f" ({facts})" * bool(facts) + f": {meaning}" * bool(meaning)

    indent += "  "
    for key, part in _mapping(schema.get("properties")).items():
        yield from _lines(key, part, indent, is_optional=key not in _required(schema))
    if isinstance(schema.get("items"), dict):
        yield from _lines("each item", schema["items"], indent)
    for keyword, word in _CHOICES.items():
        for part in schema[keyword] if isinstance(schema.get(keyword), list) else ():
            yield from _lines(word, part, indent)


def _facts(schema: dict[str, Any]) -> list[str]:
    """The type, then as JSON each keyword that gets no line of its own."""
    facts: list[str] = []
    for keyword, value in schema.items():
        if keyword == "type":
            facts[:0] = [" or ".join(map(str, value)) if isinstance(value, list) else str(value)]
        elif keyword == "$ref" and str(value).startswith(tuple(f"#/{name}/" for name in _DEFINITIONS)):
            facts.append(value.split("/", 2)[2])
        elif not _is_shown_otherwise(keyword, value, schema):
            facts.append(f"{keyword}: {json.dumps(value, ensure_ascii=False, default=str)}")
    return facts


def _is_shown_otherwise(keyword: str, value: Any, schema: dict[str, Any]) -> bool:
    if keyword == "required":
        return all(key in _mapping(schema.get("properties")) for key in _required(schema))
    if keyword == "additionalProperties":
        return value is False
    return keyword in _NOT_FACTS or (keyword in ("properties", "items") and isinstance(value, dict))


def _required(schema: dict[str, Any]) -> list[Any]:
    required = schema.get("required")
    return required if isinstance(required, list) else []


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
