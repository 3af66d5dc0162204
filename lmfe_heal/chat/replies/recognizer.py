"""The recognizer of a reply, and the reading of its text."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, MutableMapping, Sequence
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from lmfe_heal.chat.replies.formats import FORMATS, ID, ReplyFormat
from lmfe_heal.chat.replies.grammar import Wanted, reply_node
from lmfe_heal.chat.replies.notes import WrittenReply, agreed, reply_of
from lmfe_heal.chat.tools.calls import ToolCall, ToolReply
from lmfe_heal.chat.tools.definitions import Tool
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.combinators.nodes import Node
from lmfe_heal.parsers.combinators.places import Bound, Place, Scope
from lmfe_heal.parsers.combinators.reading import Notes, Reader
from lmfe_heal.parsers.combinators.transcripts import Transcript
from lmfe_heal.parsers.named_characters import WHITESPACE, named_in_schemas
from lmfe_heal.parsers.public.combinators import Combination, Combinator
from lmfe_heal.parsers.recognizer import Recognizer

_MOST_SETTLED = 8
_in_use: WeakValueDictionary[Hashable, ReplyRecognizer] = WeakValueDictionary()


class ReplyParser(Combinator):
    """A reply with everything settled. `generate` makes one; users have `ToolCallParser`."""

    def __init__(self, known: Sequence[Tool], style: ReplyFormat | None, wanted: Wanted) -> None:
        self._recognizer = ReplyRecognizer(known, style, wanted)


class ReplyRecognizer(Combination):
    """The model is told of all `known` tools. With no `style` it waits for a model's template."""

    def __init__(self, known: Sequence[Tool], style: ReplyFormat | None, wanted: Wanted) -> None:
        self.known, self.style, self.wanted = known, style, wanted
        if style and wanted.parallel and wanted.tools and not style.calls[0].next:
            raise UsageError("this chat template writes one call in a reply, so parallel can't be True")
        build = partial(_value_of_notes, known, wanted.answer)
        node = Transcript(reply_node(style, wanted), build) if style else _Unlearned()
        parts = [*[tool.recognizer for tool in known], *filter(None, [wanted.answer])]
        super().__init__(node, ReplyParser, {"known": known, "style": style, "wanted": wanted}, parts)
        self.name = "ToolCallParser" if known else "reply"
        self.tools = [{"type": "function", "function": tool.function} for tool in known]
        self._settled: dict[Hashable, ReplyRecognizer] = {}

    @property
    def is_only_an_answer(self) -> bool:
        """Whether the user asked for a schema alone, and so knows nothing of what stands around it."""
        return not self.known and self.wanted.answer is not None

    @property
    def has_named_format(self) -> bool:
        return any(self.style is style for style in FORMATS.values())

    @property
    def has_ids(self) -> bool:
        calls = self.style.calls if self.style else ()
        return any(ID in text for each in calls for text in (*each.first, each.middle, *each.closing))

    def settled(self, style: ReplyFormat, **changes: Any) -> ReplyRecognizer:
        """For a template and a prompt. Later calls share it, and so its masks."""
        key: Hashable = (style, *changes.items())
        keeper: MutableMapping[Hashable, ReplyRecognizer] = self._settled
        if changes.get("answer") or not self.known or len(keeper) >= _MOST_SETTLED:
            key, keeper = (self, key), _in_use
        return keeper.get(key) or keeper.setdefault(
            key, ReplyRecognizer(self.known, style, self.wanted._replace(**changes))
        )

    def _with_source(self, source: str) -> ReplyRecognizer:
        def sourced(parser: Any) -> Any:
            return parser.with_source(source) if parser and parser.has_quotes else parser

        known = {tool.name: tool._replace(recognizer=sourced(tool.recognizer)) for tool in self.known}
        tools, answer = [known[tool.name] for tool in self.wanted.tools], sourced(self.wanted.answer)
        return ReplyRecognizer(
            [*known.values()], self.style, self.wanted._replace(tools=tools, answer=answer)
        )

    def bound(self, special_tokens: Mapping[str, int], end_ids: Collection[int]) -> Recognizer:
        ends = [name for name in self.node.markers if special_tokens.get(name) in end_ids]
        if self.style and ends and (style := self.style.within_a_turn(ends)) != self.style:
            return self.settled(style).bound(special_tokens, end_ids)
        return super().bound(special_tokens, end_ids)

    def value(self, text: str) -> Any:
        return super().value(text) if self.known or self.wanted.answer else text

    def reasoning(self, text: str) -> str | None:
        return ReplyReader(self).read(text).reasoning

    @property
    def answer_recognizer(self) -> Recognizer:
        return self.wanted.answer or self

    def answer(self, text: str) -> tuple[Recognizer, str] | None:
        if self.wanted.answer is None:
            return self, text
        reply = ReplyReader(self).read(text)
        if reply.calls:
            return self, text
        return None if reply.answer is None else (self.wanted.answer, reply.answer)

    def named_characters(self) -> Iterable[str]:
        answer = self.wanted.answer.named_characters() if self.wanted.answer else ()
        return {*named_in_schemas([self.tools, repr(self.style)]), *WHITESPACE, *answer}


class _Unlearned(Node):
    def enter(self, then: Place, scope: Scope) -> Place:
        raise UsageError(
            'format="auto" needs a chat template: give ToolCallParser chat_template= or a named format, '
            "or pass it to the generate() of a wrapped model"
        )

    def measure(self) -> Bound:
        return 0, 0


class ReplyReader:
    """Reads a reply as it grows, each part of it once."""

    _reader: Reader
    _data: bytes

    def __init__(self, parser: ReplyRecognizer) -> None:
        self._parser = parser
        self._restart(lenient=False)

    def read(self, text: str, *, is_whole: bool = False) -> WrittenReply:
        """All that is certain so far, or else the preferred reading of a whole reply."""
        data, run = text.encode(), self._parser.tables.run
        if not data.startswith(self._data):
            self._restart(lenient=False)
        if not run(self._reader.read, data[len(self._data) :]):  # A prefill may be in any style.
            self._restart(lenient=True)
            run(self._reader.read, data)
        self._data = data[: self._reader.offset]
        readings = [reply_of(notes) for notes in self._reader.notes(self._data)]
        return readings[0] if is_whole else agreed(readings)

    def _restart(self, *, lenient: bool) -> None:
        parser, self._data = self._parser, b""
        self._reader = parser.tables.run(partial(Reader, parser.first_place(), lenient=lenient))


def _value_of_notes(known: Sequence[Tool], answer: Recognizer | None, notes: Notes) -> Any:
    reply = reply_of(notes)
    if answer is not None and reply.answer is not None:
        return answer.value(reply.answer)
    return ToolReply(content=reply.text, calls=typed_calls(known, reply))


def typed_calls(known: Sequence[Tool], reply: WrittenReply) -> list[ToolCall]:
    """Those of a whole reply."""
    calls, tools = [], {tool.name: tool for tool in known}
    for call in reply.calls:
        tool = tools[call.name]
        arguments = tool.arguments(tool.recognizer.value(call.arguments))
        calls.append(ToolCall(name=call.name, arguments=arguments, id=call.id))
    return calls
