"""A grammar's text, for saying where a fault is."""

from typing import NoReturn

from lmfe_heal.errors import GrammarError


class Source:
    def __init__(self, text: str) -> None:
        self.text = text

    def position(self, offset: int) -> tuple[int, int]:
        """The line and the column, both from 1."""
        return self.text.count("\n", 0, offset) + 1, offset - self.text.rfind("\n", 0, offset)

    def fail(self, reason: str, offset: int) -> NoReturn:
        raise GrammarError(reason, *self.position(offset)) from None
