"""The terms and small schemas that the other modules build with."""

from collections.abc import Mapping
from typing import Any

Core = Mapping[str, Any]
"""One of pydantic's core schemas, which say how it really validates."""

Json = dict[str, Any]
"""A JSON Schema."""

BOUNDS = {"ge": (False, False), "gt": (False, True), "le": (True, False), "lt": (True, True)}
"""Whether each is an upper bound, and whether it is strict."""

WRAPPERS = ("function-after", "function-before", "function-wrap", "default", "custom-error")


class Unenforceable(Exception):
    """Its text says why, and how to rewrite the type. The reader reports it with a pointer."""


def nothing() -> Json:
    """`false`, as a dict: pydantic and users' hooks expect one."""
    return {"type": []}


def matching(*patterns: str) -> Json:
    """The strings that match each pattern from end to end."""
    first, *others = [{"pattern": f"^(?:{pattern})$"} for pattern in patterns]
    return {"type": "string", **first, **({"allOf": others} if others else {})}


def both(first: Json, second: Json) -> Json:
    return {"allOf": [first, second]} if first and second else first or second


def choices_of(union: Core) -> list[Core]:
    choices = union["choices"]
    if isinstance(choices, dict):
        return list(choices.values())
    return [choice[0] if isinstance(choice, tuple) else choice for choice in choices]


def function_of(core: Core) -> Any:
    return core["function"]["function"] if core["type"].startswith("function-") else None


def is_built_in(function: Any) -> bool:
    """Whether a validator is pydantic's own, not the user's."""
    return str(getattr(function, "__module__", "")).startswith("pydantic.")
