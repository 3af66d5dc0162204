"""Structural tags: XGrammar's data format for text with structure in it, as servers use for tool calls."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from math import inf
from os.path import commonprefix
from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError, validate_call

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.combinators import leaves
from lmfe_heal.parsers.combinators.combined import CombinedRecognizer, node_of
from lmfe_heal.parsers.combinators.free_text import Text, without
from lmfe_heal.parsers.combinators.nodes import Either, Group, Node, Repeat, optional, separated
from lmfe_heal.parsers.combinators.places import Bound, Finish, Place, Scope
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.limits import Limits
from lmfe_heal.parsers.metering import check_time, within
from lmfe_heal.parsers.public.arguments import checked_text
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.parsers.regex.language import all_of
from lmfe_heal.serving import xml_styles
from lmfe_heal.serving.descriptions import Description, build
from lmfe_heal.vocabulary import Vocabulary

_Token = int | str
_TYPING = ("type", "$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const")
_DEEPEST_FORK = 8
"""Each fork among the tags' beginnings is a level of nesting, and those are limited."""


class UnsupportedTagError(UsageError):
    """The tag may be a good one, but has a part that we can't enforce."""

    def __init__(self, what: str) -> None:
        super().__init__(f"a structural tag with {what} is not supported")


class _TokenFormat(BaseModel, extra="forbid"):
    type: Literal["token"] = "token"
    token: _Token


class _Tag(BaseModel, extra="forbid"):
    type: Literal["tag"] = "tag"
    begin: str | _TokenFormat
    content: Any
    end: str | list[str] | _TokenFormat


class _Structure(BaseModel, extra="forbid"):
    begin: str
    schema_: Any = Field(None, alias="schema")
    end: str


class _End(Node):
    """An end token. Nothing comes after it, whatever the format goes on with."""

    def enter(self, then: Place, scope: Scope) -> Place:
        return scope.place(Finish)

    def measure(self) -> Bound:
        return 0, 0


def read_structural_tag(tag: Any, vocabulary: Vocabulary, options: Description, limits: Limits) -> Recognizer:
    """`options` are for its schemas, where the tag does not set its own."""
    if not isinstance(tag, dict) or tag.get("type", "structural_tag") != "structural_tag":
        raise UsageError(f'a structural tag is an object of the type "structural_tag", not {tag!r:.80}')
    reader, fields = _Reader(vocabulary, options, limits), {key: tag[key] for key in tag if key != "type"}
    read = reader.older_form if "structures" in fields else reader.newer_form
    recognizer = CombinedRecognizer(within(limits, _called, "structural_tag", read, fields))
    recognizer.limits, recognizer.name = limits, "structural tag"
    return recognizer


def as_meant(schema: Any) -> Any:
    """With `properties` and nothing that tells its type, a request's schema means an object."""
    is_untyped = isinstance(schema, dict) and "properties" in schema and schema.keys().isdisjoint(_TYPING)
    return {"type": "object", **schema} if is_untyped else schema


def _called(kind: str, read: Callable[..., Node], fields: dict[str, Any]) -> Node:
    try:
        return read(**fields)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise UsageError(f"in a structural tag's {kind}, {where:.80}: {first['msg']}") from None


