"""Turns what the user asked for into rows."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from lmfe_heal.chat.describing import instruction_for
from lmfe_heal.chat.encoding import encode_chat
from lmfe_heal.chat.messages import Message, chat_prefill, is_chat, with_instruction
from lmfe_heal.errors import Error, UsageError
from lmfe_heal.generation.engine import Model, Options, as_list
from lmfe_heal.generation.result import Result, unless_failed
from lmfe_heal.generation.row import Probe, Row
from lmfe_heal.healing import Healed, heal
from lmfe_heal.healing.exact import Weighing
from lmfe_heal.healing.modes import parse_mode
from lmfe_heal.healing.prompt import Prompt as EncodedPrompt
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

    def __post_init__(self) -> None:
        if not isinstance(self.max_tokens, int) or self.max_tokens < 1:
            raise UsageError(f"max_tokens must be a positive integer, not {self.max_tokens!r}")
        if self.on_limit not in ("cut", "close"):
            raise UsageError(f'on_limit must be "cut" or "close", not {self.on_limit!r}')
        parse_mode(self.heal)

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

    def healed(self, prompt: Any, parser: Recognizer | None, model: Model) -> Healed:
        vocabulary, prefill = model.vocabulary, self.prefill
        if self.source is not None:
            if parser is None:
                raise UsageError("source is for the quotes in a schema, and there is no schema")
            parser = parser.with_source(self.source)
        mode = "cover" if self.heal == "exact" else self.heal  # `Batch.weigh` does the rest.
        instruction = instruction_for(parser) if self.describe else None
        if is_chat(prompt):
            tools = list(parser.tools) if parser else None  # A chat is always told of these.
            messages = with_instruction(prompt, instruction) if instruction and not tools else prompt
            ids = encode_chat(messages, model, tools)
            prefill = chat_prefill(messages, parser, prefill, EncodedPrompt(ids, vocabulary))
            return heal(ids, vocabulary, parser, prefill=prefill, mode=mode)
        if instruction:
            if not isinstance(prompt, str) or self.special_tokens:
                raise UsageError(
                    "describe needs chat messages or plain text, to know where the schema may go"
                )
            # The prefill is the user's: nothing in the schema's own text may pass for one.
            prefill = heal(prompt, vocabulary, parser, prefill=prefill, mode=0).prefill
            prompt = f"{instruction}\n\n{prompt}"
        return heal(
            prompt, vocabulary, parser, prefill=prefill, mode=mode, special_tokens=self.special_tokens
        )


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

        self._model = model
        self._entries: list[Row | Result] = []
        self._to_weigh: dict[int, Request] = {}
        for index, (prompt, own_schema) in enumerate(zip(prompts, schemas, strict=True)):
            try:
                request = replace(shared, **{name: values[index] for name, values in by_row.items()})
                if id(own_schema) not in parsers:
                    parsers[id(own_schema)] = recognizer_for_schema(own_schema)
                healed = request.healed(prompt, parsers[id(own_schema)], model)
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
                probes = [Probe(ids, model.vocabulary, model.context_length) for ids in paths]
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
    if name == "stop" and all(isinstance(item, str | int) for item in value):
        return False  # One row may have several, so a list for each row is a list of lists.
    if len(value) != count:
        raise UsageError(f"{name} is a list of {len(value)}, but there are {count} prompts")
    return True
