"""The owner of one schema's constraints."""

from __future__ import annotations

from lmfe_heal.parsers.json_schema.logic.constraints import Constraint


class Graph:
    """Constraints form cycles: a schema may refer to itself, and each keeps its negation and conjunctions.

    None refers to this object. When it goes it cuts those links, so that reference counts free them all.
    """

    __slots__ = ("members", "root")

    def __init__(self, root: Constraint, members: list[Constraint]) -> None:
        self.root = root
        self.members = members
        """One for each subschema."""

    def __del__(self) -> None:
        pending = self.members
        while pending:
            constraint = pending.pop()
            if not constraint.is_long_lived:
                pending += constraint.unlink()
