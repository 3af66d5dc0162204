"""A result's key, which differs if the record or what is asked of it does. So no resumed run mixes two jobs.

Files are resumed by later releases, so the texts that are hashed here may never change. A new option adds
to them only when it is used.
"""

import hashlib
import json
from typing import Any

from lmfe_heal.chat.outline import outline
from lmfe_heal.parsers.characters.adapter import CustomRecognizer
from lmfe_heal.parsers.grammar.recognizer import GrammarRecognizer
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.parsers.regex.parser import RegexRecognizer


def job_key(parser: Recognizer, model: str, *, describe: bool, **options: Any) -> str:
    used = {name: value for name, value in sorted(options.items()) if value}
    return _digest([_constraint(parser), model, describe, *([used] if used else [])])


def record_key(job: str, asked: list[Any] | None) -> str:
    """Records that can't be read ask nothing."""
    return _digest([job, asked or False])[:12]


def _digest(parts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()


def _constraint(parser: Recognizer) -> str:
    if parser.tools:
        tools = (json.dumps(tool, ensure_ascii=False) for tool in parser.tools)
        return "\n".join(["You can call these tools:", *tools])
    answer = parser.answer_recognizer
    if isinstance(answer, JsonRecognizer):
        return outline(answer.document if answer.adapter is None else answer.adapter.json_schema())
    if isinstance(answer, RegexRecognizer):
        if isinstance(answer.source, str):
            return f"Answer with text that matches this regular expression:\n{answer.source}"
        if answer is parser:
            return "RegexParser"
    if isinstance(answer, GrammarRecognizer):
        return f"{answer.start_rule}\n{answer.text}"
    return "Adapter" if isinstance(parser, CustomRecognizer) else parser.name
