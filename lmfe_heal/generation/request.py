"""Turns what the user asked for into rows."""

from __future__ import annotations

import random
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lmfe_heal.errors import Error, UsageError
from lmfe_heal.generation.chat import chat_prefill, encode_chat, is_chat
from lmfe_heal.generation.engine import Message, Model
from lmfe_heal.generation.result import Result
from lmfe_heal.generation.row import Probe, Row
from lmfe_heal.healing import Healed, heal
from lmfe_heal.healing.exact import Weighing
from lmfe_heal.healing.modes import parse_mode
from lmfe_heal.parsers.json_schema.parser import JsonSchemaParser
from lmfe_heal.parsers.protocol import Parser
from lmfe_heal.parsers.regex.parser import RegexParser

Prompt = str | Sequence[int] | Sequence[Message]


def parser_for(schema: Any) -> Parser | None:
    if schema is None or isinstance(schema, Parser):
        return schema
    if isinstance(schema, re.Pattern) or type(schema).__module__.startswith("interegular."):
        return RegexParser(schema)
    return JsonSchemaParser(schema)


@dataclass(frozen=True)
class Request:
    """Everything about a generation but its prompt and its sampler settings."""

    parser: Parser | None
    max_tokens: int
    mode: str | int
    prefill: str
    special_tokens: bool

    def __post_init__(self) -> None:
        if not isinstance(self.max_tokens, int) or self.max_tokens < 1:
            raise UsageError(f"max_tokens must be a positive integer, not {self.max_tokens!r}")
        parse_mode(self.mode)

    def row(self, healed: Healed, model: Model) -> Row:
        input_ids = list(healed.input_ids)
        if not input_ids:
            if model.start_token_id is None:
                raise UsageError("the prompt is empty, and the model has no start token")
            input_ids = [model.start_token_id]
        return Row(
            healed, input_ids=input_ids, max_tokens=self.max_tokens, context_length=model.context_length
        )

    def heal(self, prompt: Any, model: Model) -> Healed:
        mode = "cover" if self.mode == "exact" else self.mode  # `Batch.weigh` does the rest.
        if is_chat(prompt):
            ids, prefill = encode_chat(prompt, model), chat_prefill(prompt, self.parser, self.prefill)
            return heal(ids, model.vocabulary, self.parser, prefill=prefill, mode=mode)
        return heal(
            prompt,
            model.vocabulary,
            self.parser,
            prefill=self.prefill,
            mode=mode,
            special_tokens=self.special_tokens,
        )


class Batch:
    """The rows of several prompts. A prompt that gives no row gives an error result."""

    def __init__(self, prompts: Iterable[Prompt], request: Request, model: Model) -> None:
        if isinstance(prompts, str | bytes | Mapping) or not isinstance(prompts, Iterable):
            raise UsageError("generate_batch takes a list of prompts; for one prompt use generate")
        self._request, self._model = request, model
        self._entries: list[Row | Result] = []
        for prompt in prompts:
            try:
                self._entries.append(request.row(request.heal(prompt, model), model))
            except Error as error:
                self._entries.append(Result(finish_reason="error", _obstacle=error))

    def weigh(self, rng: random.Random | None) -> Iterator[list[Probe]]:
        """Finishes `exact` healing. The caller has the engine score each list before it takes the next."""
        model = self._model
        for index, entry in enumerate(self._entries):
            if not isinstance(entry, Row):
                continue
            try:
                weighing = Weighing(entry._healed)
                paths = weighing.paths
                probes = [
                    Probe([*entry.ids, *path], model.vocabulary, model.context_length) for path in paths
                ]
                if probes:
                    yield probes
                healed = weighing.choose([probe.logits for probe in probes], rng)
                self._entries[index] = self._request.row(healed, model)
            except Error as error:
                self._entries[index] = Result(finish_reason="error", _obstacle=error)

    def unfinished_rows(self) -> list[Row]:
        return [entry for entry in self._entries if isinstance(entry, Row) and not entry.is_finished]

    def results(self) -> list[Result]:
        return [entry.result() if isinstance(entry, Row) else entry for entry in self._entries]
