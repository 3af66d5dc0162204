"""The owner of one schema's constraints."""

from __future__ import annotations

from lmfe_heal.parsers.json_schema.logic.constraints import Constraint

CONSTRAINT_SIZE = 700


class Graph:
    """Constraints form cycles: a schema may refer to itself, and each keeps its negation and conjunctions.

    None refers to this object. When it goes it cuts those links, so that reference counts free them all.
    """

    __slots__ = ("_first_own", "_lender", "members", "root")

    def __init__(
        self, root: Constraint, members: list[Constraint], lender: Graph | None = None, first_own: int = 0
    ) -> None:
        """Constraints with a serial below `first_own` are the `lender`'s, or outlive every graph."""
        self._lender, self._first_own = lender, first_own
        self.root = root
        self.members = members
        """One for each subschema."""

    def __del__(self) -> None:
        pending = self.members
        while pending:
            constraint = pending.pop()
            if constraint.serial >= self._first_own:
                pending += constraint.unlink()
