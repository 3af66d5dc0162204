"""Turns what the user asked for into rows."""

from __future__ import annotations

import random
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from lmfe_heal.chat.describing import instruction_for
from lmfe_heal.chat.encoding import encode_chat
from lmfe_heal.chat.messages import (
    Message,
    chat_prefill,
    checked_message,
    is_chat,
    is_continued,
    with_instruction,
)
from lmfe_heal.chat.replies.recognizer import ReplyRecognizer
from lmfe_heal.chat.replies.settling import Settlement, parser_of_tools
from lmfe_heal.errors import Error, UsageError
from lmfe_heal.generation.engine import Model, Options, as_list
from lmfe_heal.generation.result import Result, unless_failed
from lmfe_heal.generation.row import Probe, Row
from lmfe_heal.healing import Healed, heal
from lmfe_heal.healing.exact import Weighing
from lmfe_heal.healing.modes import parse_mode
from lmfe_heal.healing.prompt import Prompt as EncodedPrompt
from lmfe_heal.parsers.public.arguments import checked_count
from lmfe_heal.parsers.public.schemas import recognizer_for_schema
from lmfe_heal.parsers.recognizer import Recognizer

Prompt = str | Sequence[int] | Sequence[Message]


@dataclass(frozen=True, kw_only=True)
class Request:
    """Everything about a generation but its prompt, its schema and its sampler settings."""

    max_tokens: int = 1024
    heal: str | int = "auto"
    prefill: str = "auto"
    special_tokens: bool = False
    on_limit: str = "cut"
    describe: bool = False
    skip_forced: bool = True
    trace: bool = False
    confidence: bool = False
    source: str | None = None
    stop: str | int | Sequence[str | int] | None = None
    tools: Any = None
    tool_choice: str | Mapping[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    chat_template_kwargs: Mapping[str, Any] | None = None
    max_reasoning_tokens: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.max_tokens, int) or self.max_tokens < 1:
            raise UsageError(f"max_tokens must be a positive integer, not {self.max_tokens!r}")
        if self.on_limit not in ("cut", "close"):
            raise UsageError(f'on_limit must be "cut" or "close", not {self.on_limit!r}')
        parse_mode(self.heal)
        if self.max_reasoning_tokens is not None:
            checked_count(self.max_reasoning_tokens, "max_reasoning_tokens")

    def input_ids(self, healed: Healed, model: Model) -> list[int]:
        if healed.input_ids:
            return list(healed.input_ids)
        if model.start_token_id is None:
            raise UsageError("the prompt is empty, and the model has no start token")
        return [model.start_token_id]

    def row(self, healed: Healed, model: Model) -> Row:
        row = Row(
            healed,
            input_ids=self.input_ids(healed, model),
            max_tokens=self.max_tokens,
            context_length=model.context_length,
            closes=self.on_limit == "close",
            skip_forced=self.skip_forced,
            trace=self.trace,
            confidence=self.confidence,
        )
        row.stop_at(as_list(self.stop))
        return row

    def healed(
        self, prompt: Any, parser: Recognizer | None, model: Model, calls: ReplyRecognizer | None = None
    ) -> Healed:
        """`calls` is the parser of its tools, which a batch makes only once."""
        vocabulary, prefill = model.vocabulary, self.prefill
        reply = Settlement(model, calls, parser, self.chat_template_kwargs, self.max_reasoning_tokens)
        instruction = instruction_for(parser) if self.describe else None
        if is_chat(prompt):
            # A chat is always told of tools.
            is_told = not instruction or (parser is not None and parser.tools)
            messages = prompt if is_told else with_instruction(prompt, instruction or "")
            example = reply.example_call()
            ids = encode_chat(messages, model, reply.tools, self.chat_template_kwargs, example)
            prefill = chat_prefill(messages, parser, prefill, EncodedPrompt(ids, vocabulary))
            parser = self._with_source(reply.parser(ids, is_chat=True, begun=_begun(messages)))
            return heal(ids, vocabulary, parser, prefill=prefill, mode=self._mode)
        self._refuse_template_kwargs()
        if not isinstance(prompt, str):
            prompt = EncodedPrompt.read(prompt, vocabulary, False).ids
        parser = self._with_source(reply.parser(prompt, is_chat=False))
        if instruction:
            if not isinstance(prompt, str) or self.special_tokens:
                raise UsageError(
                    "describe needs chat messages or plain text, to know where the schema may go"
                )
            # The prefill is the user's: nothing in the schema's own text may pass for one.
            prefill = heal(prompt, vocabulary, parser, prefill=prefill, mode=0).prefill
            prompt = f"{instruction}\n\n{prompt}"
        return heal(
            prompt, vocabulary, parser, prefill=prefill, mode=self._mode, special_tokens=self.special_tokens
        )

    def healed_for_labels(self, prompt: Any, model: Model) -> Healed:
        """A chat is taken past any reasoning, to where the answer starts."""
        if is_chat(prompt):
            is_begun, kwargs = _begun(prompt), self.chat_template_kwargs
            prompt = encode_chat(prompt, model, None, kwargs)
            prompt += [] if is_begun else Settlement(model, None, None, kwargs, None).lead_to_answer(prompt)
        else:
            self._refuse_template_kwargs()
        return heal(prompt, model.vocabulary, mode=self._mode, special_tokens=self.special_tokens)

    @property
    def _mode(self) -> str | int:
        return "cover" if self.heal == "exact" else self.heal  # `Batch.weigh` does the rest.

    def _refuse_template_kwargs(self) -> None:
        if self.chat_template_kwargs:
            raise UsageError("chat_template_kwargs need chat messages; no template renders this prompt")

    def _with_source(self, parser: Recognizer | None) -> Recognizer | None:
        if self.source is None:
            return parser
        if parser is None:
            raise UsageError("source is for the quotes in a schema, and there is no schema")
        return parser.with_source(self.source)


