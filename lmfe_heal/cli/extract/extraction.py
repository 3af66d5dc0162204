"""From a record to its prompt, and from its result to a line of the output."""

import hashlib
import json
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lmfe_heal.chat.describing import instruction_for
from lmfe_heal.cli.extract.output import Line
from lmfe_heal.cli.extract.records import Record
from lmfe_heal.cli.extract.template import PromptTemplate
from lmfe_heal.cli.inputs import checked_value
from lmfe_heal.errors import Error, UsageError
from lmfe_heal.generation import Result
from lmfe_heal.generation.wrapper import Wrapper, engine_of
from lmfe_heal.masking import Matcher
from lmfe_heal.parsers.recognizer import Recognizer


@dataclass(frozen=True, kw_only=True)
class Extraction:
    template: PromptTemplate
    parser: Recognizer
    model: str
    chat: bool
    prefill_column: str | None
    kept: Sequence[str]
    options: dict[str, Any]
    """For `generate_batch`."""

    @property
    def fields(self) -> list[str]:
        prefill = [] if self.prefill_column is None else [self.prefill_column]
        return list(dict.fromkeys([*self.template.fields, *prefill, *self.kept]))

    def key(self, record: Record) -> str:
        """Differs if the record or what is asked of it does, so that no resumed run mixes two extractions."""
        asked = self._fault(record) is None and [self._prompt(record), self._kept_values(record)]
        return hashlib.sha256(json.dumps([self._settings_key, asked]).encode()).hexdigest()[:12]

    def check(self, generator: Wrapper) -> None:
        """Raises for what would fail every record alike, before any is written off as failed."""
        engine = engine_of(generator)
        if self.chat:
            try:
                _ = engine.chat_template
            except Error as error:
                raise UsageError(f"{error}, with --no-chat") from None
        if self.options["describe"]:
            instruction_for(self.parser)
        if self.options["on_limit"] == "close" and self.prefill_column is None:
            Matcher(self.parser, engine.vocabulary, max_tokens=self.options["max_tokens"])

    def batches(
        self, generator: Wrapper, records: Sequence[Record], first_number: int, size: int
    ) -> Generator[list[Line], None, None]:
        for start in range(0, len(records), size):
            batch, number = records[start : start + size], first_number + start
            yield self.lines(batch, self.results(generator, batch, number), number)

    def results(self, generator: Wrapper, records: Sequence[Record], first_number: int) -> list[Result]:
        """For those of the records that give a prompt."""
        good = self._good(records)
        seed = self.options["seed"]
        return generator.generate_batch(
            [self._prompt(record) for record in good],
            self.parser,
            # In a chat, "auto" looks only at the assistant's turn, where the template may open a reasoning.
            prefill=[self._prefill(record) or ("auto" if self.chat else "") for record in good],
            **(self.options | {"seed": None if seed is None else seed + first_number}),
        )

    def lines(self, records: Sequence[Record], results: Sequence[Result], first_number: int) -> list[Line]:
        good = self._good(records)
        outcomes = {record.line: _outcome(result) for record, result in zip(good, results, strict=True)}
        return [
            {
                "record": number,
                "line": record.line,
                **({"input": self._kept_values(record)} if self.kept else {}),
                **(outcomes.get(record.line) or _failure("error", f"the record {self._fault(record)}")),
                "key": self.key(record),
            }
            for number, record in enumerate(records, first_number)
        ]

    @cached_property
    def _settings_key(self) -> str:
        try:
            constraint = instruction_for(self.parser)
        except Error:
            constraint = type(self.parser).__name__
        settings = json.dumps([constraint, self.model, self.options["describe"]], default=str)
        return hashlib.sha256(settings.encode()).hexdigest()

    def _good(self, records: Sequence[Record]) -> list[Record]:
        return [record for record in records if self._fault(record) is None]

    def _fault(self, record: Record) -> str | None:
        missing = (name for name in self.template.fields if record.values.get(name) is None)
        return record.fault or next((f"has no field {name!r}" for name in missing), None)

    def _prompt(self, record: Record) -> Any:
        text = self.template.fill({name: _as_text(value) for name, value in record.values.items()})
        prefill = self._prefill(record)
        if not self.chat:
            return text + prefill
        answer = [{"role": "assistant", "content": prefill}] if prefill else []
        return [{"role": "user", "content": text}, *answer]

    def _prefill(self, record: Record) -> str:
        return "" if self.prefill_column is None else _as_text(record.values[self.prefill_column])

    def _kept_values(self, record: Record) -> dict[str, Any]:
        return {name: record.values.get(name) for name in self.kept}


def _as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _outcome(result: Result) -> Line:
    from pydantic_core import to_jsonable_python

    if result.finish_reason == "length":
        reason = "the output was cut off by --max-tokens or the model's context; --on-limit close finishes it"
        return _failure("length", reason, result.text)
    try:
        value = to_jsonable_python(checked_value(result))
        json.dumps(value, allow_nan=False)
    except Exception as error:  # The user's own validators and serialisers may raise anything.
        return _failure("error", str(error) or type(error).__name__, result.text)
    reasoning = {} if result.reasoning is None else {"reasoning": result.reasoning}
    return {"finish_reason": result.finish_reason, "value": value, **reasoning}


def _failure(finish_reason: str, error: str, text: str = "") -> Line:
    return {"finish_reason": finish_reason, "error": error, **({"text": text} if text else {})}
