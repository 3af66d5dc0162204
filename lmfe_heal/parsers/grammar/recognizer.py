"""The recognizer of outputs that a grammar derives."""

import re
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import Any

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.combinators.combined import CombinedRecognizer, node_of
from lmfe_heal.parsers.engine.state import State, start_of
from lmfe_heal.parsers.grammar.leaf import GrammarLeaf, resumed
from lmfe_heal.parsers.grammar.parser import Parser
from lmfe_heal.parsers.grammar.reading.gbnf import read_gbnf
from lmfe_heal.parsers.grammar.reading.source import Source
from lmfe_heal.parsers.limits import DEFAULT_LIMITS, Limits, checked_limits, past_limit
from lmfe_heal.parsers.metering import nesting_error, within
from lmfe_heal.parsers.named_characters import WHITESPACE
from lmfe_heal.parsers.recognizer import Recognizer

_GBNF_RULE = re.compile(r"(?:\s|#[^\r\n]*[\r\n])*[\w-]+(?:\s|#[^\r\n]*[\r\n])*::=")
INDENTER_FIELDS = (
    "NL_type",
    "OPEN_PAREN_types",
    "CLOSE_PAREN_types",
    "INDENT_type",
    "DEDENT_type",
    "tab_len",
)
_INDENTER_METHODS = ("process", "_process", "handle_NL")


class GrammarRecognizer(CombinedRecognizer):
    name = "GrammarParser"
    node: GrammarLeaf

    def __init__(
        self,
        text: str,
        syntax: str = "auto",
        start: str | None = None,
        parsers: Mapping[str, Recognizer] | None = None,
        indenter: Mapping[str, Any] | None = None,
        limits: Limits | None = None,
        importer: Callable[[str], str | None] | None = None,
    ) -> None:
        """`indenter` has the `INDENTER_FIELDS`. `importer` gives an imported grammar by its path."""
        if syntax not in ("auto", "lark", "gbnf"):
            raise UsageError(f'syntax must be "auto", "lark" or "gbnf", not {syntax!r:.60}')
        text = text.removeprefix("\ufeff")
        self.text, self.parsers = text, dict(parsers or {})
        self.syntax = syntax if syntax != "auto" else "gbnf" if _GBNF_RULE.match(text) else "lark"
        self.start_rule = start if start is not None else "root" if self.syntax == "gbnf" else "start"
        if indenter is not None and self.syntax == "gbnf":
            raise UsageError("postlex goes with a grammar in Lark; GBNF has no lexer")
        self.indenter = None if indenter is None else _checked_indenter(indenter)
        self.imports: dict[str, str] = {}
        """What the importer gave, so that a copy needs no file."""
        self._own_limits = checked_limits(limits)
        self.tools = list({id(tool): tool for part in self.parsers.values() for tool in part.tools}.values())
        super().__init__(within(self._own_limits, self._leaf, importer), self.parsers.values())

    def _leaf(self, importer: Callable[[str], str | None] | None) -> GrammarLeaf:
        try:
            return self._read(importer)
        except RecursionError:
            raise nesting_error("the grammar") from None

    def _read(self, importer: Callable[[str], str | None] | None) -> GrammarLeaf:
        def imported(path: str) -> str | None:
            if importer is not None and (text := importer(path)) is not None:
                self.imports[path] = text
                self._check_size()
            return self.imports.get(path)

        self._check_size()
        source, nodes = Source(self.text), {name: node_of(part) for name, part in self.parsers.items()}
        if self.syntax == "gbnf":
            grammar, used = read_gbnf(source, self.start_rule, nodes)
        else:
            from lmfe_heal.parsers.grammar.reading.lark_rules import read_lark  # Lark is slow to import.

            grammar, used = read_lark(source, self.start_rule, nodes, self.indenter, imported)
        if unused := nodes.keys() - used:
            raise UsageError(f"the grammar has no @{min(unused)}, so that parser would not be used")
        return GrammarLeaf(Parser(grammar), self._own_limits)

    def _check_size(self) -> None:
        size = sum([len(text.encode(errors="replace")) for text in (self.text, *self.imports.values())])
        if size > (most := self._own_limits.max_grammar_bytes):
            raise past_limit(f"the grammar has {size} bytes", "max_grammar_bytes", most)

    def _arguments(self, parsers: Mapping[str, Recognizer]) -> tuple[Any, ...]:
        limits = None if self._own_limits is DEFAULT_LIMITS else self._own_limits
        return self.text, self.syntax, self.start_rule, parsers, self.indenter, limits, self.imports.get

    def __reduce__(self) -> tuple[Any, ...]:
        return GrammarRecognizer, self._arguments(self.parsers), {"markers": self.markers}

    def _with_source(self, source: str) -> Recognizer:
        sourced = {name: part.with_source(source) for name, part in self.parsers.items() if part.has_quotes}
        return GrammarRecognizer(*self._arguments(self.parsers | sourced))

    def first_state(self) -> State:
        return start_of(self.node.first_moves(self.markers))

    def _after_prefill(self, prefill: bytes) -> State:
        return resumed(self.start(), prefill, self.markers)

    def value(self, text: str) -> str:
        return text

    def named_characters(self) -> Iterable[str]:
        texts = (self.text, WHITESPACE, *self.imports.values())
        return set().union(*texts, *[part.named_characters() for part in self.parsers.values()])


def indenter_fields(postlex: object) -> dict[str, Any]:
    """An indenter as plain data. Its code is never run, so one that has code of its own is refused."""
    from lark.indenter import Indenter

    if not isinstance(postlex, Indenter):
        raise UsageError(
            f"postlex must be a lark.indenter.Indenter, such as PythonIndenter(), not {postlex!r:.60}"
        )
    for name in (*_INDENTER_METHODS, "always_accept"):
        if getattr(type(postlex), name) is not getattr(Indenter, name):
            raise UsageError(f"{type(postlex).__name__} has its own {name}, which masks can't follow")
    return {name: copy(getattr(postlex, name)) for name in INDENTER_FIELDS}


def _checked_indenter(fields: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(fields, Mapping) or set(fields) != set(INDENTER_FIELDS):
        raise UsageError(f"an indenter has just these fields: {', '.join(INDENTER_FIELDS)}")
    newline, openers, closers, indent, dedent, tab = (fields[name] for name in INDENTER_FIELDS)
    is_listed = all(isinstance(names, list | tuple | set | frozenset) for names in (openers, closers))
    if not is_listed or not all(
        isinstance(name, str) for name in (newline, indent, dedent, *openers, *closers)
    ):
        raise UsageError("an indenter's types must be the names of terminals, and those of brackets lists")
    if type(tab) is not int or tab < 1:
        raise UsageError(f"an indenter's tab_len must be a positive whole number, not {tab!r:.60}")
    return dict(
        zip(INDENTER_FIELDS, (newline, sorted(openers), sorted(closers), indent, dedent, tab), strict=True)
    )
