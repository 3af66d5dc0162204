"""Tells the model what it is to write. A mask alone says nothing of what the fields mean."""

import json
from collections.abc import Sequence
from typing import Any

from lmfe_heal.chat.outline import outline
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.grammar.recognizer import GrammarRecognizer
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.parsers.regex.parser import RegexRecognizer

HERMES_CALL = '<tool_call>\n{"name": ..., "arguments": {...}}\n</tool_call>'
_QUOTED = "Copy it word for word from the text."
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_VALUES = ("const", "enum", "default", "examples")


def instruction_for(parser: Recognizer | None) -> str | None:
    if parser is None:
        return None
    if parser.tools:
        return instruction_for_tools(parser.tools)
    answer = parser.answer_recognizer
    if isinstance(answer, JsonRecognizer):
        return outline(_as_told(_document(answer)))
    if isinstance(answer, RegexRecognizer) and isinstance(answer.source, str):
        return f"Answer with text that matches this regular expression:\n{answer.source}"
    if isinstance(answer, GrammarRecognizer) and not answer.parsers:
        notation = "GBNF" if answer.syntax == "gbnf" else "Lark"
        return f"Answer with a `{answer.start_rule}` of this {notation} grammar:\n{answer.text}"
    raise UsageError(
        "only a JSON schema, a grammar with no @name or a written pattern can be described, "
        f"not this {answer.name}; turn describe off, and say in the prompt what to write"
    )


def instruction_for_tools(tools: Sequence[dict[str, Any]], example_call: str | None = None) -> str:
    listed = [json.dumps(_as_told(tool), ensure_ascii=False) for tool in tools]
    return "\n".join(
        ["You can call these tools:", *listed, "Write a call like this:", example_call or HERMES_CALL]
    )


def _document(parser: JsonRecognizer) -> Any:
    """For a type, pydantic's own schema: the one that we enforce spells its checks out at length."""
    return parser.document if parser.adapter is None else parser.adapter.json_schema()


def _as_told(schema: Any) -> Any:
    """Told of "default: null", a model leaves the field null. And "x-quote" would mean nothing to it."""
    if isinstance(schema, list):
        return [_as_told(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    told: dict[str, Any] = {}
    for keyword, value in schema.items():
        if keyword in _BY_NAME and isinstance(value, dict):
            told[keyword] = {name: _as_told(part) for name, part in value.items()}
        elif not (keyword == "default" and value is None):
            told[keyword] = value if keyword in _VALUES else _as_told(value)
    if told.pop("x-quote", False) is True:
        told["description"] = f"{told.get('description', '')} {_QUOTED}".lstrip()
    return told
