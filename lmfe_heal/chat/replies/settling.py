"""Settles the parser of a reply for a model's template, and for the way that a prompt ends."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from lmfe_heal.chat.adapting import shows_tools
from lmfe_heal.chat.model import ChatModel
from lmfe_heal.chat.replies.formats import FORMATS, ReplyFormat, example_call
from lmfe_heal.chat.replies.grammar import Stage, Wanted
from lmfe_heal.chat.replies.learning import learn, stage_after
from lmfe_heal.chat.replies.parser import ToolCallParser
from lmfe_heal.chat.replies.recognizer import ReplyRecognizer
from lmfe_heal.errors import UsageError
from lmfe_heal.healing.rollback import last_pieces
from lmfe_heal.parsers.grammar.recognizer import GrammarRecognizer
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.public.base import AnyParser, recognizer_of
from lmfe_heal.parsers.public.combinators import Combination
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.parsers.regex.parser import RegexRecognizer
from lmfe_heal.vocabulary import encoder_of

_NO_TOOLS = ReplyRecognizer([], None, Wanted([]))
_LAST_TOKENS = 64


def parser_of_tools(tools: Any, tool_choice: Any, parallel: bool | None) -> ReplyRecognizer | None:
    """For the options of `generate`."""
    if isinstance(tools, AnyParser):
        if not isinstance(parser := recognizer_of(tools), ReplyRecognizer):
            raise UsageError(f"tools is a list of tools or a ToolCallParser, not a {parser.name}")
        if tool_choice is not None or parallel is not None:
            raise UsageError("a ToolCallParser has its own tool_choice and parallel; give them to it")
        return parser
    if tools is None or (isinstance(tools, list | tuple) and not tools):
        if tool_choice not in (None, "auto", "none"):
            raise UsageError(f"tool_choice is {tool_choice!r:.80}, but there are no tools")
        return None
    # To OpenAI, True only permits several calls.
    made = ToolCallParser(tools, tool_choice=tool_choice or "auto", parallel=None if parallel else parallel)
    return parser_of_tools(made, None, None)


class Settlement:
    """What one request asks of a reply. `calls` and `answer` are alternatives to each other."""

    def __init__(
        self,
        model: ChatModel,
        calls: ReplyRecognizer | None,
        answer: Recognizer | None,
        template_kwargs: Mapping[str, Any] | None,
        max_reasoning_tokens: int | None,
    ) -> None:
        if calls is None and isinstance(answer, ReplyRecognizer):
            calls, answer = answer, None
        if (
            answer
            and (calls or max_reasoning_tokens is not None)
            and (answer.tools or answer.reasoning_markers)
        ):
            raise UsageError(f"this {answer.name} takes the place of tools= and max_reasoning_tokens=")
        self.answer = answer
        self.tools = list((calls or answer or _NO_TOOLS).tools)
        self._model, self._calls, self._template_kwargs = model, calls, template_kwargs
        self._max_reasoning_tokens = max_reasoning_tokens

    def example_call(self) -> str | None:
        """For a template that does not tell the model of tools."""
        found = self._calls or next(iter(_replies_in(self.answer)), None)
        return example_call(self._style_of(found)) if found else None

    def parser(self, prompt: str | Sequence[int], *, is_chat: bool, begun: str = "") -> Recognizer | None:
        """`begun` is the text of a last assistant message."""
        calls, answer, most = self._calls, self.answer, self._max_reasoning_tokens
        if calls is None and answer is not None and answer.tools:
            return recognizer_of(self._with_styles(answer))
        is_asked = calls is not None or most is not None
        if not is_asked and (begun or not is_chat):
            return answer
        style = self._style_of(calls)
        if calls is None and not (style.reasoning or style.text_opening):
            return answer
        if not is_asked and not _leaves_reasoning_to_us(answer, style):
            return answer
        if most is not None and calls and calls.has_named_format:
            raise UsageError('max_reasoning_tokens needs format="auto"; or wrap the parser in ThinkingParser')
        if calls and calls.style and not style.reasoning and answer is None:
            return calls
        stage = stage_after(self._end_of(prompt), style)
        if begun:
            stage = _stage_in(begun, style)
            style = style if stage == "reasoning" else style._replace(text_opening="")
        return (calls or _NO_TOOLS).settled(style, answer=answer, stage=stage, max_reasoning_tokens=most)

    def lead_to_answer(self, prompt: Sequence[int]) -> list[int]:
        """The markup that takes a chat's prompt past reasoning, to where the answer starts."""
        style = self._style_of(None)
        is_open = style.reasoning and stage_after(self._end_of(prompt), style) == "reasoning"
        lead = (style.reasoning[1] if style.reasoning and is_open else "") + style.text_opening
        encoder = encoder_of(self._model.vocabulary)
        return list(encoder.encode_special(lead)) if lead and encoder else []

    def _style_of(self, calls: ReplyRecognizer | None) -> ReplyFormat:
        model = self._model
        if calls is None:
            return learn(model.chat_template, self._template_kwargs, with_tools=False).format
        if calls.style:
            return calls.style
        learned = learn(model.tool_template, self._template_kwargs, with_tools=True)
        if learned.writes_calls or shows_tools(model.render_chat):
            return learned.with_calls()
        # The model has no format of its own, and the prompt will show it this one.
        return learned.format._replace(calls=FORMATS["hermes"].calls)

    def _with_styles(self, parser: Any) -> Any:
        """A combinator, made anew if a `ToolCallParser` in it waits for the template."""
        if isinstance(parser, list):
            return [self._with_styles(part) for part in parser]
        if not isinstance(parser, AnyParser) or all(each.style for each in _replies_in(parser)):
            return parser
        recognizer = recognizer_of(parser)
        if isinstance(recognizer, ReplyRecognizer):
            return recognizer.settled(self._style_of(recognizer)._replace(reasoning=None))
        assert isinstance(recognizer, Combination)
        arguments = {name: self._with_styles(value) for name, value in recognizer.arguments.items()}
        return recognizer_of(recognizer.kind(**arguments))

    def _end_of(self, prompt: str | Sequence[int]) -> str:
        if isinstance(prompt, str):
            return prompt
        vocabulary = self._model.vocabulary
        last = set(prompt[-_LAST_TOKENS:])
        names = {token: name.encode() for name, token in vocabulary.special_tokens.items() if token in last}
        pieces = list(islice(last_pieces(prompt, vocabulary, names), _LAST_TOKENS))
        return b"".join(reversed(pieces)).decode(errors="replace")


