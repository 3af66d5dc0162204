"""Reads Lark. Lark's own compiler is left out: it writes out every choice of optional parts."""

from collections.abc import Iterator
from contextlib import contextmanager
from re import error as RegexError
from typing import Any

from lark import Tree
from lark.exceptions import LarkError
from lark.grammar import Symbol
from lark.lexer import Pattern
from lark.load_grammar import _TERMINAL_NAMES

from lmfe_heal.errors import GrammarError, PatternError
from lmfe_heal.parsers.combinators.nodes import Node
from lmfe_heal.parsers.grammar.lexing.states import OPEN
from lmfe_heal.parsers.grammar.reading import keywords
from lmfe_heal.parsers.grammar.reading.additions import Additions, Operator
from lmfe_heal.parsers.grammar.reading.expressions import Choice, Expression, Lexed, Name, Repeat, Series
from lmfe_heal.parsers.grammar.reading.lark_loading import Importer, load
from lmfe_heal.parsers.grammar.reading.lark_terminals import (
    Definition,
    addition_at,
    counts_of,
    define,
    fixed_piece,
    pattern_of,
)
from lmfe_heal.parsers.grammar.reading.lowering import lower
from lmfe_heal.parsers.grammar.reading.source import Source
from lmfe_heal.parsers.grammar.rules import Grammar, Indentation
from lmfe_heal.parsers.metering import check_time

_Indenter = dict[str, Any]
"""The attributes of a `lark.indenter.Indenter`."""

_Argument = Expression
"""Of a template. A `str` is the name of another template."""


def read_lark(
    source: Source, start: str, parsers: dict[str, Node], postlex: _Indenter | None, importer: Importer
) -> tuple[Grammar, set[str]]:
    """Also gives the names of the parsers that it places."""
    prefix = "ADDITION_"
    while prefix in source.text:
        prefix += "X" * len(prefix)
    additions = Additions(parsers, prefix)
    return _Reader(source, additions, start, postlex, importer).grammar, additions.parsers_used


