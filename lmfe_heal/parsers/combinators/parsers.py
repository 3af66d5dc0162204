"""The public combinators."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from typing import Any

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.combinators import reading
from lmfe_heal.parsers.combinators.combined import Combined, checked_count, checked_text, node_of
from lmfe_heal.parsers.combinators.free_text import Text, UntilMarker, until_string
from lmfe_heal.parsers.combinators.leaves import Literal, Marker
from lmfe_heal.parsers.combinators.nodes import Either, Group, Node, Repeat, separated
from lmfe_heal.parsers.protocol import Enforceable, Parser, as_parser
from lmfe_heal.parsers.regex.language import ANY


class StringParser(Combined):
    """Exactly this text. It is never read as a pattern or as a special token."""

    def __init__(self, string: str) -> None:
        super().__init__(Literal(checked_text(string, "string", may_be_empty=True)), {"string": string})


class SpecialToken(Combined):
    """The special token of this name or, in a vocabulary that has none, the name as text."""

    def __init__(self, name: str) -> None:
        super().__init__(Marker(checked_text(name, "name")), {"name": name})


class SequenceParser(Combined):
    """Each parser's output in turn. Its value is the list of their values."""

    def __init__(self, parsers: Iterable[Enforceable]) -> None:
        given = _listed(parsers)
        parts = [*map(_part, given)]
        super().__init__(Group(map(node_of, parts)), {"parsers": given}, parts)


class UnionParser(Combined):
    """The output of any one of the parsers. Its value is that of the first that allows it."""

    def __init__(self, parsers: Iterable[Enforceable]) -> None:
        given = _listed(parsers)
        if not given:
            raise UsageError("a union of no parsers allows no output")
        parts = [*map(_part, given)]
        super().__init__(Either(map(node_of, parts)), {"parsers": given}, parts)


class RepeatParser(Combined):
    """From `min_count` to `max_count` outputs of a parser, with a `separator` between each two.

    Its value is the list of their values.
    """

    def __init__(
        self,
        parser: Enforceable,
        *,
        min_count: int = 0,
        max_count: int | None = None,
        separator: str | Enforceable | None = None,
    ) -> None:
        repeated = _part(parser)
        part, least = node_of(repeated), checked_count(min_count, "min_count")
        most = inf if max_count is None else checked_count(max_count, "max_count")
        if least > most:
            raise UsageError(f"min_count={least} is more than max_count={most}")
        if separator is None:
            node: Node = Repeat(part, least, most)
        else:
            between = node_of(StringParser(separator) if isinstance(separator, str) else _part(separator))
            node = separated(part, between, least, most)
        if part.may_be_empty and least:
            node = Group([node], lambda values: _padded(values[0], least, part))
        arguments = {"parser": parser, "min_count": min_count, "max_count": max_count, "separator": separator}
        super().__init__(node, arguments, [repeated])


class FreeTextParser(Combined):
    """Any text, up to and with the first `until`. Its value is the text before that marker.

    With no marker it may end anywhere. After `max_tokens` tokens the marker, or what follows, is forced.
    """

    def __init__(self, until: str | SpecialToken | None = None, *, max_tokens: int | None = None) -> None:
        if max_tokens is not None:
            checked_count(max_tokens, "max_tokens")
        if until is None:
            node: Node = Text(ANY, max_tokens)
        elif isinstance(until, SpecialToken):
            node = UntilMarker(until._arguments["name"], max_tokens)
        else:
            node = until_string(checked_text(until, "until"), max_tokens)
        super().__init__(node, {"until": until, "max_tokens": max_tokens})


def _part(given: Enforceable) -> Parser:
    if isinstance(given, str):
        raise UsageError(f"expected a parser, such as StringParser(text), not {given!r:.80}")
    return as_parser(given)


def _listed(parsers: Iterable[Enforceable]) -> list[Enforceable]:
    if isinstance(parsers, str) or not isinstance(parsers, Iterable):
        raise UsageError(f"expected a list of parsers, not {parsers!r:.80}")
    return list(parsers)


def _padded(values: list[Any], least: int, part: Node) -> list[Any]:
    """Adds the empty rounds that the minimum asks for."""
    return values + [reading.value_of(part.first_place(), "") for _ in range(least - len(values))]
