"""A generation as it grows."""

import threading
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import cache
from queue import SimpleQueue
from typing import Any

from lmfe_heal.chat.replies.message import MessageReader
from lmfe_heal.chat.tools.calls import ToolCall, ToolReply
from lmfe_heal.errors import GenerationError
from lmfe_heal.generation.result import Result, unless_failed
from lmfe_heal.generation.row import Row
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.recognizer import Recognizer


@dataclass(eq=False, kw_only=True, repr=False)
class Update:
    """An output so far. Its text is whole characters, and later updates only add to it."""

    text: str
    """The part that the prompt already held, then the completion."""
    completion: str
    """Only what follows the prompt."""
    delta: str
    """What this update adds to the completion."""
    result: Result | None
    """None but in the last update."""
    _parser: Recognizer | None
    _growing: tuple[MessageReader, str] | None = None
    """The stream's reader, and all that the model has written."""

    def __post_init__(self) -> None:
        self._reader, self._written = self._growing or (MessageReader(self._parser, 0), self.text)

    @cached_property
    def value(self) -> Any:
        """The value so far, or None before any. At the end it is the result's, unless that was cut off."""
        if self.result is not None and self.result.finish_reason != "length":
            return self.result.value
        from lmfe_heal.generation.partial import partial_value  # pydantic is slow to import.

        replies = self._reader.replies
        if replies is None:
            return partial_value(self._parser, self._written)
        reply = self._reader.reply(self._written, is_whole=False)
        if replies.wanted.answer and not reply.calls:
            return partial_value(replies.wanted.answer, reply.answer) if reply.answer else None
        calls = [
            ToolCall(name=call.name, arguments=partial_value(_any_json(), call.arguments) or {}, id=call.id)
            for call in reply.calls
        ]
        return ToolReply(content=reply.text, calls=calls) if replies.known else self.text

    @property
    def reasoning(self) -> str | None:
        """The reasoning so far."""
        if self.result is not None:
            return self.result.reasoning
        return self._reader.reply(self._written, is_whole=False).reasoning

    @cached_property
    def message(self) -> dict[str, Any]:
        """`Result.to_message()` so far. Its texts and its list of calls only grow at their ends."""
        if self.result is not None:
            return self.result.to_message()
        return self._reader.message(self._written, is_whole=False)

    def __repr__(self) -> str:
        end = "" if self.result is None else f", finish_reason={self.result.finish_reason!r}"
        return f"Update(text={self.text!r}, delta={self.delta!r}{end})"


@cache
def _any_json() -> JsonRecognizer:
    return JsonRecognizer()


class Feed:
    """Carries one row's text from the engine to a reader. The engine never waits for the reader."""

    def __init__(self) -> None:
        self._deltas: SimpleQueue[str | None] = SimpleQueue()
        self._row: Row | None = None
        self._sent = 0
        self._received = ""
        self._shown = 0
        self._is_abandoned = False

    def follow(self, rows: list[Row]) -> None:
        for row in rows:
            self._row, row.on_token = row, self._send
            self._reader = MessageReader(row.seam.parser, row.first_call_id)
            self._send()

    def waiting(self) -> Iterator[Update]:
        """For a reader on the engine's own thread."""
        while not self._deltas.empty():
            yield self._receive(self._deltas.get() or "")

    def last(self, result: Result) -> Update:
        assert self._row is not None
        unless_failed(result)
        return self._receive(self._row.completion()[len(self._received) :], result)

    def from_thread(self, generate: Callable[[], Result]) -> Generator[Update, None, None]:
        """Runs a blocking engine beside the reader, so a slow or idle reader holds up no other call."""
        outcome: list[Result | BaseException] = []

        def work() -> None:
            try:
                outcome.append(generate())
            except BaseException as error:
                outcome.append(error)
            self._deltas.put(None)

        worker = threading.Thread(target=work, name="lmfe-heal stream")
        worker.start()
        try:
            while (delta := self._deltas.get()) is not None:
                yield self._receive(delta)
        finally:
            self._is_abandoned = True
            if worker is not threading.current_thread():  # The collector may close a stream on any thread.
                worker.join()
        if isinstance(outcome[0], BaseException):
            raise outcome[0]
        yield self.last(outcome[0])

    def _send(self) -> None:
        row = self._row
        assert row is not None
        if self._is_abandoned:
            row.fail(GenerationError("the stream was closed"))
        # The last token's text goes with the result.
        if not row.is_finished and (delta := row.completion()[self._sent :]):
            self._sent += len(delta)
            self._deltas.put(delta)

    def _receive(self, delta: str, result: Result | None = None) -> Update:
        assert self._row is not None
        self._received += delta
        prefill, reader = self._row.healed.prefill, self._reader
        text = written = prefill + self._received
        if reader.shows_only_the_answer:
            text = result.text if result else reader.reply(written, is_whole=False).answer or ""
        completion = text[len(prefill) :]
        delta, self._shown = completion[self._shown :], len(completion)
        return Update(
            text=text,
            completion=completion,
            delta=delta,
            result=result,
            _parser=reader.parser,
            _growing=(reader, written),
        )
