"""What all combined parsers share."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.combinators import endings, reading  # noqa: F401 (`endings` registers the states.)
from lmfe_heal.parsers.combinators.documents import Document
from lmfe_heal.parsers.combinators.leaves import Automaton
from lmfe_heal.parsers.combinators.nodes import Node
from lmfe_heal.parsers.combinators.places import Place
from lmfe_heal.parsers.json_schema.parser import JsonSchemaParser
from lmfe_heal.parsers.limits import DEFAULT_LIMITS
from lmfe_heal.parsers.metering import within
from lmfe_heal.parsers.protocol import Parser, State


class Combined(Parser):
    """`arguments` are those of the subclass's constructor, for pickling and `repr`."""

    def __init__(self, node: Node, arguments: dict[str, Any], parts: Iterable[Parser] = ()) -> None:
        self._node = node
        self._limits = node.limits or DEFAULT_LIMITS
        self._arguments = arguments
        self._definitions = list({id(tool): tool for part in parts for tool in part._tools}.values())
        self._special_ids: dict[str, int] = {}
        self._variants: dict[frozenset[tuple[str, int]], Parser] = {}

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, int]]:
        return self._arguments, self._special_ids

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, int]]) -> None:
        type(self).__init__(self, **state[0])
        self._special_ids = state[1]

    def __repr__(self) -> str:
        given = [f"{name}={value!r}" for name, value in self._arguments.items() if value is not None]
        return f"{type(self).__name__}({', '.join(given)})"

    def _first_place(self) -> Place:
        return self._node.first_place(self._special_ids)

    def _start(self) -> State:
        return self._first_place().state

    def _resume(self, prefill: bytes) -> State:
        return within(self._limits, reading.resume, self._first_place(), prefill)

    def _value(self, text: str) -> Any:
        return within(self._limits, reading.value_of, self._first_place(), text)

    @property
    def _root_openers(self) -> str:
        return self._node.root_openers

    @property
    def _markers(self) -> Mapping[str, int]:
        return self._special_ids

    @property
    def _tools(self) -> list[dict[str, Any]]:
        return self._definitions

    def _bound(self, special_tokens: Mapping[str, int], end_ids: Collection[int]) -> Parser:
        ids = {name: special_tokens[name] for name in self._node.markers if name in special_tokens}
        for name, token_id in ids.items():
            if token_id in end_ids:
                raise UsageError(
                    f"{name} ends the output in this vocabulary, so it can't be a marker inside one; "
                    "leave it out of the parser, or out of eos_token_ids"
                )
        if ids == self._special_ids:
            return self
        variant = object.__new__(type(self))
        vars(variant).update(vars(self), _special_ids=ids, _variants={})
        return self._variants.setdefault(frozenset(ids.items()), variant)


def node_of(parser: object) -> Node:
    if isinstance(parser, Combined):
        return parser._node
    if isinstance(parser, JsonSchemaParser):
        return Document(parser)
    if isinstance(parser, Parser):
        return Automaton(parser)
    raise UsageError(
        f"expected a parser, such as StringParser(text) or JsonSchemaParser(schema), not {parser!r:.80}"
    )


def checked_text(text: object, option: str, *, may_be_empty: bool = False) -> str:
    if not isinstance(text, str) or not (text or may_be_empty):
        raise UsageError(f"{option} must be {'a' if may_be_empty else 'a non-empty'} str, not {text!r:.80}")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise UsageError(
            f"{option} has a lone surrogate at offset {error.start}, which is not text"
        ) from None
    return text


def checked_count(count: object, option: str) -> int:
    if type(count) is not int or count < 0:
        raise UsageError(f"{option} must be a whole number, zero or more, not {count!r:.80}")
    return count
