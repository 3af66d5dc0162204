"""What pydantic checks in Python functions, of which its own schema says little or nothing."""

from collections.abc import Callable
from functools import partial
from typing import Any

from lmfe_heal.parsers.json_schema.reading.python_types import parts
from lmfe_heal.parsers.json_schema.reading.python_types.parts import Core, Unenforceable

_LENGTHS = {"min_length", "max_length"}
_CONSTRAINTS = {*parts.BOUNDS, *_LENGTHS, "multiple_of", "max_digits", "decimal_places"}
_ORDERED = {"int", "float", "decimal", "fraction", "date", "time", "datetime", "timedelta"}
_SIZED = {"str", "bytes", "url", "multi-host-url", "list", "tuple", "set", "frozenset", "deque", "dict"}

_BEYOND_A_GRAMMAR = {
    "PathType": "whether a path exists can't be enforced; use Path, with a validator of your own",
    "PaymentCardNumber": "a card's check digit can't be enforced; use a pattern, and a validator of your own",
    "pattern_bytes_validator": "JSON can't spell a pattern of bytes; use re.Pattern[str]",
    "import_string": "ImportString would import whatever the model writes; use a Literal of the names",
}


def refuse_beyond_a_grammar(core: Core) -> None:
    function = parts.function_of(core)
    if parts.is_built_in(function):
        reason = _BEYOND_A_GRAMMAR.get(getattr(function, "__qualname__", "").partition(".")[0])
        if reason:
            raise Unenforceable(reason)


def late_constraint(core: Core) -> tuple[str, Any] | None:
    """A `Field` constraint that follows a validator or a union, and so has a function of its own."""
    function = parts.function_of(core)
    if isinstance(function, partial) and parts.is_built_in(function.func):
        return next((pair for pair in function.keywords.items() if pair[0] in _CONSTRAINTS), None)
    return None


def constrained(core: Core, name: str, limit: Any, resolve: Callable[[Core], Core]) -> Core:
    """A copy of `core` with the constraint moved onto the types within it."""
    core = {key: value for key, value in resolve(core).items() if key != "ref"}
    kind, push = core["type"], partial(constrained, name=name, limit=limit, resolve=resolve)
    if core.get("custom_error_type") == "byte_size":
        return push(parts.choices_of(core)[-1])
    if kind == "union":
        return {**core, "choices": [push(choice) for choice in parts.choices_of(core)]}
    if kind in (*parts.WRAPPERS, "nullable"):
        if name in _LENGTHS and hasattr(getattr(parts.function_of(core), "__self__", None), "encoder"):
            limit = 4 * (limit // 3 if name == "max_length" else (limit + 4) // 3)  # It counts decoded bytes.
        return {**core, "schema": push(core["schema"], limit=limit)}
    if kind in ("lax-or-strict", "json-or-python"):
        variants = core.keys() & {"lax_schema", "strict_schema", "json_schema"}
        # A secret's metadata would put back the schema without the constraint.
        return {**core, "metadata": {}, **{variant: push(core[variant]) for variant in variants}}
    if kind == "chain":
        return {**core, "steps": [push(core["steps"][0]), *core["steps"][1:]]}
    if kind == "none":
        return core
    if kind not in (_SIZED if name in _LENGTHS else _ORDERED):
        raise Unenforceable(
            f"{name} can't be enforced on this type; put it on a plain type, or in a validator"
        )
    if core.get(name) is not None and name == "multiple_of":
        limit *= core[name]
    elif core.get(name) is not None:
        limit = (max if name in ("ge", "gt", "min_length") else min)(limit, core[name])
    return {**core, name: limit, f"late_{name}": True}
