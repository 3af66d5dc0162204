"""From a record to its prompt, and from its result to a line of the output."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Protocol

from lmfe_heal.chat.describing import instruction_for
from lmfe_heal.cli.extract.keys import record_key
from lmfe_heal.cli.extract.numbers import to_json, to_text
from lmfe_heal.cli.extract.reading.records import Record
from lmfe_heal.cli.extract.template import PromptTemplate
from lmfe_heal.cli.extract.writing.rows import Line
from lmfe_heal.cli.inputs import checked_value
from lmfe_heal.errors import Error, UsageError
from lmfe_heal.generation import Result
from lmfe_heal.generation.wrapper import Wrapper, engine_of
from lmfe_heal.masking import Matcher
from lmfe_heal.parsers.json_schema.decimals import WrittenFloat
from lmfe_heal.parsers.json_schema.reading.python_types.stand_ins import is_v1_model
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.recognizer import Recognizer

_CUT_OFF = "the output was cut off by --max-tokens or the model's context; --on-limit close finishes it"


class BatchGenerator(Protocol):
    def generate_batch(self, prompts: Iterable[Any], schema: Any = None, **options: Any) -> list[Result]: ...


@dataclass(frozen=True, kw_only=True)
class Extraction:
    template: PromptTemplate
    system: str | None
    parser: Recognizer
    job_key: str
    chat: bool
    prefill_field: str | None
    source_field: str | None
    kept: Sequence[str]
    options: dict[str, Any]
    """For `generate_batch`."""

    @property
    def fields(self) -> list[str]:
        prefill = [] if self.prefill_field is None else [self.prefill_field]
        return list(dict.fromkeys([*self._needed, *prefill, *self.kept]))

    def key(self, record: Record) -> str:
        if self._fault(record):
            return record_key(self.job_key, None)
        texts = {name: _rounded_text(value) for name, value in record.values.items()}
        source = [] if self.source_field is None else [texts[self.source_field]]
        return record_key(self.job_key, [self._prompt(texts), self._kept_values(record), *source])

    def check(self, generator: BatchGenerator) -> None:
        """Raises for what would fail every record alike, before any is written off as failed."""
        if self.options["describe"]:
            instruction_for(self.parser)
        if not isinstance(generator, Wrapper):
            return
        engine = engine_of(generator)
        if self.chat:
            try:
                _ = engine.chat_template
            except Error as error:
                raise UsageError(f"{error}, with --no-chat") from None
        if self.options["on_limit"] == "close" and self.prefill_field is None and self.source_field is None:
            Matcher(self.parser, engine.vocabulary, max_tokens=self.options["max_tokens"])

    def results(self, generator: BatchGenerator, records: Sequence[Record]) -> list[Result]:
        """For those of the records that give a prompt."""
        good = [{name: to_text(value) for name, value in each.values.items()} for each in self._good(records)]
        seed = self.options["seed"]
        options = self.options | {"seed": None if seed is None else seed + records[0].number}
        if self.source_field is not None:
            options["source"] = [texts[self.source_field] for texts in good]
        return generator.generate_batch(
            [self._prompt(texts) for texts in good],
            self.parser,
            # In a chat, "auto" looks only at the assistant's turn, where the template may open a reasoning.
            prefill=[self._prefill(texts) or ("auto" if self.chat else "") for texts in good],
            **options,
        )

    def lines(self, records: Sequence[Record], results: Sequence[Result]) -> list[Line]:
        good = self._good(records)
        outcomes = {each.number: self._outcome(result) for each, result in zip(good, results, strict=True)}
        return [
            {
                "record": record.number,
                "line": record.line,
                **({"input": self._kept_values(record)} if self.kept else {}),
                **(outcomes.get(record.number) or _failure("error", f"the record {self._fault(record)}")),
                "key": self.key(record),
            }
            for record in records
        ]

    @property
    def _needed(self) -> list[str]:
        return [*self.template.fields, *([] if self.source_field is None else [self.source_field])]

    def _good(self, records: Sequence[Record]) -> list[Record]:
        return [record for record in records if self._fault(record) is None]

    def _fault(self, record: Record) -> str | None:
        missing = (name for name in self._needed if record.values[name] is None)
        return record.fault or next((f"has no field {name!r}" for name in missing), None)

    def _prompt(self, texts: dict[str, str]) -> Any:
        text, prefill = self.template.fill(texts), self._prefill(texts)
        if not self.chat:
            return text + prefill
        system = [] if self.system is None else [{"role": "system", "content": self.system}]
        answer = [{"role": "assistant", "content": prefill}] if prefill else []
        return [*system, {"role": "user", "content": text}, *answer]

    def _prefill(self, texts: dict[str, str]) -> str:
        return "" if self.prefill_field is None else texts[self.prefill_field]

    def _kept_values(self, record: Record) -> dict[str, Any]:
        return {name: record.values[name] for name in self.kept}

    def _outcome(self, result: Result) -> Line:
        if result.finish_reason == "length":
            return _failure("length", _CUT_OFF, result.text)
        try:
            value = self._value(result)
            to_json(value)
        except Exception as error:  # The user's own validators and serialisers may raise anything.
            return _failure("error", str(error) or type(error).__name__, result.text)
        reasoning = {} if result.reasoning is None else {"reasoning": result.reasoning}
        return {"finish_reason": result.finish_reason, "value": value, **reasoning, **self._evidence(result)}

    def _value(self, result: Result) -> Any:
        """As JSON data. A type's `Decimal` becomes a string, and a schema's number keeps its digits."""
        from pydantic_core import to_jsonable_python

        value = checked_value(result)
        recognizer, text = self.parser.answer(result.text) or (None, "")
        if isinstance(recognizer, JsonRecognizer) and recognizer.adapter is None:
            return json.loads(text, parse_float=WrittenFloat)
        return to_jsonable_python(value, fallback=_fields_of_v1_model)

    def _evidence(self, result: Result) -> Line:
        if self.options.get("confidence"):
            fields = {pointer: _known(asdict(field)) for pointer, field in result.fields.items()}
            probabilities = [field["probability"] for field in fields.values() if "probability" in field]
            return {"lowest_probability": min(probabilities, default=None), "fields": fields}
        if self.source_field is None:
            return {}
        return {
            "fields": {pointer: {"span": each.span} for pointer, each in result.fields.items() if each.span}
        }


def _fields_of_v1_model(value: Any) -> Any:
    if not is_v1_model(type(value)):
        raise UsageError(f"a value of the type {type(value).__name__} can't be written as JSON")
    fields = value.dict(by_alias=True)
    return fields.get("__root__", fields)


def _known(facts: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in facts.items() if value is not None}


def _rounded_text(value: Any) -> str:
    """A key sees each number as the nearest float."""
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _failure(finish_reason: str, error: str, text: str = "") -> Line:
    return {"finish_reason": finish_reason, "error": error, **({"text": text} if text else {})}
