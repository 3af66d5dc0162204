"""Results as a reply, and updates as the chunks of a stream."""

import secrets
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from lmfe_heal.generation.result import Result
from lmfe_heal.generation.streaming import Update
from lmfe_heal.serving.openai.bodies import Body, CompletionBody

Data = dict[str, Any]

_TEXTS = ("reasoning_content", "content")


class Reply(ABC):
    _id_prefix: str
    _object: str
    _chunk_object: str

    def __init__(self, body: Body, model: str) -> None:
        self._body = body
        self._head = {"id": self._id_prefix + secrets.token_hex(12), "created": int(time.time())}
        self._head["model"] = model

    def whole(self, results: Sequence[Result]) -> Data:
        choices = [
            self._choice(index, self._output(index, result), result) for index, result in enumerate(results)
        ]
        return self._head | {"object": self._object, "choices": choices, "usage": self._usage(results)}

    def chunks(self, index: int, update: Update) -> list[Data]:
        """The reason for the end has a chunk of its own, as some clients read nothing else in it."""
        choices = [self._choice(index, growth) for growth in self._growth(index, update)]
        if update.result:
            choices.append(self._choice(index, self._nothing(), update.result))
        return [self._chunk([choice]) for choice in choices]

    def last_chunks(self, results: Sequence[Result]) -> list[Data]:
        return [self._chunk([], self._usage(results))] if self._body.stream_options.include_usage else []

    @abstractmethod
    def _output(self, index: int, result: Result) -> Data: ...

    @abstractmethod
    def _growth(self, index: int, update: Update) -> list[Data]:
        """What a choice has gained since its last update."""

    @abstractmethod
    def _nothing(self) -> Data: ...

    def _finish_reason(self, result: Result) -> str:
        return "length" if result.finish_reason == "length" else "stop"

    def _chunk(self, choices: list[Data], usage: Data | None = None) -> Data:
        chunk = self._head | {"object": self._chunk_object, "choices": choices}
        return chunk | {"usage": usage} if self._body.stream_options.include_usage else chunk

    def _choice(self, index: int, output: Data, result: Result | None = None) -> Data:
        choice = {"index": index, **output, "logprobs": None, "finish_reason": None}
        if result is None:
            return choice
        ours: Data = {"text": result.text, "finish_reason": result.finish_reason}
        if self._body.confidence or self._body.source is not None:
            ours["fields"] = {pointer: asdict(field) for pointer, field in result.fields.items()}
        return choice | {"finish_reason": self._finish_reason(result), "lmfe_heal": ours}

    def _usage(self, results: Sequence[Result]) -> Data:
        """A prompt counts once, however many choices it has."""
        read = sum(result._prompt_tokens for result in results[:: self._body.n])
        written = sum(result._completion_tokens for result in results)
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def reply_to(body: Body, model: str) -> Reply:
    return _CompletionReply(body, model) if isinstance(body, CompletionBody) else _ChatReply(body, model)


class _CompletionReply(Reply):
    _id_prefix = "cmpl-"
    _object = _chunk_object = "text_completion"

    def __init__(self, body: CompletionBody, model: str) -> None:
        super().__init__(body, model)
        prompts = [prompt for prompt in body.prompts() for _ in range(body.n)]
        self._to_echo = dict(enumerate(prompts)) if body.echo else {}

    def _output(self, index: int, result: Result) -> Data:
        return {"text": self._to_echo.get(index, "") + result.completion}

    def _growth(self, index: int, update: Update) -> list[Data]:
        text = self._to_echo.pop(index, "") + update.delta
        return [{"text": text}] if text else []

    def _nothing(self) -> Data:
        return {"text": ""}


class _ChatReply(Reply):
    _id_prefix = "chatcmpl-"
    _object, _chunk_object = "chat.completion", "chat.completion.chunk"

    def __init__(self, body: Body, model: str) -> None:
        super().__init__(body, model)
        self._sent: defaultdict[int, Data] = defaultdict(dict)

    def _output(self, index: int, result: Result) -> Data:
        return {"message": _with_both_names(_without_prefill(result.to_message(), result))}

    def _growth(self, index: int, update: Update) -> list[Data]:
        message = _without_prefill(update.message, update)
        before, self._sent[index] = self._sent[index], message
        opening = [] if before else [{"role": "assistant", "content": ""}]
        delta = _with_both_names(_added(before, message))
        return [{"delta": each} for each in (*opening, delta) if each]

    def _nothing(self) -> Data:
        return {"delta": {}}

    def _finish_reason(self, result: Result) -> str:
        reason = super()._finish_reason(result)
        return "tool_calls" if reason == "stop" and result.to_message().get("tool_calls") else reason


def _without_prefill(message: Data, output: Result | Update) -> Data:
    """A continued message gives only what is new."""
    if not (known := len(output.text) - len(output.completion)):
        return message
    starts = {name: output.text.rfind(message[name]) for name in _TEXTS if message.get(name)}
    return message | {name: message[name][known - at :] for name, at in starts.items() if 0 <= at < known}


def _added(before: Data, after: Data) -> Data:
    """A message only grows at the ends of its texts, and of its list of calls."""
    delta: Data = {name: (after.get(name) or "")[len(before.get(name) or "") :] for name in _TEXTS}
    known, delta["tool_calls"] = before.get("tool_calls", ()), []
    for index, call in enumerate(after.get("tool_calls", ())):
        if index >= len(known):
            delta["tool_calls"].append({"index": index, **call})
        elif rest := call["function"]["arguments"][len(known[index]["function"]["arguments"]) :]:
            delta["tool_calls"].append({"index": index, "function": {"arguments": rest}})
    return {name: value for name, value in delta.items() if value}


def _with_both_names(message: Data) -> Data:
    """Clients differ on what the reasoning is called."""
    reasoning = message.get("reasoning_content")
    return message if reasoning is None else message | {"reasoning": reasoning}
