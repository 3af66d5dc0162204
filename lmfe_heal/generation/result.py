"""What a generation gives back."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Literal

from lmfe_heal.parsers.protocol import Parser

FinishReason = Literal["stop", "length", "closed", "error"]


class Result:
    """One finished generation."""

    text: str
    """The whole output: the part that the prompt already held, then the completion."""
    completion: str
    """Only what follows the prompt."""
    finish_reason: FinishReason
    error: Exception | None
    """The fault, if `finish_reason` is "error"."""

    def __init__(
        self,
        *,
        text: str = "",
        completion: str = "",
        finish_reason: FinishReason,
        _parser: Parser | None = None,
        _obstacle: Exception | None = None,
    ) -> None:
        self.text = text
        self.completion = completion
        self.finish_reason = finish_reason
        self.error = _obstacle if finish_reason == "error" else None
        self._parser = _parser
        self._obstacle = _obstacle

    @cached_property
    def value(self) -> Any:
        """An instance of the schema's type, plain data, or the text. Raises after "length" or "error"."""
        if self._obstacle is not None:
            raise self._obstacle
        return self.text if self._parser is None else self._parser._value(self.text)

    def __repr__(self) -> str:
        error = "" if self.error is None else f", error={self.error!r}"
        return f"Result(text={self.text!r}, finish_reason={self.finish_reason!r}{error})"
