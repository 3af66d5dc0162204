"""What a generation gives back."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from lmfe_heal.generation.confidence import Transcript
from lmfe_heal.generation.fields import Fields, defaults_in, written_fields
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
    _transcript: Transcript | None = None
    _prompt_tokens: int = 0
    _completion_tokens: int = 0

    def __post_init__(self) -> None:
        self.error = self._obstacle if self.finish_reason == "error" else None

    @cached_property
    def value(self) -> Any:
        """An instance of the schema's type, plain data, or the text. Raises after "length" or "error"."""
        if self._obstacle is not None:
            raise self._obstacle
        return self.text if self._parser is None else self._parser.value(self.text)

    @cached_property
    def fields(self) -> Fields:
        """A `Field` for each value, by JSON pointer. Any other output is one value, at the pointer "".

        An output that was cut off has the values that it finished.
        """
        fields = written_fields(self._parser, self.text, self._transcript, is_whole=self._obstacle is None)
        if self._obstacle is None:
            with suppress(ValueError):  # The type's own validator objects, so nothing was filled in.
                fields.update(defaults_in(self.value, self._parser, self.text))
        return fields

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
