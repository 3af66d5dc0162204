"""Tells the model what it is to write. A mask alone says nothing of what the fields mean."""

from __future__ import annotations

import json
from typing import Any

from lmfe_heal.chat.outline import outline
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.json_schema.parser import JsonSchemaParser
from lmfe_heal.parsers.protocol import Parser
from lmfe_heal.parsers.regex.parser import RegexParser


def instruction_for(parser: Parser | None) -> str | None:
    if parser is None:
        return None
    if parser._tools:
        return instruction_for_tools(parser._tools)
    answer = parser._answer_parser
    if isinstance(answer, JsonSchemaParser):
        return outline(_document(answer))
    if isinstance(answer, RegexParser) and isinstance(answer._source, str):
        return f"Answer with text that matches this regular expression:\n{answer._source}"
    raise UsageError(
        f"only a JSON schema or a written pattern can be described, not this {type(answer).__name__}; "
        "turn describe off, and say in the prompt what to write"
    )


def instruction_for_tools(tools: list[dict[str, Any]]) -> str:
    return "\n".join(["You can call these tools:", *(json.dumps(tool, ensure_ascii=False) for tool in tools)])


def _document(parser: JsonSchemaParser) -> Any:
    """For a type, pydantic's own schema: the one that we enforce spells its checks out at length."""
    return parser._document if parser._adapter is None else parser._adapter.json_schema()
