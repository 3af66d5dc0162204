"""Floats, decimals and fractions, as JSON numbers and in quotes."""

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

from lmfe_heal.parsers.json_schema.format_grammars import either
from lmfe_heal.parsers.json_schema.reading.drafts import DECIMAL
from lmfe_heal.parsers.json_schema.reading.python_types import parts
from lmfe_heal.parsers.json_schema.reading.python_types.parts import BOUNDS, Core, Json, matching
from lmfe_heal.parsers.json_schema.reading.python_types.ranges import FRACTION, signed

_KEYWORDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_FLOAT_DIGITS = 15
EXACT_INTEGERS = 2**53
_INEXACT_MULTIPLES = 4_000_000  # Up to here, rounding stays within the 1e-9 that pydantic forgives.
_MAX_ENDINGS = 200
_MAX_DENOMINATOR = 20

WHOLE = "(?:0|[1-9][0-9]{0,63})"
_SHORT = rf"(?:0|[1-9][0-9]{{0,20}}){FRACTION}(?:e[-+]?[0-9]{{1,2}})?"
COMPLEX = f"-?{_SHORT}(?:j|[-+]{_SHORT}j)?"
BYTE_SIZE = r"[0-9]{1,15}(?:\.[0-9]{1,15})? ?(?:[KMGTPEkmgtpe]i?)?[Bb]"


def _bounds(core: Core) -> list[tuple[str, Any]]:
    """Those that are finite. An infinite one that excludes everything stays, for the reader to refuse."""
    given = [(name, core[name]) for name in BOUNDS if core.get(name) is not None]
    return [(name, bound) for name, bound in given if bound != (math.inf if BOUNDS[name][0] else -math.inf)]


def _exact(number: Any) -> Fraction:
    return Fraction(str(number))


def _within(core: Core, *, binary: bool = False) -> Json:
    """A bound that no float equals moves inward. With `binary`, a float stands for its binary value."""
    written: Json = {}
    for name, bound in _bounds(core):
        inward, exact, nearest = -1 if BOUNDS[name][0] else 1, _exact(bound), float(bound)
        is_outside = inward * ((Fraction(nearest) if binary else _exact(nearest)) - exact) < 0
        # A long integer passes as an integer, and is then rounded onto the bound.
        if is_outside or (BOUNDS[name][1] and abs(nearest) >= EXACT_INTEGERS):
            nearest = math.nextafter(nearest, inward * math.inf)
        written[_KEYWORDS[name]] = nearest
    return written


def _below(limit: int | float) -> Json:
    return {"exclusiveMinimum": -limit, "exclusiveMaximum": limit}


def integer(core: Core) -> Json:
    written = {_KEYWORDS[name]: bound for name, bound in _bounds(core)}
    step = {"multipleOf": abs(core["multiple_of"])} if core.get("multiple_of") else {}
    return {"type": "integer", **written, **step}


def real(core: Core) -> Json:
    written = {"type": "number", **_within(core)}
    if not core.get("multiple_of"):
        return written
    step = abs(float(core["multiple_of"]))
    exact = Fraction(step)
    limit = EXACT_INTEGERS // exact.denominator if exact == _exact(step) else _INEXACT_MULTIPLES
    return {**written, "multipleOf": step, "allOf": [_below(limit)]}


def _places(step: Decimal) -> int:
    return max(0, -int(step.normalize().as_tuple().exponent))


def _layouts(core: Core) -> list[tuple[int | None, int | None]]:
    """The ways to share out the digits: the most before the point, and the most after it."""
    digits, places = core.get("max_digits"), core.get("decimal_places")
    if digits is None:
        return [(None, places)]
    if places is None:
        return [(digits - after, after) for after in range(digits + 1)]
    return [(max(0, digits - places), min(digits, places))]


