"""An output as the assistant's message, whatever parser it was held to."""

from __future__ import annotations

import secrets
from dataclasses import replace
from typing import Any

from lmfe_heal.chat.replies.notes import WrittenCall, WrittenReply
from lmfe_heal.chat.replies.recognizer import ReplyReader, ReplyRecognizer, typed_calls
from lmfe_heal.chat.tools.calls import ToolCall
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.recognizer import Recognizer

_IDS = 16**9  # Mistral's templates take only ids of nine letters and digits.


def new_call_id() -> int:
    return secrets.randbelow(_IDS)


class MessageReader:
    """Reads one output as it grows, on one thread. Ids that the model leaves out count on from `first_id`."""

    def __init__(self, parser: Recognizer | None, first_id: int) -> None:
        self.parser, self._first_id = parser, first_id
        inner = parser if parser is None or isinstance(parser, ReplyRecognizer) else parser.answer_recognizer
        self.replies = inner if isinstance(inner, ReplyRecognizer) else None

    @cached_property
    def _reader(self) -> ReplyReader:
        assert self.replies is not None
        return ReplyReader(self.replies)

    @property
    def shows_only_the_answer(self) -> bool:
        return self.replies is not None and self.replies.is_only_an_answer

    def reply(self, text: str, *, is_whole: bool) -> WrittenReply:
        if self.parser is None:
            return WrittenReply(text=text)
        if self.parser is self.replies:
            return self._reader.read(text, is_whole=is_whole)
        _, answer = self.parser.answer(text) or (None, "")
        reply = self._reader.read(answer, is_whole=is_whole) if self.replies else WrittenReply(text=answer)
        return replace(reply, reasoning=self.parser.reasoning(text))

    def calls(self, text: str) -> list[ToolCall]:
        """Those of a whole output, each with an id."""
        reply = self.reply(text, is_whole=True)
        calls = typed_calls(self.replies.known, reply) if self.replies else []
        return [replace(call, id=own) for call, own in zip(calls, self._ids(reply.calls), strict=True)]

    def message(self, text: str, *, is_whole: bool) -> dict[str, Any]:
        reply = self.reply(text, is_whole=is_whole)
        # Where the model writes ids, a call waits for its own.
        waits = self.replies is not None and self.replies.has_ids
        calls = [call for call in reply.calls if call.id or call.is_whole or not waits]
        content = reply.text if reply.answer is None else reply.answer
        message: dict[str, Any] = {"role": "assistant", "content": content or (None if calls else "")}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        for call, own in zip(calls, self._ids(calls), strict=True):
            function = {"name": call.name, "arguments": call.arguments}
            message.setdefault("tool_calls", []).append({"id": own, "type": "function", "function": function})
        return message

    def _ids(self, calls: list[WrittenCall]) -> list[str]:
        """The model's own, unless it wrote none or repeated one."""
        ids: list[str] = []
        for index, call in enumerate(calls):
            ids.append(
                call.id if call.id and call.id not in ids else f"{(self._first_id + index) % _IDS:09x}"
            )
        return ids
