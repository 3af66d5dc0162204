"""Unicode classes and case folding. They are read off the engines, so they can't drift from them."""

import re
from functools import cache, lru_cache

import numpy as np

from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.charset import CharSet
from lmfe_heal.parsers.regex.limits import spend

# Planes 4 to 13 are unassigned, and the two after 14 are for private use: no class of `re` reaches there.
_ASSIGNED = ((0, 0x40000), (0xE0000, 0xE1000))
_PROPERTY_NAME = re.compile(r"\^?[\w &=:-]+", re.ASCII)


def _text(start: int, stop: int) -> str:
    """Every code point in this range."""
    return str(np.arange(start, stop, dtype=np.uint32).view(f"U{stop - start}").item())


@cache
def python_class(name: str) -> CharSet:
    r"""What `\d`, `\s` or `\w` matches in `re`."""
    runs = re.compile(name + "+")
    return charset.of_ranges(
        (start + run.start(), start + run.end())
        for start, stop in _ASSIGNED
        for run in runs.finditer(_text(start, stop))
    )


@lru_cache(maxsize=256)
def is_property(name: str) -> bool:
    import regex  # Only patterns with a property pay for this import.

    try:
        return bool(_PROPERTY_NAME.fullmatch(name) and regex.compile(rf"\p{{{name}}}"))
    except (regex.error, OverflowError):  # It reads a name such as 1e999 as a number.
        return False


@lru_cache(maxsize=256)
def property_class(name: str) -> CharSet:
    r"""What a class such as `\p{Lu}` matches in the `regex` package."""
    import regex

    spend(2000)
    return charset.of_ranges(run.span() for run in regex.finditer(name + "+", _text(0, charset.CODE_POINTS)))


@cache
def known_to_pydantic() -> CharSet:
    """The characters that its regex engine knows. The `regex` package, and Python, may know newer ones."""
    from pydantic_core import SchemaValidator, core_schema

    all_known, none_known = (
        SchemaValidator(core_schema.str_schema(pattern=rf"^\{sign}{{Cn}}*$")).isinstance_python
        for sign in "Pp"
    )
    known, pending = [], list(charset.ANY_CHAR.ranges())
    while pending:
        start, stop = pending.pop()
        text = _text(start, stop)
        if all_known(text):
            known.append((start, stop))
        elif not none_known(text):
            middle = (start + stop) // 2
            pending += (start, middle), (middle, stop)
    return charset.of_ranges(known)


@cache
def _cased() -> tuple[str, CharSet]:
    """Every character that case folding can touch."""
    text = _text(0, 0x20000)
    blocks = [text[start : start + 128] for start in range(0, len(text), 128)]
    found: set[str] = set()
    for block in blocks:
        if block.lower() != block.upper():
            found.update(*(c + c.lower() + c.upper() for c in block if c.lower() != c.upper()))
    return "".join(found), charset.of_chars(found)


def case_folded(chars: CharSet, spelling: str, flags: int) -> CharSet:
    """`chars` as `re` matches them under IGNORECASE. `spelling` is their class in its syntax."""
    text, cased = _cased()
    if not chars & cased:
        return chars
    # `re` folds a range one character at a time, up to the end of the first plane.
    spend(10 + sum(min(stop - start, 0x10000) for start, stop in chars.ranges()) / 50)
    return (chars - cased) | charset.of_chars(re.findall(spelling, text, flags))
