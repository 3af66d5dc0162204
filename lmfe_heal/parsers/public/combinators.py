"""The public combinators."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from math import inf
from typing import Any

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.characters.config import CharacterLevelParserConfig, checked_config, is_restriction
from lmfe_heal.parsers.characters.protocol import CharacterLevelParser
from lmfe_heal.parsers.combinators import reading
from lmfe_heal.parsers.combinators.combined import CombinedRecognizer, node_of
from lmfe_heal.parsers.combinators.free_text import Text, UntilMarker, until_string
from lmfe_heal.parsers.combinators.leaves import Literal, Marker
from lmfe_heal.parsers.combinators.nodes import Either, Group, Node, Repeat, separated
from lmfe_heal.parsers.named_characters import named_in_schemas
from lmfe_heal.parsers.public.arguments import checked_count, checked_text
from lmfe_heal.parsers.public.base import AnyParser, BuiltInParser, named_in_argument, recognizer_of
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.parsers.regex.language import ANY


class Combination(CombinedRecognizer):
    """The recognizer of `kind(**arguments)`. Nodes hold closures, so that call is what is pickled or sent."""

    def __init__(
        self, node: Node, kind: type[Combinator], arguments: dict[str, Any], parts: Iterable[Recognizer] = ()
    ) -> None:
        super().__init__(node, parts := list(parts))
        self.kind, self.name, self.arguments = kind, kind.__name__, arguments
        self.tools = list({id(tool): tool for part in parts for tool in part.tools}.values())

    def __reduce__(self) -> tuple[Any, ...]:
        # Flat, so that the deepest nesting that we allow stays within the recursion limit.
        call = self.kind, list(self.arguments), *self.arguments.values()
        return _rebuilt, call, {"markers": self.markers, "end_tokens": self.end_tokens}

    def _with_source(self, source: str) -> Recognizer:
        given = self.arguments
        if "schema" in given:  # It need not have been given as a parser.
            given = given | {"schema": self._quoting[0]}
        return recognizer_of(self.kind(**{name: _sourced(value, source) for name, value in given.items()}))

    def named_characters(self) -> Iterable[str]:
        named = named_in_argument([*self.arguments.values()])
        return named_in_schemas(self.tools).union(named) if self.tools else named


def _sourced(argument: Any, source: str) -> Any:
    if isinstance(argument, list):
        return [_sourced(part, source) for part in argument]
    if isinstance(argument, AnyParser) and (recognizer := recognizer_of(argument)).has_quotes:
        return recognizer.with_source(source)
    return argument


def _rebuilt(kind: type[Combinator], names: list[str], *values: Any) -> Recognizer:
    return recognizer_of(kind(**dict(zip(names, values, strict=True))))


class Combinator(BuiltInParser):
    _recognizer: Combination

    def __repr__(self) -> str:
        arguments = self._recognizer.arguments
        given = [f"{name}={value!r}" for name, value in arguments.items() if value is not None]
        return f"{type(self).__name__}({', '.join(given)})"


class StringParser(Combinator):
    """Exactly this text. It is never read as a pattern or as a special token."""

    def __init__(self, string: str, config: CharacterLevelParserConfig | None = None) -> None:
        self._config = None if config is None else checked_config(config)
        node = Literal(checked_text(string, "string", may_be_empty=True))
        self._recognizer = Combination(node, StringParser, {"string": string})

    @property
    def target_str(self) -> str:
        """The text that is left to write."""
        text: str = self._recognizer.arguments["string"]
        return text

    def add_character(self, new_character: str) -> CharacterLevelParser:
        if isinstance(new_character, str) and self.target_str.startswith(new_character):
            return StringParser(self.target_str[len(new_character) :], self.config)
        return super().add_character(new_character)  # Raises, with what was expected.

    def get_allowed_characters(self) -> str:
        first, alphabet = self.target_str[:1], self.config.alphabet
        return first if first in alphabet or not is_restriction(alphabet) else ""

    def can_end(self) -> bool:
        return not self.target_str

    def cache_key(self) -> Hashable | None:
        return None if self._is_customised else (self.target_str, self.config.alphabet)


class SpecialToken(Combinator):
    """The special token of this name or, in a vocabulary that has none, the name as text."""

    def __init__(self, name: str) -> None:
        self._name = checked_text(name, "name")
        self._recognizer = Combination(Marker(name), SpecialToken, {"name": name})


class _OfParts(Combinator):
    @property
    def parsers(self) -> tuple[CharacterLevelParser, ...]:
        return tuple(self._recognizer.arguments["parsers"])


class SequenceParser(_OfParts):
    """Each parser's output in turn. Its value is the list of their values."""

    def __init__(
        self, parsers: Iterable[AnyParser], config: CharacterLevelParserConfig | None = None
    ) -> None:
        self._config = None if config is None else checked_config(config)
        given = _listed(parsers)
        parts = [*map(_part, given)]
        self._recognizer = Combination(Group(map(node_of, parts)), SequenceParser, {"parsers": given}, parts)


