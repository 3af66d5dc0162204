"""Checks of the arguments that parsers take."""

from typing import Any

from lmfe_heal.errors import UsageError


def either(**by_name: Any) -> Any:
    """Of an argument that has both our name and lm-format-enforcer's, the one that was given, or None."""
    given = [value for value in by_name.values() if value is not None]
    if len(given) > 1:
        raise UsageError(f"{' and '.join(by_name)} are two names for one argument; pass only one")
    return given[0] if given else None


def checked_text(text: object, option: str, *, may_be_empty: bool = False) -> str:
    if not isinstance(text, str) or not (text or may_be_empty):
        raise UsageError(f"{option} must be {'a' if may_be_empty else 'a non-empty'} str, not {text!r:.80}")
    utf8(text, option)
    return text


def utf8(text: str, what: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise UsageError(f"{what} has a lone surrogate at offset {error.start}, which is not text") from None


def checked_count(count: object, option: str) -> int:
    if type(count) is not int or count < 0:
        raise UsageError(f"{option} must be a whole number, zero or more, not {count!r:.80}")
    return count
