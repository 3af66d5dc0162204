"""JSON whose numbers keep their digits, such as 19.90. To `json.dumps` they are only floats."""

import json
from typing import Any

from lmfe_heal.parsers.json_schema.decimals import WrittenFloat


def to_json(value: Any) -> str:
    """As `json.dumps` lays it out. Raises `ValueError` for a float that is not finite."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{to_json(key)}: {to_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(to_json, value)) + "]"
    return value.text if isinstance(value, WrittenFloat) else _encode(value)


def to_text(value: Any) -> str:
    """For a prompt or a cell."""
    return "" if value is None else value if isinstance(value, str) else to_json(value)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