class UnionParser(_OfParts):
    """The output of any one of the parsers. Its value is that of the first that allows it."""

    def __init__(
        self, parsers: Iterable[AnyParser], config: CharacterLevelParserConfig | None = None
    ) -> None:
        self._config = None if config is None else checked_config(config)
        given = _listed(parsers)
        if not given:
            raise UsageError("a union of no parsers allows no output")
        parts = [*map(_part, given)]
        self._recognizer = Combination(Either(map(node_of, parts)), UnionParser, {"parsers": given}, parts)


class RepeatParser(Combinator):
    """From `min_count` to `max_count` outputs of a parser, with a `separator` between each two.

    Its value is the list of their values.
    """

    def __init__(
        self,
        parser: AnyParser,
        *,
        min_count: int = 0,
        max_count: int | None = None,
        separator: str | AnyParser | None = None,
    ) -> None:
        repeated = _part(parser)
        parts, part, least = [repeated], node_of(repeated), checked_count(min_count, "min_count")
        most = inf if max_count is None else checked_count(max_count, "max_count")
        if least > most:
            raise UsageError(f"min_count={least} is more than max_count={most}")
        if separator is None:
            node: Node = Repeat(part, least, most)
        else:
            parts.append(_part(StringParser(separator) if isinstance(separator, str) else separator))
            node = separated(part, node_of(parts[-1]), least, most)
        if part.may_be_empty and least:
            node = Group([node], lambda values: _padded(values[0], least, part))
        arguments = {"parser": parser, "min_count": min_count, "max_count": max_count, "separator": separator}
        self._recognizer = Combination(node, RepeatParser, arguments, parts)


class FreeTextParser(Combinator):
    """Any text, up to and with the first `until`. Its value is the text before that marker.

    With no marker it may end anywhere. After `max_tokens` tokens the marker, or what follows, is forced.
    """

    def __init__(self, until: str | SpecialToken | None = None, *, max_tokens: int | None = None) -> None:
        if max_tokens is not None:
            checked_count(max_tokens, "max_tokens")
        if until is None:
            node: Node = Text(ANY, max_tokens)
        elif isinstance(until, SpecialToken):
            node = UntilMarker(until._name, max_tokens)
        else:
            node = until_string(checked_text(until, "until"), max_tokens)
        self._recognizer = Combination(node, FreeTextParser, {"until": until, "max_tokens": max_tokens})


def _part(given: AnyParser) -> Recognizer:
    if isinstance(given, str):
        raise UsageError(f"expected a parser, such as StringParser(text), not {given!r:.80}")
    return recognizer_of(given)


def _listed(parsers: Iterable[AnyParser]) -> list[AnyParser]:
    if isinstance(parsers, str) or not isinstance(parsers, Iterable):
        raise UsageError(f"expected a list of parsers, not {parsers!r:.80}")
    return list(parsers)


def _padded(values: list[Any], least: int, part: Node) -> list[Any]:
    """Adds the empty rounds that the minimum asks for."""
    return values + [reading.value_of(part.first_place(), "") for _ in range(least - len(values))]
