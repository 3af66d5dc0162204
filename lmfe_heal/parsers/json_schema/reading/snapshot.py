"""A parser's own copy of its schema, which the caller's later changes don't reach."""

import pickle
from contextlib import suppress
from typing import Any

from lmfe_heal.parsers.limits import past_limit
from lmfe_heal.parsers.metering import running


class Snapshot:
    """It is kept as a pickle, which is ten times as quick to make as a deep copy, and tells the size."""

    __slots__ = ("_original", "_pickled")

    def __init__(self, document: Any, registry: dict[str, Any]) -> None:
        self._pickled = b""
        # An annotation may hold anything. If the fault lies in a keyword, reading the schema will name it.
        with suppress(AttributeError, RecursionError, TypeError, pickle.PicklingError):
            self._pickled = pickle.dumps((document, registry))
        self._original = None if self._pickled else (document, registry)
        check_size(len(self._pickled))

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, Snapshot) and b"" != self._pickled == other._pickled)

    def __hash__(self) -> int:
        return hash(self._pickled)

    @property
    def is_a_copy(self) -> bool:
        return self._original is None

    def load(self) -> tuple[Any, dict[str, Any]]:
        """The document and the registry."""
        return self._original or pickle.loads(self._pickled)


def check_size(size: int) -> None:
    limit = running.job.limits.max_schema_bytes
    if size > limit:
        raise past_limit(f"the schema has {size} bytes", "max_schema_bytes", limit)
