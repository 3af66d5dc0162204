"""`ThinkingParser`: free reasoning, then an answer."""

from collections.abc import Iterable
from typing import Any

from lmfe_heal.parsers.combinators.combined import node_of
from lmfe_heal.parsers.combinators.markup import Markup, UntilMarkup
from lmfe_heal.parsers.combinators.nodes import Group, Node, keeping, optional
from lmfe_heal.parsers.named_characters import WHITESPACE
from lmfe_heal.parsers.public.arguments import checked_count, checked_text
from lmfe_heal.parsers.public.base import recognizer_of
from lmfe_heal.parsers.public.combinators import Combination, Combinator, FreeTextParser
from lmfe_heal.parsers.public.schemas import recognizer_for_schema
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.parsers.regex.parser import RegexRecognizer


class ThinkingParser(Combinator):
    """Free reasoning up to `end_marker`, then an answer. Its value is the answer's.

    `schema` is what `generate` takes: a JSON schema, a type, a compiled pattern, a parser, or None for any
    text. A marker is any mix of text and the names of special tokens. The output may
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
        checked_text(start_marker, "start_marker")
        checked_text(end_marker, "end_marker")
        answer = recognizer_for_schema(schema) or recognizer_of(FreeTextParser())
        node = keeping(
            -1,
            optional(Group([Markup(start_marker, is_exact=True)])),
            UntilMarkup(end_marker, max_reasoning_tokens),
            node_of(RegexRecognizer(r"[ \t\r\n]{0,4}")),
            node_of(answer),
        )
        arguments = {
            "schema": schema,
            "max_reasoning_tokens": max_reasoning_tokens,
            "start_marker": start_marker,
            "end_marker": end_marker,
        }
        self._recognizer = _Thinking(node, arguments, answer)


class _Thinking(Combination):
    reasoning_markers: tuple[str, str]

    def __init__(self, node: Node, arguments: dict[str, Any], answer: Recognizer) -> None:
        super().__init__(node, ThinkingParser, arguments, [answer])
        self.reasoning_markers = arguments["start_marker"], arguments["end_marker"]
        self._after_reasoning = answer

    @property
    def answer_recognizer(self) -> Recognizer:
        return self._after_reasoning

    def reasoning(self, text: str) -> str:
        opener, closer = self.reasoning_markers
        return text.removeprefix(opener).partition(closer)[0].strip()

    def answer(self, text: str) -> tuple[Recognizer, str] | None:
        opener, closer = self.reasoning_markers
        _, is_closed, answer = text.removeprefix(opener).partition(closer)
        return (self._after_reasoning, answer.lstrip(WHITESPACE)) if is_closed else None

    def named_characters(self) -> Iterable[str]:
        return {*super().named_characters(), *WHITESPACE, *self._after_reasoning.named_characters()}
