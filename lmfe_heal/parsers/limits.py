"""What a schema, a pattern or a grammar may cost."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields

from lmfe_heal.errors import LimitError, UsageError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Past one of these, `LimitError` is raised. Its `limit` is the name here, in capitals."""

    max_schema_bytes: int = 8 << 20
    """The size of a schema with its registry."""

    max_schema_parts: int = 150_000
    """Subschemas, listed keys and enum values."""

    max_schema_depth: int = 200
    """Subschemas within subschemas. A reference starts again from the top."""

    max_references: int = 50_000
    """References followed, with each copy that dynamic ones make; and subschemas searched for an anchor."""

    max_pattern_length: int = 50_000
    max_pattern_depth: int = 100

    max_pattern_work: int = 150_000
    """Terms that are made to build a pattern, or to answer one question about it."""

    max_alternatives: int = 10_000
    """Ways to go on that are alive at once, and can't be merged."""

    max_search: int = 20_000
    """Steps in one search for a way to finish an array or an object."""

    max_step_seconds: float = 1.25
    """The calling thread's CPU time, to build a parser, to make a mask or to take a token."""

    max_grammar_bytes: int = 512 << 10
    """The size of a grammar with its imports."""

    max_grammar_parts: int = 50_000
    """Symbols in a grammar's rules, with templates written out; and the same for its terminals."""

    max_source_length: int = 1_000_000
    """Characters in the text that quotes come from."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if type(value) not in (int, type(field.default)) or not value > 0:
                raise UsageError(f"{field.name} must be a positive {field.type}, not {value!r:.60}")


def limits_from_environment() -> Limits:
    try:
        return Limits(**json.loads(os.environ.get("LMFE_HEAL_LIMITS") or "{}"))
    except (TypeError, ValueError) as error:
        raise UsageError(f"LMFE_HEAL_LIMITS must be a JSON object of the fields of Limits: {error}") from None


DEFAULT_LIMITS = limits_from_environment()
"""For the parsers that are given none."""


def checked_limits(limits: object) -> Limits:
    if limits is None:
        return DEFAULT_LIMITS
    if not isinstance(limits, Limits):
        raise UsageError(f"limits must be a Limits, such as Limits(max_step_seconds=5), not {limits!r:.60}")
    return limits


def widest(each: Iterable[Limits | None]) -> Limits | None:
    """The limits for several parsers that run as one, which must refuse nothing that a part would do."""
    distinct = {limits for limits in each if limits is not None}
    if len(distinct) < 2:
        return next(iter(distinct), None)
    values = map(max, *map(astuple, distinct))
    return Limits(**{field.name: value for field, value in zip(fields(Limits), values, strict=True)})


def past_limit(what: str, name: str, value: float) -> LimitError:
    advice = f"to allow it, pass limits=Limits({name}=...), or set that in LMFE_HEAL_LIMITS"
    return LimitError(f"{what}; {advice}", limit=name.upper(), value=value)
