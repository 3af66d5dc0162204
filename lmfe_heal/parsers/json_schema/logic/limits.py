"""Bounds on the reasoning about one schema."""

from __future__ import annotations

from lmfe_heal.errors import LimitError

MAX_SEARCH = 20_000
"""Steps in one search for a way to finish an array or an object."""

MAX_ALTERNATIVES = 10_000
"""Ways to satisfy one string or number that can't be merged."""


def search_too_long() -> LimitError:
    return LimitError(
        "the schema's conditions take too long to reconcile", limit="MAX_SEARCH", value=MAX_SEARCH
    )


def check_alternatives(count: int) -> None:
    if count > MAX_ALTERNATIVES:
        raise LimitError(
            "a value has too many alternatives", limit="MAX_ALTERNATIVES", value=MAX_ALTERNATIVES
        )
