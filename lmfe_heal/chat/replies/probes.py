"""Renders small chats whose words can be found again, and gives the assistant's turn in each."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from lmfe_heal.chat.model import Render

QUESTION, TEXT, THOUGHT = "Qzquestion", "Qztext", "Qzthought"
NAMES = "qzfirst", "qzsecond"
IDS = "Qzid00001", "Qzid00002"
KEYS = "qza", "qzb"

_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking", "tool_plan")
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}

Arguments = Mapping[str, Any]


class Probes:
    """Each method gives what follows the user's question, or None if the template refuses."""

    def __init__(self, render: Render, *, with_tools: bool) -> None:
        self._render, self._with_tools = render, with_tools
        # Templates want content as text or as parts, and arguments as an object or as JSON text.
        for self._has_parts, self._arguments_are_text, self._no_text in product(
            (False, True), (False, True), (None, "")
        ):
            call = self.turn(calls=[{KEYS[0]: 71}]) or "" if with_tools else f"{NAMES[0]} 71"
            is_printed = repr({KEYS[0]: 71}) in call
            if TEXT in (self.turn(text=TEXT) or "") and NAMES[0] in call and "71" in call and not is_printed:
                self.writes_calls = with_tools
                return
        self._has_parts, self.writes_calls = False, False

    def prompt(self) -> str | None:
        return self._after_question([], add_generation_prompt=True)

    def earlier_turn(self) -> str | None:
        """Most templates write no reasoning in it, not even an empty block."""
        later = {"role": "user", "content": self._content("Go on.")}
        return self._after_question([self._message(TEXT, "", (), IDS), later])

    def turn(
        self, *, text: str = "", thought: str = "", calls: Sequence[Arguments] = (), ids: Sequence[str] = IDS
    ) -> str | None:
        return self._after_question([self._message(text, thought, calls, ids)], calls)

    def _content(self, text: str) -> Any:
        return [{"type": "text", "text": text}] if self._has_parts else text

    def _message(self, text: str, thought: str, calls: Sequence[Arguments], ids: Sequence[str]) -> Any:
        message: dict[str, Any] = {"role": "assistant"}
        message["content"] = self._content(text) if text else self._no_text
        message |= dict.fromkeys(_REASONING_KEYS, thought) if thought else {}
        for name, call_id, arguments in zip(NAMES, ids, calls, strict=False):
            given = json.dumps(arguments) if self._arguments_are_text else arguments
            call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": given}}
            message.setdefault("tool_calls", []).append(call)
        return message

    def _after_question(
        self, later: list[Any], calls: Sequence[Arguments] = (), *, add_generation_prompt: bool = False
    ) -> str | None:
        question = {"role": "user", "content": self._content(QUESTION)}
        # Some templates can't show nested types, and one wants reasoning in each turn, if only an empty one.
        with_reasoning = [{"reasoning_content": "", **message} for message in later]
        for turns, arguments in product((later, with_reasoning), (*calls[:1], {})):
            tools = [definition(name, arguments) for name in NAMES] if self._with_tools else None
            try:
                text = self._render(
                    [question, *turns], add_generation_prompt=add_generation_prompt, tools=tools
                )
            except Exception:  # A template is a program, and may raise anything.
                continue
            return text.rpartition(QUESTION)[2] if QUESTION in text else None
        return None


def definition(name: str, arguments: Arguments) -> dict[str, Any]:
    parameters = {**_schema_of(dict(arguments)), "required": []}
    return {
        "type": "function",
        "function": {"name": name, "description": "A tool.", "parameters": parameters},
    }


def _schema_of(value: Any) -> dict[str, Any]:
    """With all that some template looks up."""
    schema: dict[str, Any] = {"type": _TYPES.get(type(value), "null"), "description": "A value."}
    if isinstance(value, dict):
        members = {key: _schema_of(member) for key, member in value.items()}
        schema |= {"properties": members, "additionalProperties": {"type": "string"}}
    elif isinstance(value, list):
        schema["items"] = _schema_of(value[0])
    return schema