class _Reader:
    def __init__(
        self, source: Source, additions: Additions, start: str, postlex: _Indenter | None, importer: Importer
    ) -> None:
        self._source, self._additions = source, additions
        self._plain = additions.rewritten(source)
        loaded = load(self._plain, additions, importer)
        self._rules = {str(name): (params, tree) for name, params, tree, _ in loaded.rule_defs}
        self._terminals = {str(name): definition for name, definition in loaded.term_defs}
        self._definitions: dict[int, Definition] = {}
        self._lexed: dict[object, Lexed] = {}
        """By name, by pattern, and by how a literal is spelled."""
        self._instances: dict[object, Name] = {}
        self._pending: list[tuple[Name, str, dict[str, _Argument]]] = []
        self._names_by_pattern: dict[Pattern | None, str] = {}
        self.grammar = grammar = Grammar()
        if start not in self._rules or self._rules[start][0]:
            source.fail(f"there is no rule named {start} to start from", 0)
        if postlex is not None:
            self._prepare(postlex)
        grammar.start_position = source.position(self._plain.offset_of(start))
        rules, first = dict[str, Expression](), self._rule(start, ())
        for instance, name, arguments in self._pending:
            with self._blaming(name):
                rules[instance.name] = self._expression(self._rules[name][1], arguments)
        ignored = [self._named(str(name)).symbol for name in dict.fromkeys(loaded.ignore)]
        grammar.ignored = tuple([grammar.terminals[symbol] for symbol in ignored])
        if additions.options is not None:
            grammar.ignores_once = bool(additions.options.get("ignore_once"))
            grammar.ignored_may_lead = bool(additions.options.get("allow_initial_skip"))
            grammar.ignored_may_trail = False
        if postlex is None:
            self._fence(ignored)
            for lexed in set(self._lexed.values()):
                lexed.piece = fixed_piece(self._definitions[lexed.symbol])
            lower(grammar, rules, first.name)
        else:
            grammar.indentation = indentation = self._indentation(postlex)
            lower(grammar, rules, first.name)
            always = sum({1 << symbol for symbol in (*ignored, indentation.newline)})
            keywords.rank_terminals(grammar, self._definitions, always)
            self._fence(ignored)

    def _fence(self, ignored: list[int]) -> None:
        """Only where a space can part a keyword from a name."""
        if any(terminal.start(OPEN).after(ord(" ")) for terminal in self.grammar.ignored):
            keywords.fence_keywords(
                [each for symbol, each in self._definitions.items() if symbol not in ignored]
            )

    @contextmanager
    def _blaming(self, word: str) -> Iterator[None]:
        try:
            yield
        except (PatternError, LarkError, RegexError, ValueError, AssertionError) as error:
            if isinstance(error, GrammarError):
                raise
            reason = error.reason if isinstance(error, PatternError) else str(error).partition("\n")[0]
            self._source.fail(f"in {word[:60]}: {reason or 'Lark rejects it'}", self._plain.offset_of(word))

    def _prepare(self, postlex: _Indenter) -> None:
        """An indenter goes by names, and a literal takes that of a terminal which is just that literal."""
        for name in (postlex["INDENT_type"], postlex["DEDENT_type"]):
            self._lexed[name] = Lexed(self.grammar.new_symbol())
        if self._terminals.get(postlex["NL_type"], (None,))[0] is None:
            self._source.fail(f"the indenter's newline, {postlex['NL_type']}, is not defined", 0)
        for name, (tree, _) in self._terminals.items():
            if tree is not None:
                with self._blaming(name):
                    self._names_by_pattern[pattern_of(tree)] = name

    def _indentation(self, postlex: _Indenter) -> Indentation:
        newline, indent, dedent = (
            self._named(postlex[f"{kind}_type"]).symbol for kind in ("NL", "INDENT", "DEDENT")
        )
        named = {each.terminal.name: symbol for symbol, each in self._definitions.items()}
        openers, closers = (
            frozenset([named[name] for name in names if name in named])
            for names in (postlex["OPEN_PAREN_types"], postlex["CLOSE_PAREN_types"])
        )
        return Indentation(newline, indent, dedent, openers, closers, postlex["tab_len"])

    def _expression(self, tree: Any, arguments: dict[str, _Argument]) -> Expression:
        found = self._argument(tree, arguments)
        if isinstance(found, str):
            raise ValueError(f"the template {found} is used without arguments")
        return found

    def _argument(self, tree: Any, arguments: dict[str, _Argument]) -> _Argument:
        check_time()
        if isinstance(tree, Symbol):
            if (name := str(tree.name)) in arguments:
                return arguments[name]
            if name in self._rules:
                return name if self._rules[name][0] else self._rule(name, ())
            return self._named(name)
        kind, children = tree.data, tree.children
        if kind in ("value", "alias"):
            return self._argument(children[0], arguments)
        if kind in ("expansion", "expansions"):
            items = [self._expression(child, arguments) for child in children]
            return items[0] if len(items) == 1 else Series(items) if kind == "expansion" else Choice(items)
        if kind in ("expr", "maybe"):
            return Repeat(self._expression(children[0], arguments), *counts_of(tree))
        if kind != "template_usage":
            return self._literal(tree)
        template, *given = (self._argument(child, arguments) for child in children)
        if not isinstance(template, str) or len(given) != len(self._rules[template][0]):
            raise ValueError(f"{children[0].name} is not a template of {len(given)} arguments")
        return self._rule(template, tuple(given))

    def _rule(self, name: str, given: tuple[_Argument, ...]) -> Name:
        if (name, given) not in self._instances:
            params, tree = self._rules[name]
            if tree is None:
                self._source.fail(
                    f"the rule {name} is declared, but not defined", self._plain.offset_of(name)
                )
            instance = self._instances[name, given] = Name(f"{name} {len(self._instances)}")
            self._pending.append((instance, name, dict(zip(map(str, params), given, strict=True))))
        return self._instances[name, given]

    def _named(self, name: str) -> Lexed:
        if name not in self._lexed:
            tree, priority = self._terminals.get(name, (None, 0))
            if tree is None:
                reason = f"nothing produces the terminal {name}; if an indenter does, pass it as postlex"
                self._source.fail(reason, self._plain.offset_of(name))
            with self._blaming(name):
                self._lexed[name] = self._add(define(name, tree, priority, self._additions))
        return self._lexed[name]

    def _add(self, definition: Definition) -> Lexed:
        symbol = self.grammar.add_terminal(definition.terminal)
        self._definitions[symbol] = definition
        # Lark refuses a terminal that may be empty, but llguidance's users write them.
        return Lexed(symbol, may_be_empty=definition.may_be_empty)

    def _literal(self, tree: Tree[Any]) -> Expression:
        key = tree.data, *map(str, tree.children)
        if key in self._lexed:
            return self._lexed[key]
        addition = addition_at(tree, self._additions)
        if isinstance(addition, Operator):
            raise ValueError(f"{addition.value} may stand only in a terminal, whose name is in capitals")
        if isinstance(addition, Node):
            return addition
        if key[1] == '""':
            return Series([])
        with self._blaming(key[1]):
            definition = define("", tree, 0, self._additions)
        if (pattern := definition.pattern) in self._names_by_pattern:
            return self._named(self._names_by_pattern[pattern])
        if pattern is not None and pattern.type == "str":
            name = _TERMINAL_NAMES.get(pattern.value, pattern.value.upper())
            definition.terminal.name = "" if name in self._terminals else name
        lexed = self._lexed.get(pattern) or self._add(definition)
        self._lexed[key] = self._lexed[pattern or key] = lexed
        return lexed
