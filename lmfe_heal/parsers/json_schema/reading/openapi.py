"""OpenAPI 3.0's dialect of JSON Schema, in its own spelling and in that of Gemini's SDKs."""

from typing import Any

from pydantic.alias_generators import to_snake

from lmfe_heal.parsers.json_schema.reading.drafts import DEFAULT

_SPELLINGS = {
    **{to_snake(name): name for name in (*DEFAULT.keywords, "propertyOrdering")},
    **{"type_": "type", "format_": "format", "ref": "$ref", "x-nullable": "nullable"},
}
_COUNTS = [end + what for end in ("min", "max") for what in ("Length", "Items", "Properties")]


def respelled(schema: dict[str, Any]) -> dict[str, Any]:
    """One subschema in JSON Schema's spelling, but for `nullable`. Those inside it stay as they are."""
    # The SDKs dump what is unset as None, and 64-bit integers as strings.
    found = {
        _SPELLINGS.get(name, name): value
        for name, value in schema.items()
        if value is not None or name in ("const", "default")
    }
    found |= {name: _integer(found[name]) for name in _COUNTS if name in found}
    if isinstance(found.get("type"), str):
        found["type"] = found["type"].lower()
        if found["type"] == "type_unspecified":
            del found["type"]
    if found.get("type") == "integer" and isinstance(found.get("enum"), list):
        found["enum"] = [*map(_integer, found["enum"])]
    order, properties = found.get("propertyOrdering"), found.get("properties")
    if isinstance(order, list) and isinstance(properties, dict):
        first = {key: properties[key] for key in order if isinstance(key, str) and key in properties}
        found["properties"] = first | properties
    return found


def _integer(value: Any) -> Any:
    is_spelled = isinstance(value, str) and len(value) <= 20 and value.removeprefix("-").isdecimal()
    return int(value) if is_spelled else value
