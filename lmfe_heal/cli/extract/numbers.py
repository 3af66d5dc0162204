"""JSON whose numbers keep their digits: 19.90 stays 19.90."""

import json
from typing import Any


class Number(float):
    """To `json.dumps` it is the nearest float, which is what the keys of results are made from."""

    def __init__(self, digits: str) -> None:
        self.digits = digits


def to_json(value: Any) -> str:
    """As `json.dumps` lays it out. Raises `ValueError` for a float that is not finite."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{to_json(key)}: {to_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(to_json, value)) + "]"
    return value.digits if isinstance(value, Number) else _encode(value)


def to_text(value: Any) -> str:
    """For a prompt or a cell."""
    return "" if value is None else value if isinstance(value, str) else to_json(value)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
