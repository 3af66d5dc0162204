"""Turns expressions into BNF. Each stretch that is regular becomes one terminal, which may end after any of
its words. That changes nothing of the language, and most tokens then never reach the parser."""

from itertools import groupby
from typing import NamedTuple

from lmfe_heal.parsers.combinators.nodes import Node
from lmfe_heal.parsers.grammar.lexing.programs import NO_MAXIMUM
from lmfe_heal.parsers.grammar.lexing.terminals import Terminal
from lmfe_heal.parsers.grammar.reading.expressions import (
    Choice,
    Expression,
    Lexed,
    Name,
    Repeat,
    Series,
    names_in,
)
from lmfe_heal.parsers.grammar.rules import TOP, Body, Grammar
from lmfe_heal.parsers.metering import check_time
from lmfe_heal.parsers.regex import charset, pieces
from lmfe_heal.parsers.regex.charset import CharSet
from lmfe_heal.parsers.regex.language import Language
from lmfe_heal.parsers.regex.lengths import ENDLESS
from lmfe_heal.parsers.regex.linking import whole_match
from lmfe_heal.parsers.regex.word_lists import one_of

_LARGEST_TERMINAL = 2000
_DEEPEST_TERMINAL = 24
_LONG_LIST = 32

_EMPTY = Series([])


class _Regular(NamedTuple):
    piece: pieces.Piece
    size: int = 1
    """With the rules in it written out."""
    depth: int = 0


def lower(grammar: Grammar, rules: dict[str, Expression], start: str) -> None:
    _Lowering(grammar, rules).add(start)
    used = {symbol for _, body in grammar.rules for symbol in body}
    used.update([grammar.indentation.newline] if grammar.indentation else [])
    grammar.terminals = {symbol: each for symbol, each in grammar.terminals.items() if symbol in used}


