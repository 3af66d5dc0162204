"""The characters that a schema or a pattern spells out."""

from collections.abc import Iterable
from typing import Any

WHITESPACE = " \t\n\r"


def named_in_schemas(schemas: Iterable[Any]) -> set[str]:
    named, pending, seen = set(WHITESPACE + "\\"), [*schemas], set()
    for part in pending:
        if isinstance(part, str):
            named.update(part)
        elif isinstance(part, dict | list | tuple) and id(part) not in seen:
            seen.add(id(part))
            pending += [*part, *part.values()] if isinstance(part, dict) else part
            if isinstance(part, dict) and isinstance(pattern := part.get("pattern"), str):
                named.update(named_in_pattern(pattern.removeprefix("^").removesuffix("$")))
    return named


def named_in_pattern(pattern: str) -> Iterable[str]:
    """With its ranges and escapes spelled out, as far as interegular reads it."""
    import interegular

    try:
        symbols = interegular.parse_pattern(pattern).get_alphabet(interegular.REFlags(0))
    except (interegular.Unsupported, interegular.InvalidSyntax):
        return pattern + WHITESPACE
    return [symbol for symbol in symbols if isinstance(symbol, str)]
