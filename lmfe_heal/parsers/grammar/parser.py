"""A grammar's parser: its configurations, and how a terminal leads from one to the next."""

from typing import NamedTuple

from lmfe_heal.errors import GrammarError
from lmfe_heal.parsers.grammar.earley import Column, Earley
from lmfe_heal.parsers.grammar.endings import Endings
from lmfe_heal.parsers.grammar.followers import follow_sets
from lmfe_heal.parsers.grammar.lexicon import Lexicon
from lmfe_heal.parsers.grammar.lexing.alphabet import bits_of
from lmfe_heal.parsers.grammar.lexing.states import OPEN
from lmfe_heal.parsers.grammar.rules import TOP, Grammar

_ALL_BYTES = (1 << 256) - 1
_LAST = 1 << 512


class Configuration(NamedTuple):
    column: Column
    indents: tuple[int, ...] = (0,)
    """For an indenter: the widths of the open blocks."""
    brackets: int = 0
    """For an indenter: how many are open."""


class Parser:
    """Raises `GrammarError` if no text can be written."""

    def __init__(self, grammar: Grammar) -> None:
        self.grammar, self.indentation = grammar, grammar.indentation
        self.lexicon = lexicon = Lexicon(grammar)
        unspelled = [self.indentation.indent, self.indentation.dedent] if self.indentation else []
        writable = [
            each for each in grammar.terminals if lexicon.first is not OPEN or lexicon.outcomes(each, OPEN)
        ]
        grammar.trim([*writable, *grammar.placed, *unspelled])
        if not any(head == TOP for head, _ in grammar.rules):
            reason = "the start derives no text: its rules recur for ever, or need a terminal with no match"
            raise GrammarError(reason, *grammar.start_position)
        self.earley = Earley(grammar)
        self.endings = Endings(self.earley, lexicon)
        self.first = Configuration(self.earley.first())
        if not self.endings.can_finish(self.first.column, lexicon.first):
            reason = (
                "the start derives no text that can be lexed: "
                'a terminal always takes what the next one needs, as in /a+/ "a"'
            )
            raise GrammarError(reason, *grammar.start_position)

        # One int holds the bytes of terminals, above them those of placed parsers, and then `_LAST`.
        first = dict(lexicon.first_bytes)
        for symbol, node in grammar.placed.items():
            first[symbol] = bits_of(node.first_place().first_bytes) << 256
        self._follow = follow_sets(grammar, first, self.earley.nullable.union(unspelled), _LAST)
        gap = lexicon.gap(lexicon.first, in_brackets=True)
        self._gap_bytes = 0 if gap is None else gap.first_bytes() if lexicon.first is OPEN else _ALL_BYTES
        self._any_first = _LAST
        for bits in first.values():
            self._any_first |= bits

    def followers(self, symbol: int | None, outside: int) -> tuple[int, int]:
        """For a `Lane`, after a terminal or else after ignored text. `outside` may follow the grammar."""
        bits = self._any_first if symbol is None else self._follow[symbol] | self._gap_bytes
        return bits & _ALL_BYTES, bits >> 256 & _ALL_BYTES | (outside if bits & _LAST else 0)

    def expected(self, at: Configuration) -> int:
        expected, layout = at.column.expected, self.indentation
        if layout:
            expected &= ~(1 << layout.indent | 1 << layout.dedent | bool(at.brackets) << layout.newline)
        return expected

    def after(self, at: Configuration, terminals: int, indent: int | None = None) -> Configuration | None:
        """With an indenter there is one terminal. `indent` goes with its newline, and may be refused."""
        column, layout = self.earley.scan(at.column, terminals), self.indentation
        if layout is None:
            return Configuration(column)
        symbol = terminals.bit_length() - 1
        brackets = at.brackets + (symbol in layout.openers) - (symbol in layout.closers)
        if brackets < 0:
            return None
        following = Configuration(column, at.indents, brackets)
        return following if indent is None else self.indented(following, indent)

    def indented(self, at: Configuration, indent: int) -> Configuration | None:
        column, indents, layout = at.column, at.indents, self.indentation
        assert layout is not None
        if indent > indents[-1]:
            symbols, indents = [layout.indent], (*indents, indent)
        elif indent in indents:
            kept = indents.index(indent) + 1
            symbols, indents = [layout.dedent] * (len(indents) - kept), indents[:kept]
        else:
            return None
        for symbol in symbols:
            if not column.expected >> symbol & 1:
                return None
            column = self.earley.scan(column, 1 << symbol)
        return Configuration(column, indents, at.brackets)

    def accepts(self, at: Configuration) -> bool:
        """At the end of the text, an indenter closes the blocks that are open."""
        closed = self.indented(at, 0) if len(at.indents) > 1 else at
        return closed is not None and self.earley.accepts(closed.column)