class _Lowering:
    def __init__(self, grammar: Grammar, rules: dict[str, Expression]) -> None:
        self.grammar, self._rules = grammar, rules
        self._regular: dict[Expression, _Regular | None] = {}
        self._inlined: dict[str, _Regular | None] = {}
        self._terminals: dict[Language | Node, Body] = {}
        self._symbols: dict[str, int] = {}
        self._pending: list[str] = []

    def add(self, start: str) -> None:
        self._inline({name: names_in(rule) for name, rule in self._rules.items()})
        self.grammar.add(TOP, [self._body(Name(start))])
        for name in self._pending:
            self.grammar.add(self._symbols[name], self._bodies(self._rules[name]))

    def _inline(self, needs: dict[str, set[str]]) -> None:
        """Finds the rules that are regular, each after those that it uses."""
        users: dict[str, list[str]] = {}
        for name, others in needs.items():
            # A repeat that still holds its own rule, as in `e: "-" e | e "+" e`, is harder to parse.
            if name in others and name not in names_in(repeat := _as_repeat(name, self._rules[name])):
                self._rules[name] = repeat
                others.discard(name)
            for other in others:
                users.setdefault(other, []).append(name)
        ready = [name for name, others in needs.items() if not others]
        for name in ready:
            self._inlined[name] = self._as_regular(self._rules[name])
            for user in users.get(name, ()):
                needs[user].discard(name)
                ready += [] if needs[user] else [user]

    def _as_regular(self, item: Expression) -> _Regular | None:
        if isinstance(item, Name):
            return self._inlined.get(item.name)
        if item not in self._regular:
            check_time()
            self._regular[item] = self._find_regular(item)
        return self._regular[item]

    def _find_regular(self, item: Expression) -> _Regular | None:
        if isinstance(item, str):
            return _Regular(pieces.chain(*[pieces.one(charset.of_char(char)) for char in item]))
        if isinstance(item, CharSet):
            return _Regular(pieces.one(item))
        if isinstance(item, Lexed):
            return None if item.piece is None else _Regular(item.piece)
        if not isinstance(item, Repeat | Series | Choice) or _is_long_list(item):
            return None
        if self.grammar.ignored and not isinstance(item, Choice):  # Ignored text may come between the parts.
            return None
        found = [self._as_regular(part) for part in ([item.item] if isinstance(item, Repeat) else item.items)]
        parts = [part for part in found if part]
        size, depth = sum([part.size for part in parts]), 1 + max([part.depth for part in parts], default=0)
        if len(parts) < len(found) or size > _LARGEST_TERMINAL or depth > _DEEPEST_TERMINAL:
            return None
        if isinstance(item, Repeat):
            piece = pieces.loop(parts[0].piece, item.least, ENDLESS if item.most == NO_MAXIMUM else item.most)
        else:
            piece = (pieces.chain if isinstance(item, Series) else pieces.fork)(
                *[part.piece for part in parts]
            )
        return _Regular(piece, size, depth)

    def _terminal(self, language: Language) -> Body:
        if language not in self._terminals:
            body = (self.grammar.add_terminal(Terminal("", language)),)
            self._terminals[language] = self.grammar.choice([body, ()]) if language.accepts_empty else body
        return self._terminals[language]

    def _bodies(self, item: Expression) -> list[Body]:
        if not isinstance(item, Choice):
            return [self._body(item)]
        if _is_long_list(item):
            return [self._terminal(one_of([word for word in item.items if isinstance(word, str)]))]
        regular = [found.piece for option in item.items if (found := self._as_regular(option))]
        others = [self._body(option) for option in item.items if not self._as_regular(option)]
        return [self._terminal(whole_match(pieces.fork(*regular))), *others] if regular else others

    def _body(self, item: Expression) -> Body:
        check_time()
        if found := self._as_regular(item):
            return self._terminal(whole_match(found.piece))
        if isinstance(item, Name):
            if item.name not in self._symbols:
                self._symbols[item.name] = self.grammar.new_symbol()
                self._pending.append(item.name)
            return (self._symbols[item.name],)
        if isinstance(item, Series):
            body: list[int] = []
            for is_regular, run in groupby(item.items, lambda part: bool(self._as_regular(part))):
                parts = list(run)
                joined = Series(parts)
                for part in [joined] if is_regular and self._as_regular(joined) else parts:
                    body += self._body(part)
            return tuple(body)
        if isinstance(item, Choice):
            return self.grammar.choice(self._bodies(item))
        if isinstance(item, Repeat):
            return self.grammar.repeat(self._body(item.item), item.least, item.most)
        if isinstance(item, Lexed):
            return self.grammar.repeat((item.symbol,), not item.may_be_empty, 1)
        assert isinstance(item, Node)
        return self._terminals.get(item) or self._terminals.setdefault(item, self.grammar.place(item))


def _is_long_list(item: Expression) -> bool:
    return (
        isinstance(item, Choice) and len(item.items) > _LONG_LIST and all(type(w) is str for w in item.items)
    )


def _as_repeat(name: str, item: Expression) -> Expression:
    """A rule that ends or starts with itself is a repeat: `ws ::= (" " ws)?` is `" "*`."""
    for side in (-1, 0):
        step, rest = _split(name, item, side)
        if step is not None and rest is not None:
            steps = Repeat(step, 0, NO_MAXIMUM)
            item = Series([steps, rest] if side else [rest, steps])
    return item


def _split(name: str, item: Expression, side: int) -> tuple[Expression | None, Expression | None]:
    """What stands beside the name where that is on this side of the item, and the item's other texts."""
    if isinstance(item, Name) and item.name == name:
        return _EMPTY, None
    if isinstance(item, Repeat) and (item.least, item.most) == (0, 1):
        step, rest = _split(name, Choice([item.item, _EMPTY]), side)
    elif isinstance(item, Choice):
        halves = zip(*[_split(name, option, side) for option in item.items], strict=True)
        options = [[option for option in half if option is not None] for half in halves]
        step, rest = (Choice(half) if half else None for half in options)
    elif isinstance(item, Series) and item.items:
        step, rest = (
            None if half is None else Series([*item.items[:-1], half] if side else [half, *item.items[1:]])
            for half in _split(name, item.items[side], side)
        )
    else:
        return None, item
    return (None, item) if step is None else (step, rest)
