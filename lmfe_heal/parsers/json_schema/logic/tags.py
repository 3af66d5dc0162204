"""Tagged unions. Their branches exclude each other, so `oneOf` need not negate each against all the rest."""

from __future__ import annotations

from collections.abc import Sequence

from lmfe_heal.parsers.json_schema.logic.constraints import Constraint
from lmfe_heal.parsers.json_schema.logic.values import Value


def are_tagged_apart(branches: Sequence[Constraint]) -> bool:
    """Whether some key that all require has a list of values in each, and no value is in two lists."""
    tags = [_tags(branch) for branch in branches]
    for key in set(tags[0]).intersection(*tags[1:]):
        values = [value for own in tags for value in set(own[key])]
        if len(set(values)) == len(values):
            return True
    return False


def _tags(branch: Constraint) -> dict[str, tuple[Value, ...]]:
    tags = {}
    for keywords in branch.conjoined_keywords():
        for key in keywords.get("properties", {}).keys() & keywords.get("required", ()):
            for own in keywords["properties"][key].conjoined_keywords():
                if listed := own.get("const") or own.get("enum"):
                    tags[key] = listed
    return tags