class _Reader:
    """Each format has a method of its name, whose keywords are its fields."""

    def __init__(self, vocabulary: Vocabulary, options: Description, limits: Limits) -> None:
        self._vocabulary, self._options, self._limits = vocabulary, options, limits
        names = sorted(filter(None, vocabulary.special_tokens), key=len, reverse=True)
        self._unit = re.compile("|".join([*map(re.escape, names), "."]), re.DOTALL)
        self._parsers: dict[str, Recognizer] = {}
        self._ends: Sequence[str] = ()
        """Those of the innermost tag. Free text in it can't hold them."""

    @validate_call
    def newer_form(self, /, format: Any) -> Node:
        return self._node(format)

    @validate_call
    def older_form(
        self, /, structures: list[_Structure], triggers: list[str], at_least_one: bool = False
    ) -> Node:
        tags = [
            _Tag(
                begin=given.begin,
                content={"type": "json_schema", "json_schema": given.schema_},
                end=given.end,
            )
            for given in structures
        ]
        return self._read_triggered_tags(triggers, tags, at_least_one)

    def _node(self, format: Any) -> Node:
        check_time()
        if not isinstance(format, dict) or not isinstance(kind := format.get("type"), str):
            raise UsageError(f'in a structural tag, a format is an object with a "type", not {format!r:.80}')
        read = getattr(self, f"_read_{kind}", None)
        if read is None:
            raise UnsupportedTagError(f"the format {kind!r:.80}")
        return _called(kind, read, {key: format[key] for key in format if key != "type"})

    @validate_call
    def _read_const_string(self, /, value: str) -> Node:
        return self._spelled(self._unit.findall(value))

    @validate_call
    def _read_token(self, /, token: _Token) -> Node:
        return self._read_const_string(self._text_of(token))

    @validate_call
    def _read_json_schema(
        self,
        /,
        json_schema: Any = None,
        style: str = "json",
        any_order: bool = False,
        max_whitespace_cnt: NonNegativeInt | None = None,
        excludes: Sequence[str] = (),
    ) -> Node:
        if style not in ("json", *xml_styles.STYLES) or excludes:
            raise UnsupportedTagError("excludes in a schema" if excludes else f"the style {style!r:.80}")
        options = self._options | ({"key_order": "any"} if any_order else {})
        if max_whitespace_cnt is not None:
            options["max_whitespace"] = max_whitespace_cnt
        schema = True if json_schema is None else as_meant(json_schema)
        parser = self._parser("JsonSchemaParser", schema=schema, **options)
        if style == "json":
            return node_of(parser)
        assert isinstance(parser, JsonRecognizer)
        return xml_styles.arguments_in(style, parser, on_own_lines=any(end[:1] == "\n" for end in self._ends))

    @validate_call
    def _read_qwen_xml_parameter(self, /, json_schema: Any = None) -> Node:
        return self._read_json_schema(json_schema, "qwen_xml")

    @validate_call
    def _read_regex(self, /, pattern: str) -> Node:
        return node_of(self._parser("RegexParser", pattern=pattern))

    @validate_call
    def _read_grammar(self, /, grammar: str, syntax: Literal["ebnf", "lark", "auto"] = "auto") -> Node:
        return node_of(self._parser("GrammarParser", text=grammar, syntax=syntax.replace("ebnf", "gbnf")))

    @validate_call
    def _read_any_text(
        self, /, excludes: Sequence[str] = (), max_tokens: NonNegativeInt | None = None, max_chars: Any = None
    ) -> Node:
        if max_chars is not None:
            raise UnsupportedTagError("max_chars")
        return Text(all_of([without(text) for text in (*excludes, *self._ends) if text]), max_tokens)

    @validate_call
    def _read_any_tokens(
        self, /, exclude_tokens: Sequence[_Token] = (), max_tokens: NonNegativeInt | None = None
    ) -> Node:
        return self._read_any_text([*map(self._text_of, exclude_tokens)], max_tokens)

    @validate_call
    def _read_sequence(self, /, elements: list[Any]) -> Node:
        return Group(map(self._node, elements))

    @validate_call
    def _read_or(self, /, elements: list[Any]) -> Node:
        return _either(map(self._node, elements))

    @validate_call
    def _read_optional(self, /, content: Any) -> Node:
        return optional(self._node(content))

    @validate_call
    def _read_star(self, /, content: Any) -> Node:
        return Repeat(self._node(content), 0)

    @validate_call
    def _read_plus(self, /, content: Any) -> Node:
        return Repeat(self._node(content), 1)

    @validate_call
    def _read_repeat(self, /, content: Any, min: NonNegativeInt, max: int) -> Node:
        if max != -1 and max < min:
            raise UsageError(f"in a structural tag's repeat, min={min} is more than max={max}")
        return Repeat(self._node(content), min, inf if max == -1 else max)

    def _read_tag(self, /, **fields: Any) -> Node:
        return self._one_of([_Tag(**fields)])

    @validate_call
    def _read_tags_with_separator(
        self, /, tags: list[_Tag], separator: str, at_least_one: bool = False, stop_after_first: bool = False
    ) -> Node:
        between = self._read_const_string(separator)
        return separated(self._one_of(tags), between, int(at_least_one), 1 if stop_after_first else inf)

    @validate_call
    def _read_triggered_tags(
        self,
        /,
        triggers: list[str],
        tags: list[_Tag],
        at_least_one: bool = False,
        stop_after_first: bool = False,
        excludes: Sequence[str] = (),
    ) -> Node:
        for begin in (self._text_of(tag.begin) for tag in tags):
            if "" in triggers or not begin.startswith(tuple(triggers)):
                raise UsageError(
                    f"in a structural tag, no trigger that has text starts the tag {begin!r:.80}"
                )
        tag, text = self._one_of(tags), self._read_any_text([*triggers, *excludes])
        if at_least_one and stop_after_first:
            return tag
        first = [tag] if at_least_one else []
        if pattern := _before_a_trigger(triggers, [*triggers, *excludes, *self._ends]):
            call = Group([self._read_regex(pattern), tag])
            return Either([text, call]) if stop_after_first else Group([*first, Repeat(call, 0), text])
        # The same, in one reading until a trigger starts.
        return Group([*first, text, optional(tag) if stop_after_first else Repeat(Group([tag, text]), 0)])

    @validate_call
    def _read_token_triggered_tags(
        self,
        /,
        trigger_tokens: list[_Token],
        tags: list[_Tag],
        exclude_tokens: Sequence[_Token] = (),
        at_least_one: bool = False,
        stop_after_first: bool = False,
    ) -> Node:
        triggers, excludes = ([*map(self._text_of, tokens)] for tokens in (trigger_tokens, exclude_tokens))
        return self._read_triggered_tags(triggers, tags, at_least_one, stop_after_first, excludes)

    @validate_call
    def _read_dispatch(
        self, /, rules: list[tuple[str, Any]], loop: bool = True, excludes: Sequence[str] = ()
    ) -> Node:
        tags = [_Tag(begin=trigger, content=content, end="") for trigger, content in rules]
        return self._read_triggered_tags([trigger for trigger, _ in rules], tags, False, not loop, excludes)

    @validate_call
    def _read_token_dispatch(
        self, /, rules: list[tuple[_Token, Any]], loop: bool = True, exclude_tokens: Sequence[_Token] = ()
    ) -> Node:
        spelled = [(self._text_of(token), content) for token, content in rules]
        return self._read_dispatch(spelled, loop, [*map(self._text_of, exclude_tokens)])

    def _one_of(self, tags: Sequence[_Tag]) -> Node:
        return self._forked([(self._unit.findall(self._text_of(tag.begin)), self._rest(tag)) for tag in tags])

    def _rest(self, tag: _Tag) -> Node:
        """What follows its beginning."""
        ends = tag.end if isinstance(tag.end, list) else [self._text_of(tag.end)]
        outer, self._ends = self._ends, ends if any(ends) else self._ends
        content = self._node(tag.content)
        self._ends = outer
        return Group([content, _either(map(self._read_const_string, ends))])

    def _forked(self, branches: Sequence[tuple[list[str], Node]], depth: int = 0) -> Node:
        """Beginnings that start alike share that start, so that a hundred tools are still one reading."""
        by_start: dict[object, list[tuple[list[str], Node]]] = {}
        for index, (units, rest) in enumerate(branches):
            start = units[0] if units and depth < _DEEPEST_FORK else index
            by_start.setdefault(start, []).append((units, rest))
        nodes = []
        for alike in by_start.values():
            shared = commonprefix([units for units, _ in alike])  # noqa: RUF071 (these are no paths)
            rests = [(units[len(shared) :], rest) for units, rest in alike]
            rest = self._forked(rests, depth + 1) if len(rests) > 1 else rests[0][1]
            nodes.append(Group([self._spelled(shared), rest]))
        return _either(nodes)

    def _spelled(self, units: Iterable[str]) -> Node:
        """Each unit is a character, or the name of a special token."""
        special, nodes, text = self._vocabulary.special_tokens, list[Node](), ""
        for unit in units:
            if unit in special:
                is_end = special[unit] in self._vocabulary.eos_token_ids
                nodes += [_literal(text), _End() if is_end else leaves.Marker(unit)]
            text = "" if unit in special else text + unit
        return Group([*nodes, _literal(text)]) if nodes else _literal(text)

    def _text_of(self, token: _Token | _TokenFormat) -> str:
        token = token.token if isinstance(token, _TokenFormat) else token
        if isinstance(token, str):
            return token
        vocabulary = self._vocabulary
        if not 0 <= token < len(vocabulary):
            raise UsageError(f"a structural tag names the token {token}, which the vocabulary lacks")
        try:
            names = (name for name, token_id in vocabulary.special_tokens.items() if token_id == token)
            return (vocabulary.pieces[token] or b"").decode() or next(names)
        except (StopIteration, UnicodeDecodeError):
            raise UnsupportedTagError(f"the token {token}, which is no text and has no name") from None

    def _parser(self, kind: str, **keywords: Any) -> Recognizer:
        description = {"type": kind, **keywords}
        key = json.dumps(description)
        if key not in self._parsers:
            self._parsers[key] = build(description, self._limits)
        return self._parsers[key]


def _before_a_trigger(triggers: Sequence[str], banned: Sequence[str]) -> str | None:
    """A pattern for that text, if some ending of it would make a banned word of the trigger's start.

    After a backtick, for one, a trigger of three would come a character early.
    """
    starts = set()
    for word in banned:
        for cut in range(1, len(word)):
            check_time()
            if any(trigger.startswith(word[cut:]) for trigger in triggers):
                starts.add(word[:cut])
    words, endings = ("|".join(map(re.escape, filter(None, sorted(texts)))) for texts in (banned, starts))
    return f"(?s)(?!.*(?:{words})).*(?<!{endings})" if starts else None


def _literal(text: str) -> Node:
    return leaves.Literal(checked_text(text, "a structural tag's text", may_be_empty=True))


def _either(nodes: Iterable[Node]) -> Node:
    listed = list(nodes)
    if not listed:
        raise UsageError("a structural tag has an empty list of elements, tags or ends, so it allows nothing")
    return Either(listed) if len(listed) > 1 else listed[0]
