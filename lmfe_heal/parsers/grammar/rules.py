"""A grammar in plain BNF. Symbols are numbers, and a set of them is the bits of an int."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from lmfe_heal.parsers.combinators.nodes import Node
from lmfe_heal.parsers.grammar.lexing.programs import NO_MAXIMUM
from lmfe_heal.parsers.grammar.lexing.terminals import Terminal
from lmfe_heal.parsers.limits import past_limit
from lmfe_heal.parsers.metering import check_time, running

Body = tuple[int, ...]
Rule = tuple[int, Body]

TOP = 0
"""The head of the one rule above the start."""


def members(bits: int) -> Iterator[int]:
    while bits:
        last = bits.bit_length() - 1
        yield last
        bits ^= 1 << last


class Indentation(NamedTuple):
    """A `lark.indenter.Indenter`, in symbols."""

    newline: int
    indent: int
    dedent: int
    openers: frozenset[int]
    closers: frozenset[int]
    tab: int


class Grammar:
    """What the readers fill in."""

    def __init__(self) -> None:
        self.symbol_count = 1
        self.rules: list[Rule] = []
        self.terminals: dict[int, Terminal] = {}
        self.placed: dict[int, Node] = {}
        """Terminals that another parser reads, special tokens among them. None is ever empty."""
        self.ignored: tuple[Terminal, ...] = ()
        self.ignores_once = False
        self.ignored_may_lead = self.ignored_may_trail = True
        self.indentation: Indentation | None = None
        self.numbered_tokens: dict[int, tuple[int, int]] = {}
        """The ids that it names, each with a line and a column."""
        self.start_position = 1, 1
        self._size = 0
        self._helpers: dict[object, int] = {}

    def new_symbol(self) -> int:
        self.symbol_count += 1
        return self.symbol_count - 1

    def add(self, head: int, bodies: Iterable[Body]) -> int:
        for body in dict.fromkeys(bodies):
            self.rules.append((head, body))
            self._size += 1 + len(body)
        check_time()
        if self._size > (most := running.job.limits.max_grammar_parts):
            raise past_limit("the grammar's rules are too many or too long", "max_grammar_parts", most)
        return head

    def add_terminal(self, terminal: Terminal) -> int:
        symbol = self.new_symbol()
        self.terminals[symbol] = terminal
        return symbol

    def place(self, node: Node) -> Body:
        symbol = self.new_symbol()
        self.placed[symbol] = node
        return self.choice([(symbol,), ()]) if node.may_be_empty else (symbol,)

    def choice(self, bodies: Sequence[Body]) -> Body:
        if len(bodies) == 1:
            return bodies[0]
        key = frozenset(bodies)
        if key not in self._helpers:
            self._helpers[key] = self.add(self.new_symbol(), bodies)
        return (self._helpers[key],)

    def repeat(self, body: Body, least: int, most: int) -> Body:
        """Counts are written in binary, so a large one takes few rules."""
        if not body or not most:
            return ()
        if most >= NO_MAXIMUM:
            if body not in self._helpers:
                symbol = self._helpers[body] = self.new_symbol()
                self.add(symbol, [body, (symbol, *body)])
            some = (self._helpers[body],)
            return self.repeat(body, least - 1, least - 1) + some if least else self.choice([some, ()])
        if least < most and least:
            return self.repeat(body, least, least) + self.repeat(body, 0, most - least)
        if most == 1:
            return body if least else self.choice([body, ()])
        if not least and not most % 2:
            return self.choice([body + self.repeat(body, 0, most - 1), ()])
        pairs = self.repeat((self.add(self.new_symbol(), [body + body]),), least // 2, most // 2)
        return pairs + self.repeat(body, least % 2, most % 2)

    def deriving(self, given: Iterable[int]) -> set[int]:
        """The given symbols, and those that derive a string of them."""
        missing = [len(body) for _, body in self.rules]
        uses: dict[int, list[int]] = {}
        for index, (_, body) in enumerate(self.rules):
            for symbol in body:
                uses.setdefault(symbol, []).append(index)
        found = {*given, *[head for head, body in self.rules if not body]}
        pending = list(found)
        for symbol in pending:
            for index in uses.get(symbol, ()):
                missing[index] -= 1
                if not missing[index] and (head := self.rules[index][0]) not in found:
                    found.add(head)
                    pending.append(head)
        return found

    def trim(self, writable: Iterable[int]) -> None:
        """Drops the rules that can't be finished with these terminals, which would be dead ends."""
        productive = self.deriving(writable)
        self.rules = [(head, body) for head, body in self.rules if productive.issuperset(body)]
