"""What a generation gives back."""

from typing import Any, Literal

from lmfe_heal.generation.trace import TraceStep
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.recognizer import Recognizer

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
    trace: list[TraceStep] | None
    """What happened at each token, if `trace=True` was asked for."""

    def __init__(
        self,
        *,
        text: str = "",
        completion: str = "",
        finish_reason: FinishReason,
        trace: list[TraceStep] | None = None,
        _parser: Recognizer | None = None,
        _obstacle: Exception | None = None,
    ) -> None:
        self.text = text
        self.completion = completion
        self.finish_reason = finish_reason
        self.error = _obstacle if finish_reason == "error" else None
        self.trace = trace
        self._parser = _parser
        self._obstacle = _obstacle

    @cached_property
    def value(self) -> Any:
        """An instance of the schema's type, plain data, or the text. Raises after "length" or "error"."""
        if self._obstacle is not None:
            raise self._obstacle
        return self.text if self._parser is None else self._parser.value(self.text)

    @property
    def reasoning(self) -> str | None:
        """What the model wrote before its answer, under a `ThinkingParser`. It may be cut off."""
        return None if self._parser is None else self._parser.reasoning(self.text)

    def __repr__(self) -> str:
        error = "" if self.error is None else f", error={self.error!r}"
        return f"Result(text={self.text!r}, finish_reason={self.finish_reason!r}{error})"


def unless_failed(result: Result) -> Result:
    if result.error is not None:
        raise result.error
    return result
