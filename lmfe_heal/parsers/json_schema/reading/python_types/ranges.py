"""Patterns for the texts that lie on one side of a bound. Another pattern must check their form."""

import re
from collections.abc import Callable
from decimal import Decimal

from lmfe_heal.parsers.json_schema.format_grammars import either

FRACTION = r"(?:\.[0-9]+)?"
_NO_TEXT = r"[^\s\S]"


def fixed_width(bound: str, upper: bool, strict: bool) -> str:
    """For texts laid out like `bound`, with any fraction. The first digit that differs decides."""
    whole, _, fraction = bound.partition(".")
    fraction = fraction.rstrip("0")
    forms = []
    for index, char in enumerate(whole):
        if char.isdigit() and (digits := _digits_past(char, upper)):
            forms.append(whole[:index] + digits + re.sub("[0-9]", "[0-9]", whole[index + 1 :]) + FRACTION)
    for index, char in enumerate(fraction):
        head = rf"{whole}\.{fraction[:index]}"
        if digits := _digits_past(char, upper):
            forms.append(f"{head}{digits}[0-9]*")
        if upper:
            forms.append(head if index else whole)
    if not upper:
        forms.append(rf"{whole}\.{fraction}0*[1-9][0-9]*")
    if not strict:
        forms.append(rf"{whole}\.{fraction}0*" if fraction else rf"{whole}(?:\.0+)?")
    return either(*forms) if forms else _NO_TEXT


def _digits_past(digit: str, upper: bool) -> str:
    low, high = (0, int(digit) - 1) if upper else (int(digit) + 1, 9)
    return f"[{low}-{high}]" if low <= high else ""


def unsigned(bound: Decimal, upper: bool, strict: bool) -> str:
    """For decimals with no sign, exponent or leading zero."""
    text = f"{bound:f}"
    size = len(text.partition(".")[0])
    same_size = fixed_width(text, upper, strict)
    if not upper:
        return either(same_size, f"[0-9]{{{size + 1},}}{FRACTION}")
    return either(same_size, f"[0-9]{{1,{size - 1}}}{FRACTION}") if size > 1 else same_size


def signed(
    bound: Decimal, upper: bool, strict: bool, magnitude: Callable[[Decimal, bool, bool], str] = unsigned
) -> str:
    """For an optional minus and then a magnitude."""
    size = bound.copy_abs()
    if (bound < 0 if upper else bound > 0) or (strict and not bound):
        return "-" * upper + magnitude(size, False, strict)
    towards_zero = magnitude(size, True, strict)
    return either("-.*", towards_zero) if upper else either("[^-].*", f"-{towards_zero}")
