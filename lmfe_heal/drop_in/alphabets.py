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
        return _in_schemas([parser._document, parser._arguments["registry"]])
    if isinstance(parser, RegexParser):
        return _in_pattern(parser._source) if isinstance(parser._source, str) else ""
    if not isinstance(parser, Combined):
        return _named(vars(parser).get("_parser"))  # What `add_character` gave.
    named = set(_named([*parser._arguments.values()]))
    if parser._reasoning_markers:
        named.update(WHITESPACE_CHARACTERS, _named(parser._answer_parser))
    return named.union(_in_schemas(parser._tools)) if parser._tools else named


def _in_schemas(schemas: list[Any]) -> set[str]:
    named, pending, seen = set(WHITESPACE_CHARACTERS + BACKSLASH), [*schemas], set()
    for part in pending:
        if isinstance(part, str):
            named.update(part)
        elif isinstance(part, dict | list | tuple) and id(part) not in seen:
            seen.add(id(part))
            pending += [*part, *part.values()] if isinstance(part, dict) else part
            if isinstance(part, dict) and isinstance(pattern := part.get("pattern"), str):
                named.update(_in_pattern(pattern.removeprefix("^").removesuffix("$")))
    return named


def _in_pattern(pattern: str) -> Iterable[str]:
    """With its ranges and escapes spelled out, as far as interegular reads it."""
    import interegular

    try:
        symbols = interegular.parse_pattern(pattern).get_alphabet(interegular.REFlags(0))
    except (interegular.Unsupported, interegular.InvalidSyntax):
        return pattern + WHITESPACE_CHARACTERS
    return [symbol for symbol in symbols if isinstance(symbol, str)]
