"""What a generation gives back."""

from dataclasses import dataclass, field
from typing import Any, Literal

from lmfe_heal.generation.trace import TraceStep
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.recognizer import Recognizer

FinishReason = Literal["stop", "length", "closed", "error"]


@dataclass(eq=False, kw_only=True, repr=False)
class Result:
    """One finished generation."""

    text: str = ""
    """The whole output: the part that the prompt already held, then the completion."""
    completion: str = ""
    """Only what follows the prompt."""
    finish_reason: FinishReason
    error: Exception | None = field(init=False)
    """The fault, if `finish_reason` is "error"."""
    trace: list[TraceStep] | None = None
    """What happened at each token, if `trace=True` was asked for."""
    _parser: Recognizer | None = None
    _obstacle: Exception | None = None

    def __post_init__(self) -> None:
        self.error = self._obstacle if self.finish_reason == "error" else None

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
