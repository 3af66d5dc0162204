"""The values of the keywords that hold no subschema, checked and put in the form that the logic uses."""

import math
from decimal import Decimal
from typing import Any, NoReturn

from lmfe_heal.parsers.json_schema.logic import values
from lmfe_heal.parsers.json_schema.logic.numbers import Number, exact
from lmfe_heal.parsers.json_schema.logic.values import ATOMS, Value
from lmfe_heal.parsers.json_schema.reading.faults import Fault
from lmfe_heal.parsers.metering import check_time

INTEGER = values.ALL_KINDS + 1
"""A bit beside the kinds, for the type `integer`."""

TYPES = {
    "null": values.NULL,
    "boolean": values.TRUE | values.FALSE,
    "string": values.STRING,
    "number": values.NUMBER,
    "integer": INTEGER,
    "array": values.ARRAY,
    "object": values.OBJECT,
}

_MAX_INTEGER_BITS = 4096


def unexpected(value: Any, wanted: str) -> Fault:
    is_huge = isinstance(value, int) and value.bit_length() > _MAX_INTEGER_BITS  # Its repr may raise.
    shown = type(value).__name__ if is_huge or isinstance(value, dict | list | tuple) else f"{value!r:.60}"
    fault = Fault(f"expected {wanted}, found {shown}")
    fault.found = value
    return fault


def refusal(reason: str) -> NoReturn:
    raise Fault(reason)


def types(value: Any) -> int:
    bits = 0
    for name in value if isinstance(value, list | tuple) else (value,):
        if name == "function":
            raise Fault('this is a tool\'s definition; pass its "parameters", which are the schema')
        if not isinstance(name, str) or name not in TYPES:
            fault = unexpected(name, f"one of {', '.join(TYPES)}")
            if isinstance(name, str) and name.lower() in TYPES:
                fault.reason += '; for Gemini\'s spelling, pass dialect="openapi"'
            raise fault
        bits |= TYPES[name]
    return bits


def number(value: Any) -> Number:
    if isinstance(value, Decimal) and value.is_finite() and math.isfinite(value):
        rounded = int(value) if value == value.to_integral_value() else float(value)
        if exact(rounded) != value:
            raise Fault(f"{value} has more digits than a float keeps; round it")
        return rounded
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, int) and not isinstance(value, bool):
        if value.bit_length() > _MAX_INTEGER_BITS:
            raise Fault(f"an integer may have {_MAX_INTEGER_BITS} bits at most")
        return int(value)
    raise unexpected(value, "a finite number")


def step(value: Any) -> Number:
    if number(value) <= 0:
        raise unexpected(value, "a number above zero")
    return number(value)


def bound_or_flag(value: Any) -> Number | bool:
    return value if isinstance(value, bool) else number(value)


def count(value: Any) -> int:
    if number(value) < 0 or value % 1:
        raise unexpected(value, "a whole number, zero or more")
    return int(value)


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise unexpected(value, "true or false")
    return value


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise unexpected(value, "a string")
    return value


def listed(value: Any) -> list[Any] | tuple[Any, ...]:
    if not isinstance(value, list | tuple):
        raise unexpected(value, "a list")
    return value


def mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise unexpected(value, "an object")
    for key in value:
        if not isinstance(key, str):
            raise unexpected(key, "a string as a key")
    return value


def names(value: Any) -> frozenset[str]:
    if isinstance(value, bool):
        raise unexpected(value, "a list of keys, on the object that must have them")
    return frozenset(map(text, listed(value)))


def names_by_key(value: Any) -> dict[str, frozenset[str]]:
    return {key: names(needed) for key, needed in mapping(value).items()}


def constant(value: Any) -> Value:
    if isinstance(value, str):
        return str.__str__(value)  # A subclass, such as a string enum's member, becomes its plain text.
    if value is None or isinstance(value, bool):
        return ATOMS[values.NULL if value is None else values.TRUE if value else values.FALSE]
    check_time()  # Lists that share their members may be far larger than they look.
    if isinstance(value, list | tuple):
        return tuple(map(constant, value))
    if isinstance(value, dict):
        return frozenset([(key, constant(member)) for key, member in mapping(value).items()])
    if isinstance(value, int | float | Decimal):
        return number(value)
    raise unexpected(value, "a JSON value")


def constants(value: Any) -> tuple[Value, ...]:
    return tuple([member if type(member) is str else constant(member) for member in listed(value)])
