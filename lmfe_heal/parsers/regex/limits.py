"""What one pattern may cost."""

from __future__ import annotations

from lmfe_heal.errors import LimitError

MAX_PATTERN_LENGTH = 100_000
MAX_PATTERN_DEPTH = 100
MAX_PATTERN_WORK = 100_000
"""Terms that one question about a language may visit."""


class Budget:
    """The work left for one question."""

    __slots__ = ("left",)

    def __init__(self, share: float = 1) -> None:
        self.left = share * MAX_PATTERN_WORK

    def spend(self, work: int) -> None:
        self.left -= work
        if self.left < 0:
            raise too_complex()


def too_complex() -> LimitError:
    return LimitError(
        "a pattern has too many states to search; lower its repeat counts or drop a lookaround",
        limit="max_pattern_work",
        value=MAX_PATTERN_WORK,
    )
