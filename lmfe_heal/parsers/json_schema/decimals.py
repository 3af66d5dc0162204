"""pydantic reads a JSON number as a float, but a string exactly. So it gets each `Decimal` as a string."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from typing import Any

from lmfe_heal.parsers.json_schema.logic.constraints import Constraint
from lmfe_heal.parsers.json_schema.logic.enums import allows
from lmfe_heal.parsers.json_schema.marks import Marks, Path, fitting, members_of, of_its_kind
from lmfe_heal.parsers.json_schema.reading.drafts import DECIMAL
from lmfe_heal.parsers.json_schema.reading.literals import constant


class WrittenFloat(float):
    """A float that remembers its digits."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


class _Decimals(Marks):
    def in_choice(self, branches: Sequence[Constraint], data: Any) -> dict[Path, Any]:
        """Only where the quotation marks can't make pydantic choose another member of a union."""
        chosen = fitting(branches, data)
        first, *others = [self.within(branch, data) for branch in chosen] or [{}]
        found = {path: number for path, number in first.items() if all(path in each for each in others)}
        if not found or len(chosen) == len(branches):
            return found
        quoted = _quoted(data, found)
        rivals = [branch for branch in of_its_kind(branches, quoted) if branch not in chosen]
        return {} if any(allows(rival, constant(quoted)) for rival in rivals) else found


def with_quoted_decimals(root: Constraint, text: str) -> str:
    data = json.loads(text, parse_float=WrittenFloat)
    found = _Decimals(DECIMAL, WrittenFloat).within(root, data)
    return json.dumps(_quoted(data, found)) if found else text


def _quoted(data: Any, paths: Collection[Path], path: Path = ()) -> Any:
    if not isinstance(data, dict | list):
        return data.text if path in paths else data
    members = {position: _quoted(member, paths, (*path, position)) for position, member in members_of(data)}
    return members if isinstance(data, dict) else [*members.values()]
