"""Which characters `get_allowed_characters` lists, of the million that a state of ours may accept."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from lmfe_heal.drop_in.adapter import InCharacters
from lmfe_heal.drop_in.config import is_restriction
from lmfe_heal.drop_in.consts import BACKSLASH, WHITESPACE_CHARACTERS
from lmfe_heal.parsers.combinators.choice import Choice
from lmfe_heal.parsers.combinators.combined import Combined
from lmfe_heal.parsers.json_schema.parser import JsonSchemaParser
from lmfe_heal.parsers.protocol import Parser, State
from lmfe_heal.parsers.regex.parser import RegexParser


class Alphabet:
    """The config's characters and, unless those are a restriction, the ones that the parser itself names."""

    def __init__(self, configured: str, parser: Parser) -> None:
        self.configured = configured
        self._is_open = not is_restriction(configured)
        candidates = {*configured, *(_named(parser) if self._is_open else ())}
        self.candidates = "".join(sorted(candidates)).encode(errors="ignore").decode()
        by_lead = groupby(map(str.encode, self.candidates), lambda encoded: encoded[:1])
        self._by_lead = [(lead, list(group)) for lead, group in by_lead]

    def accepted_by(self, state: State) -> str:
        accepted = []
        for lead, group in self._by_lead:
            if (begun := state.feed(lead)) is not None:
                accepted += [each for each in group if each == lead or begun.feed(each[1:]) is not None]
        listed = b"".join(accepted).decode()
        readings = state.documents if isinstance(state, Choice) else (state,)
        own = [
            each.position.allowed() for each in readings if self._is_open and isinstance(each, InCharacters)
        ]
        return "".join(sorted(set(listed).union(*own))) if own else listed


def _named(argument: Any) -> Iterable[str]:
    """The characters in a parser, or in what it was made of."""
    if isinstance(argument, str):
        return argument
    if isinstance(argument, list | tuple):
        return set().union(*map(_named, argument))
    if not isinstance(argument, Parser):
        return ""
    config = vars(argument).get("_config")
    return {*_in_language(argument), *(config.alphabet if config else "")}


def _in_language(parser: Parser) -> Iterable[str]:
    if isinstance(parser, JsonSchemaParser):
        return WHITESPACE_CHARACTERS + BACKSLASH + repr(parser._arguments) + repr(parser._document)
    if isinstance(parser, RegexParser):
        return _in_pattern(parser._source) if isinstance(parser._source, str) else ""
    if isinstance(parser, Combined):
        parts = [*parser._arguments.values(), parser._answer_parser if parser._reasoning_markers else None]
        holds_json = parser._tools or parser._reasoning_markers
        return {
            *_named(parts),
            *(WHITESPACE_CHARACTERS + repr(parser._tools) + BACKSLASH if holds_json else ""),
        }
    return _named(vars(parser).get("_parser"))  # What `add_character` gave.


def _in_pattern(pattern: str) -> Iterable[str]:
    """With its ranges and escapes spelled out, as far as interegular reads it."""
    import interegular

    try:
        symbols = interegular.parse_pattern(pattern).get_alphabet(interegular.REFlags(0))
    except (interegular.Unsupported, interegular.InvalidSyntax):
        return pattern + WHITESPACE_CHARACTERS
    return [symbol for symbol in symbols if isinstance(symbol, str)]