def decimal(core: Core) -> Json:
    layouts: list[Json] = []
    for before, after in _layouts(core):
        layout: Json = {} if after is None else {"multipleOf": float(f"1e-{after}")}
        if before is not None:
            layout |= _below(10**before)
        layouts.append(layout if before != 0 else {**layout, "not": {"const": 0}})  # 0 has a whole digit.
    number = parts.both({"type": "number", **_within(core)}, {"anyOf": layouts} if any(layouts) else {})
    if core.get("multiple_of"):
        step = Decimal(str(core["multiple_of"]))
        # pydantic may read a JSON number as a float first.
        number = parts.both(number, {"multipleOf": step, **_below(10 ** (_FLOAT_DIGITS - _places(step)))})
    try:
        return {"anyOf": [number, in_quotes(core)], DECIMAL: True}
    except parts.Unenforceable:
        return {"anyOf": [number], DECIMAL: True}


def in_quotes(core: Core) -> Json:
    """A number as a string, which is how a `Decimal` is dumped and how any number is written as a key."""
    if core["type"] == "int":
        patterns = [f"0|-?(?!0){WHOLE}"]
    elif core["type"] == "float":
        patterns = [f"-?{WHOLE}{FRACTION}", rf"-?[0-9.]{{1,{_FLOAT_DIGITS + 1}}}"]
    else:
        patterns = ["-?" + either(*[_layout_pattern(*layout) for layout in _layouts(core)])]
    patterns += [signed(Decimal(str(bound)), *BOUNDS[name]) for name, bound in _bounds(core)]
    if core.get("multiple_of"):
        step = Decimal(str(core["multiple_of"]))
        size = 6 if core["type"] == "float" else _FLOAT_DIGITS
        patterns += [_multiples(step), rf"-?[0-9]{{1,{size}}}(?:\.[0-9]{{1,{_places(step) + 4}}})?"]
    return matching(*patterns)


def _layout_pattern(before: int | None, after: int | None) -> str:
    fraction = "" if after == 0 else rf"(?:\.[0-9]{{1,{after or 64}}})"
    if before == 0:
        return f"0{fraction}"
    whole = WHOLE if before is None else f"(?:0|[1-9][0-9]{{0,{before - 1}}})"
    return f"{whole}{fraction}?" if fraction else whole


def _multiples(step: Decimal) -> str:
    """Only steps that divide a power of ten, as the last few digits then decide."""
    places = _places(step)
    units = int(step.scaleb(places))
    size = next((size for size in range(20) if 10**size % units == 0), None)
    if size is None or 10**size // units > _MAX_ENDINGS:
        raise parts.Unenforceable(
            f"multiples of {step} can't be enforced in a key; check them in a validator"
        )
    forms = []
    for ending in range(0, 10**size, units):
        digits = f"{ending:0{size}}"[:size].rjust(places, "?")
        whole, fraction = digits[: len(digits) - places], digits[len(digits) - places :].rstrip("0")
        short = f"|{int(whole)}" if whole else ""
        if fraction.strip("?"):
            tail = r"\." + fraction.replace("?", "[0-9]") + "0*"
        else:
            tail = rf"(?:\.[0-9]{{0,{len(fraction)}}}0*)?"
        forms.append(f"(?:[0-9]*{whole}{short}){tail}")
    return "-?" + either(*forms)


def fraction(core: Core) -> Json:
    number = {"type": "number", **_within(core, binary=True)}
    if not _bounds(core):
        return {"anyOf": [number, {"type": "string", "format": "fraction"}]}
    forms = []
    for denominator in range(1, _MAX_DENOMINATOR + 1):
        tail = f"/{denominator}" if denominator > 1 else ""
        patterns = [f"-?{WHOLE}{tail}"]
        for name, bound in _bounds(core):
            upper, strict = BOUNDS[name]
            scaled = Fraction(bound) * denominator
            numerator = math.floor(scaled) if upper != strict else math.ceil(scaled)
            patterns.append(signed(Decimal(numerator), upper, strict) + tail)
        forms.append(matching(*patterns))
    return {"anyOf": [number, *forms]}
