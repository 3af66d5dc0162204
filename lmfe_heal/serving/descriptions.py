"""Parsers as plain JSON data: {"type": "RegexParser", "pattern": "a+"}, with the constructor's keywords.

A description comes from a stranger. It can name only the classes listed here, and never sets limits.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from lmfe_heal.chat.replies.formats import checked_format
from lmfe_heal.chat.replies.grammar import Wanted
from lmfe_heal.chat.replies.parser import ToolCallParser
from lmfe_heal.chat.replies.recognizer import ReplyRecognizer
from lmfe_heal.chat.thinking import ThinkingParser
from lmfe_heal.chat.tools.definitions import Tool
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.grammar.recognizer import GrammarRecognizer
from lmfe_heal.parsers.json_schema.reading.sources import TypeDocument
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.limits import Limits
from lmfe_heal.parsers.metering import check_time, within
from lmfe_heal.parsers.public import combinators
from lmfe_heal.parsers.public.arguments import checked_count, checked_text
from lmfe_heal.parsers.public.base import AnyParser, recognizer_of
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.parsers.regex.parser import RegexRecognizer

Description = dict[str, Any]

SCHEMA_OPTIONS = (
    *("key_order", "undeclared_keys", "require_all_keys"),
    *("max_whitespace", "registry", "check_formats", "dialect", "source"),
)
_STYLE_DEFAULTS = {"max_array_length": None, "required_first": False}
"""What only the config of lm-format-enforcer sets."""
_CALL_OPTIONS = ("format", "tool_choice", "parallel")
_COMBINATORS: dict[str, type[combinators.Combinator]] = {
    kind.__name__: kind
    for kind in (
        *(combinators.FreeTextParser, combinators.RepeatParser, combinators.SequenceParser),
        *(combinators.SpecialToken, combinators.StringParser, combinators.UnionParser, ThinkingParser),
    )
}


class NotDataError(UsageError):
    """A parser is code, or holds something that JSON can't."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} can't be sent to a server, which takes only plain data; use a JSON schema, "
            "the text of a grammar or a pattern, or the combinators, or wrap an offline vllm.LLM"
        )


def describe(recognizer: Recognizer) -> Description:
    if isinstance(recognizer, JsonRecognizer):
        given = recognizer.arguments
        return {
            "type": "JsonSchemaParser",
            "schema": recognizer.document,
            "from_type": recognizer.adapter is not None,
            **{name: given[name] for name in SCHEMA_OPTIONS if given[name] is not None},
            **{name: getattr(recognizer.style, name) for name in _STYLE_DEFAULTS},
        }
    if isinstance(recognizer, RegexRecognizer):
        if not isinstance(recognizer.source, str):
            raise NotDataError("an interegular automaton")
        return {"type": "RegexParser", "pattern": recognizer.source, "flags": recognizer.flags}
    if isinstance(recognizer, GrammarRecognizer):
        if recognizer.imports:
            raise NotDataError("a grammar that imports files")
        return {
            "type": "GrammarParser",
            "text": recognizer.text,
            "syntax": recognizer.syntax,
            "start": recognizer.start_rule,
            "parsers": {name: describe(part) for name, part in recognizer.parsers.items()},
            "postlex": recognizer.indenter,
        }
    if not isinstance(recognizer, combinators.Combination):
        raise NotDataError("a parser of your own")
    arguments = dict(recognizer.arguments)
    if isinstance(recognizer, ReplyRecognizer):
        return _describe_reply(recognizer)
    if recognizer.kind is ThinkingParser:
        arguments["schema"] = recognizer.answer_recognizer
    return {"type": recognizer.name, **{key: _part(value) for key, value in arguments.items()}}


def _describe_reply(recognizer: ReplyRecognizer) -> Description:
    """A format that was learned goes as its strings, as no server runs a template from a request."""
    wanted = recognizer.wanted
    if recognizer.kind is ToolCallParser and recognizer.has_named_format:
        tools = {tool.name: describe(tool.recognizer) for tool in recognizer.known}
        keywords = {name: recognizer.arguments[name] for name in _CALL_OPTIONS}
        return {"type": recognizer.name, "tools": tools, **keywords}
    recognizer.start()  # Raises if it has no format yet.
    return {
        "type": "Reply",
        "format": recognizer.style,
        **wanted._asdict(),
        "tools": {tool.name: describe(tool.recognizer) for tool in wanted.tools},
        "answer": wanted.answer and describe(wanted.answer),
    }


