"""`ThinkingParser`: free reasoning, then an answer."""

from __future__ import annotations

from typing import Any

from lmfe_heal.parsers.combinators.combined import Combined, checked_count, checked_text, node_of
from lmfe_heal.parsers.combinators.free_text import UntilMarker
from lmfe_heal.parsers.combinators.leaves import Marker
from lmfe_heal.parsers.combinators.nodes import keeping, optional
from lmfe_heal.parsers.combinators.parsers import FreeTextParser
from lmfe_heal.parsers.protocol import Parser
from lmfe_heal.parsers.regex.parser import RegexParser
from lmfe_heal.parsers.schemas import parser_for


class ThinkingParser(Combined):
    """Free reasoning up to `end_marker`, then an answer. Its value is the answer's.

    `schema` is what `generate` takes: a JSON schema, a type, a compiled pattern, a parser, or None for any
    text. Each marker is a special token where the vocabulary has one, and text elsewhere. The output may
    leave out `start_marker`, as a chat template may have written it. After `max_reasoning_tokens`,
    `end_marker` is forced.
    """

    def __init__(
        self,
        schema: Any,
        *,
        max_reasoning_tokens: int | None = None,
        start_marker: str = "<think>",
        end_marker: str = "</think>",
    ) -> None:
        if max_reasoning_tokens is not None:
            checked_count(max_reasoning_tokens, "max_reasoning_tokens")
        self._start_marker = checked_text(start_marker, "start_marker")
        self._end_marker = checked_text(end_marker, "end_marker")
        self._parser = parser_for(schema) or FreeTextParser()
        node = keeping(
            -1,
            optional(Marker(start_marker)),
            UntilMarker(end_marker, max_reasoning_tokens),
            node_of(RegexParser(r"[ \t\r\n]{0,4}")),
            node_of(self._parser),
        )
        arguments = {
            "schema": schema,
            "max_reasoning_tokens": max_reasoning_tokens,
            "start_marker": start_marker,
            "end_marker": end_marker,
        }
        super().__init__(node, arguments, [self._parser])

    @property
    def _reasoning_markers(self) -> tuple[str, str]:
        return self._start_marker, self._end_marker

    @property
    def _answer_parser(self) -> Parser:
        return self._parser

    def _reasoning(self, text: str) -> str:
        return text.removeprefix(self._start_marker).partition(self._end_marker)[0].strip()

    def _answer(self, text: str) -> tuple[Parser, str] | None:
        _, is_closed, answer = text.removeprefix(self._start_marker).partition(self._end_marker)
        return (self._parser, answer.lstrip(" \t\r\n")) if is_closed else None