def _replies_in(parser: Any) -> list[ReplyRecognizer]:
    if isinstance(parser, list):
        return [found for part in parser for found in _replies_in(part)]
    recognizer = recognizer_of(parser) if isinstance(parser, AnyParser) else None
    if isinstance(recognizer, ReplyRecognizer):
        return [recognizer]
    is_around = isinstance(recognizer, Combination) and recognizer.tools
    return _replies_in([*recognizer.arguments.values()]) if is_around else []  # type: ignore[union-attr]


def _leaves_reasoning_to_us(answer: Recognizer | None, style: ReplyFormat) -> bool:
    """A parser that names the template's markers describes the whole turn by itself."""
    if answer is None or isinstance(answer, JsonRecognizer):
        return True
    if isinstance(answer, RegexRecognizer | GrammarRecognizer | Combination) and not answer.reasoning_markers:
        source = repr([getattr(answer, name, "") for name in ("source", "text", "arguments")])
        markup = "".join(style.reasoning or ()) + style.text_opening
        return not any(word in source for word in re.findall(r"[^\W\d_]{3,}", markup))
    return False


def _stage_in(begun: str, style: ReplyFormat) -> Stage:
    opener, closer = (marker.strip() for marker in style.reasoning or ("", ""))
    return "reasoning" if opener and opener in begun and closer not in begun else "answer"