def _part(value: Any) -> Any:
    if isinstance(value, list):
        return [_part(item) for item in value]
    return value if isinstance(value, str | int | None) else describe(recognizer_of(value))


def build(description: Any, limits: Limits) -> Recognizer:
    recognizer = recognizer_of(within(limits, _Builder(limits).parser, description))
    recognizer.limits = limits  # Or a combinator would take the defaults where they are wider.
    return recognizer


class _Builder:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    def parser(self, description: Any) -> AnyParser:
        if not isinstance(description, Mapping) or not isinstance(description.get("type"), str):
            raise UsageError(f'a parser is an object with a "type", not {description!r:.80}')
        check_time()
        keywords = dict(description)
        name = keywords.pop("type")
        leaves: dict[str, Callable[[Description], AnyParser]] = {
            "JsonSchemaParser": self._schema,
            "RegexParser": self._regex,
            "GrammarParser": self._grammar,
            "ToolCallParser": self._calls,
            "Reply": self._reply,
        }
        if name not in leaves and name not in _COMBINATORS:
            raise UsageError(f"the parser {name!r:.80} is none of {', '.join([*leaves, *_COMBINATORS])}")
        try:
            if name in leaves:
                return leaves[name](keywords)
            return _COMBINATORS[name](**{key: self._part(key, value) for key, value in keywords.items()})
        except (TypeError, KeyError) as error:
            raise UsageError(f"a keyword of {name} is wrong or missing: {error}") from None

    def _part(self, keyword: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self.parser(item) for item in value]
        # `ThinkingParser` would build a bare schema itself, with other limits.
        is_parser = isinstance(value, Mapping) or (keyword == "schema" and value is not None)
        return self.parser(value) if is_parser else value

    def _schema(self, keywords: Description) -> JsonRecognizer:
        self._admit(keywords, "schema", "from_type", *SCHEMA_OPTIONS, *_STYLE_DEFAULTS)
        schema = keywords.pop("schema", True)
        schema = TypeDocument(schema) if keywords.pop("from_type", False) else schema
        style = {name: keywords.pop(name, default) for name, default in _STYLE_DEFAULTS.items()}
        if style["max_array_length"] is not None:
            checked_count(style["max_array_length"], "max_array_length")
        parser = JsonRecognizer(schema, **keywords, limits=self._limits)
        parser.style = replace(parser.style, **style)
        return parser

    def _regex(self, keywords: Description) -> Recognizer:
        self._admit(keywords, "pattern", "flags")
        return RegexRecognizer(**keywords, limits=self._limits)

    def _grammar(self, keywords: Description) -> Recognizer:
        self._admit(keywords, "text", "syntax", "start", "parsers", "postlex")
        start, parsers = keywords.get("start"), keywords.get("parsers", {})
        if not isinstance(parsers, Mapping):
            raise UsageError("a grammar's parsers must map each name to a parser")
        return GrammarRecognizer(
            checked_text(keywords["text"], "text"),
            keywords.get("syntax", "auto"),
            None if start is None else checked_text(start, "start"),
            {name: recognizer_of(self.parser(part)) for name, part in parsers.items()},
            keywords.get("postlex"),
            self._limits,
        )

    def _calls(self, keywords: Description) -> ToolCallParser:
        self._admit(keywords, "tools", *_CALL_OPTIONS)
        return ToolCallParser(self._tools(keywords.pop("tools")), **keywords, limits=self._limits)

    def _reply(self, keywords: Description) -> ReplyRecognizer:
        self._admit(keywords, "format", *Wanted._fields)
        style, tools = checked_format(keywords.pop("format")), self._tools(keywords.pop("tools"))
        answer = (given := keywords.pop("answer")) and recognizer_of(self.parser(given))
        return ReplyRecognizer(tools, style, Wanted(tools, answer=answer, **keywords).checked(style))

    def _tools(self, schemas: Any) -> list[Any]:
        if not isinstance(schemas, Mapping):
            raise UsageError("tools must map each name to a JsonSchemaParser")
        tools: list[Any] = []
        for name, description in schemas.items():
            if not isinstance(parser := self.parser(description), JsonRecognizer):
                raise UsageError(f"the tool {name!r:.80} needs a JsonSchemaParser")
            tools.append(Tool({"name": checked_text(name, "a tool's name")}, parser, dict))
        return tools

    def _admit(self, keywords: Description, *known: str) -> None:
        if unknown := next((name for name in keywords if name not in known), None):
            raise UsageError(f"a request can't set {unknown!r:.80}; it may set {', '.join(known)}")