def _begun(messages: Sequence[Message]) -> str:
    last = checked_message(messages[-1])
    return last["content"] if is_continued(last) else ""


class Batch:
    """The rows of several prompts. A prompt that gives no row gives an error result.

    It takes our own settings out of `options`. Each, like the schema, may be a list with one for each prompt.
    """

    def __init__(self, prompts: Iterable[Prompt], schema: Any, options: Options, model: Model) -> None:
        if isinstance(prompts, str | bytes | Mapping) or not isinstance(prompts, Iterable):
            raise UsageError("generate_batch takes a list of prompts; for one prompt use generate")
        prompts = list(prompts)
        settings = {field.name: options.pop(field.name) for field in fields(Request) if field.name in options}
        by_row = {name: value for name, value in settings.items() if _is_by_row(name, value, len(prompts))}
        # What all rows share raises here. What is a row's own fails only that row.
        shared = Request(**{name: value for name, value in settings.items() if name not in by_row})
        if model.why_no_confidence and any(by_row.get("confidence", [shared.confidence])):
            raise UsageError(f"confidence can't be used here: {model.why_no_confidence}")
        is_by_row = _is_by_row("schema", schema, len(prompts))
        schemas = schema if is_by_row else [recognizer_for_schema(schema)] * len(prompts)
        parsers: dict[int, Recognizer | None] = {}
        calls: dict[Hashable, ReplyRecognizer | None] = {}

        self._model = model
        self._entries: list[Row | Result] = []
        self._to_weigh: dict[int, Request] = {}
        for index, (prompt, own_schema) in enumerate(zip(prompts, schemas, strict=True)):
            try:
                request = replace(shared, **{name: values[index] for name, values in by_row.items()})
                if id(own_schema) not in parsers:
                    parsers[id(own_schema)] = recognizer_for_schema(own_schema)
                tools = request.tools, request.tool_choice, request.parallel_tool_calls
                if (key := tuple(map(id, tools))) not in calls:
                    calls[key] = parser_of_tools(*tools)
                healed = request.healed(prompt, parsers[id(own_schema)], model, calls[key])
                self._entries.append(request.row(healed, model))
            except Error as error:
                self._entries.append(Result(finish_reason="error", _obstacle=error))
                continue
            if request.heal == "exact":
                self._to_weigh[index] = request

    @classmethod
    def of_one(cls, prompt: Prompt, schema: Any, options: Options, model: Model) -> Batch:
        """For a single call, where a fault raises."""
        batch = cls([prompt], recognizer_for_schema(schema), options, model)
        if isinstance(entry := batch._entries[0], Result):
            unless_failed(entry)
        return batch

    @property
    def needs_weighing(self) -> bool:
        return bool(self._to_weigh)

    def weigh(self, rng: random.Random | None) -> Iterator[list[Probe]]:
        """Finishes `exact` healing. The caller has the engine score each list before it takes the next."""
        model = self._model
        for index, request in self._to_weigh.items():
            entry = self._entries[index]
            assert isinstance(entry, Row)
            try:
                weighing = Weighing(entry.healed)
                paths = [[*entry.ids, *path] for path in weighing.paths]
                probes = [Probe(ids, model.vocabulary, model.context_length, entry.images) for ids in paths]
                if probes:
                    yield probes
                healed = weighing.choose([probe.logits for probe in probes], rng)
                self._entries[index] = request.row(healed, model)
            except Error as error:
                self._entries[index] = Result(finish_reason="error", _obstacle=error)

    def rows(self) -> list[Row]:
        return [entry for entry in self._entries if isinstance(entry, Row)]

    def unfinished_rows(self) -> list[Row]:
        return [row for row in self.rows() if not row.is_finished]

    def results(self) -> list[Result]:
        return [entry.result() if isinstance(entry, Row) else entry for entry in self._entries]


def _is_by_row(name: str, value: Any, count: int) -> bool:
    if not isinstance(value, list | tuple):
        return False
    # One row may have several of these, so a list for each row is a list of lists.
    if name in ("stop", "tools") and not any(isinstance(item, list | tuple | None) for item in value):
        return False
    if len(value) != count:
        raise UsageError(f"{name} is a list of {len(value)}, but there are {count} prompts")
    return True
