"""An argument that has both our name and lm-format-enforcer's."""

from __future__ import annotations

from typing import Any

from lmfe_heal.errors import UsageError


def either(**by_name: Any) -> Any:
    """The one that was given, or None."""
    given = [value for value in by_name.values() if value is not None]
    if len(given) > 1:
        raise UsageError(f"{' and '.join(by_name)} are two names for one argument; pass only one")
    return given[0] if given else None
