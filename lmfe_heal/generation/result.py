"""What a generation gives back."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from lmfe_heal.chat.replies.message import MessageReader
from lmfe_heal.chat.tools.calls import ToolCall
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
    """The whole output: the part that the prompt already held, then the completion.

    Of a chat model's reply under a schema and no tools, it is the answer alone.
    """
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
    _first_call_id: int = 0

    def __post_init__(self) -> None:
        self.error = self._obstacle if self.finish_reason == "error" else None
        self._reader, self._written = MessageReader(self._parser, self._first_call_id), self.text
        if self._reader.shows_only_the_answer:
            prefill = self.text.removesuffix(self.completion)
            self.text = self._reader.reply(self.text, is_whole=self._obstacle is None).answer or ""
            self.completion = self.text[len(prefill) :]

    @cached_property
    def value(self) -> Any:
        """An instance of the schema's type, plain data, or the text. Raises after "length" or "error"."""
        if self._obstacle is not None:
            raise self._obstacle
        parser = self._parser
        if parser is not None and self._reader.shows_only_the_answer:
            parser = parser.answer_recognizer
        return self.text if parser is None else parser.value(self.text)

    @cached_property
    def fields(self) -> Fields:
        """A `Field` for each value, by JSON pointer. Any other output is one value, at the pointer "".

        An output that was cut off has the values that it finished.
        """
        fields = written_fields(
            self._parser, self._written, self._transcript, is_whole=self._obstacle is None
        )
        if self._obstacle is None:
            with suppress(ValueError):  # The type's own validator objects, so nothing was filled in.
                fields.update(defaults_in(self.value, self._parser, self._written))
        return fields

    @property
    def reasoning(self) -> str | None:
        """What the model wrote before its answer. It may be cut off."""
        return self._reader.reply(self._written, is_whole=self._obstacle is None).reasoning

    @cached_property
    def calls(self) -> list[ToolCall]:
        """The tool calls, with the ids that they have in `to_message()`. Raises as `value` does."""
        if self._obstacle is not None:
            raise self._obstacle
        return self._reader.calls(self._written)

    def to_message(self) -> dict[str, Any]:
        """The assistant's message in OpenAI's form, to append to the chat. It may be cut off."""
        unless_failed(self)
        return self._reader.message(self._written, is_whole=self._obstacle is None)

    def __repr__(self) -> str:
        error = "" if self.error is None else f", error={self.error!r}"
        return f"Result(text={self.text!r}, finish_reason={self.finish_reason!r}{error})"


def unless_failed(result: Result) -> Result:
    if result.error is not None:
        raise result.error
    return result
