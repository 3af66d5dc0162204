"""A schema's `pattern`: an unanchored search, on which validators in several dialects must agree."""

import re
from abc import ABC, abstractmethod

from lmfe_heal.caching import shared_cache
from lmfe_heal.errors import PatternError
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.regex import pieces
from lmfe_heal.parsers.regex.dialects import Dialect
from lmfe_heal.parsers.regex.language import Language, all_of, any_of
from lmfe_heal.parsers.regex.limits import check_length, depth_limit, metered
from lmfe_heal.parsers.regex.linking import search_for, whole_match
from lmfe_heal.parsers.regex.lowering import Lowering
from lmfe_heal.parsers.regex.nodes import Node
from lmfe_heal.parsers.regex.syntax import Reader
from lmfe_heal.parsers.regex.window import without_count

Bounded = tuple[Language, int, int | None]


class SchemaPattern(ABC):
    """A constraint on strings that validators may judge differently. Its languages are built on first use."""

    @property
    @abstractmethod
    def surely(self) -> Language:
        """Strings that every validator accepts."""

    @property
    @abstractmethod
    def maybe(self) -> Language:
        """At least every string that some validator accepts. This is the one to negate."""

    @property
    @abstractmethod
    def bounded(self) -> Bounded:
        """`surely`, as a language that has no large count, and the least and most code points."""


class _Search(SchemaPattern):
    def __init__(self, trees: dict[Dialect, Node]) -> None:
        self._trees = trees

    @cached_property
    @metered
    def surely(self) -> Language:
        return all_of([search_for(piece) for piece in self._strict])

    @cached_property
    @metered
    def maybe(self) -> Language:
        return any_of([search_for(piece) for piece in self._lower(strict=False)])

    @cached_property
    @metered
    def bounded(self) -> Bounded:
        piece, *others = self._strict
        if not others and pieces.placed(piece, False) is pieces.FAIL:
            piece = pieces.placed(piece, True)
            ends = isinstance(piece, pieces.Chain) and piece.items[-1:] == (pieces.AT_END,)
            if ends and (window := without_count(piece)):
                return whole_match(window[0]), window[1], window[2]
        return self.surely, 0, None

    @cached_property
    def _strict(self) -> list[pieces.Piece]:
        return self._lower(strict=True)

    def _lower(self, *, strict: bool) -> list[pieces.Piece]:
        """One piece that serves for all the dialects, or else one for each."""
        tree = self._trees[Dialect.PYTHON]
        if self._trees[Dialect.ECMA] is tree:
            lowering = Lowering(*self._trees)
            piece = lowering.lower(tree, strict)
            if lowering.extremes:
                return [piece]
        return [Lowering(dialect).lower(tree) for dialect, tree in self._trees.items()]


def _read(source: str, depth: int) -> dict[Dialect, Node]:
    """Each dialect's tree. One that rejects the pattern gets the other's."""
    reader = Reader(source, lenient=True, depth_limit=depth)
    ecma_reader = Reader(source, lenient=True, as_ecma=True, depth_limit=depth)
    try:
        python = reader.read()
    except PatternError:
        if not reader.ambiguous:
            raise
        return dict.fromkeys((Dialect.PYTHON, Dialect.ECMA), ecma_reader.read())
    try:
        ecma = ecma_reader.read() if reader.ambiguous else python
    except PatternError:
        ecma = python
    return {Dialect.PYTHON: python, Dialect.ECMA: ecma}


def language_of(pattern: str) -> Language:
    """The texts that match one of our own patterns from start to end, as Python's `re` reads it."""
    return whole_match(Lowering(Dialect.PYTHON).lower(Reader(pattern).read()))


def schema_pattern(source: str, *, for_pydantic: bool = False) -> SchemaPattern:
    """The pattern as ECMA-262 and Python's `re` read it, and pydantic's Rust engine too if it will judge."""
    check_length(source)
    return _pattern(source, for_pydantic, depth_limit())


@shared_cache(1024)
def _pattern(source: str, for_pydantic: bool, depth: int) -> SchemaPattern:
    trees = _read(source, depth)
    if for_pydantic:
        _refuse_rust_syntax(source)
        trees[Dialect.RUST] = trees[Dialect.PYTHON]
    return _Search(trees)


_ESCAPE_OR_CLASS = re.compile(r"\\.|\[\^?\]?(?:[^\\\]]|\\.)*", re.DOTALL)
_SET_OPERATION = re.compile(r"\\.|(\[|&&|--|~~)", re.DOTALL)


def _refuse_rust_syntax(source: str) -> None:
    for token in _ESCAPE_OR_CLASS.finditer(source):
        has_set_operation = token[0][0] == "[" and any(_SET_OPERATION.findall(token[0], 1))
        rust_only = has_set_operation or token[0] in (r"\<", r"\>")
        if rust_only and _rust_compiles(source):
            reason = (
                "pydantic's regex engine reads this differently from JSON Schema; use a plain class or \\b"
            )
            raise PatternError(reason, pattern=source, position=token.start())


def _rust_compiles(source: str) -> bool:
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        SchemaValidator(core_schema.str_schema(pattern=source))
    except SchemaError:
        return False
    return True
