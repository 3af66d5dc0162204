"""Which terminals the lexer is to read at a configuration. Those that lead to a dead end are left out."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakValueDictionary

from lmfe_heal.parsers.combinators.places import Finish, Scope
from lmfe_heal.parsers.engine.protocol import Move
from lmfe_heal.parsers.grammar.lexing import guards, layout
from lmfe_heal.parsers.grammar.lexing.lexemes import Lane, Lexeme, Member
from lmfe_heal.parsers.grammar.lexing.states import ENDED, Context, Extent, TerminalState
from lmfe_heal.parsers.grammar.memo import Memo
from lmfe_heal.parsers.grammar.parser import Configuration, Parser
from lmfe_heal.parsers.grammar.rules import members
from lmfe_heal.parsers.regex.sharing import interned

GAP, FINISH = -1, -2
"""The symbols of ignored text, and of the grammar's end."""

_INDENT_STEP = 32
"""The widest indentation grows by this much at a time, so that blocks share their lexer states."""

_Doubtful = tuple[Lane, TerminalState, list[Context]]
"""A terminal, and the outcomes that are dead ends in some places."""


class Offers(Memo):
    """In one setting: a vocabulary's special tokens, and the bytes that may follow the grammar."""

    def __init__(self, parser: Parser, special_tokens: Mapping[str, int], outside: int) -> None:
        super().__init__()
        self.parser, self._special_tokens, self._outside = parser, special_tokens, outside
        self.frames: WeakValueDictionary[Any, Any] = WeakValueDictionary()
        self._placed = sum([1 << symbol for symbol in parser.grammar.placed])
        self._gaps = self.table()
        self._sorted, self._lexemes, self._entries, self._newlines = (self.table() for _ in range(4))

    def lexeme(self, at: Configuration, context: Context, *, may_skip: bool, may_end: bool) -> Lexeme | None:
        """`may_skip` says whether ignored text may come first. None if nothing can be read or ended."""
        expected = self.parser.expected(at)
        sure, doubtful = self._sorted.get((expected, context)) or self._sort(expected, context)
        others = self._settled(at, doubtful) if doubtful else []
        if may_skip and (self.parser.grammar.ignored or at.brackets):
            others += self._gaps.get((expected, context, at.brackets > 0)) or self._gap(at, context)
        if may_end and self.can_end(at, context):
            others.append((Lane(FINISH, 0, self._outside), ENDED))
        key = expected, context, *others
        lexeme: Lexeme | None = self._lexemes.get(key)
        if lexeme is None and (sure or others):
            lexeme = self.keep(self._lexemes, key, interned(Lexeme, (*sure, *others)), 8 * len(sure))
        return lexeme

    def can_end(self, at: Configuration, context: Context) -> bool:
        return self.parser.accepts(at) and guards.holds_at_end(context.guard)

    def placed(self, at: Configuration, context: Context) -> list[int]:
        """The placed parsers that may start. For a guard, the grammar's own text ends before one."""
        symbols = at.column.expected & self._placed
        if not symbols or not guards.holds_at_end(context.guard):
            return []
        return [
            symbol for symbol in members(symbols) if self._is_viable(at, symbol, self.parser.lexicon.first)
        ]

    def entries(self, symbol: int) -> list[Move]:
        """The first moves of a placed parser, but for that of an empty text."""
        moves: list[Move] | None = self._entries.get(symbol)
        if moves is None:
            node = self.parser.grammar.placed[symbol]
            scope = Scope(lambda: node.bound, self._special_tokens, WeakValueDictionary())
            finish, (own, others) = Finish(scope.child(1)), self.parser.followers(symbol, self._outside)
            finish.initials = frozenset(members(own | others))
            found = node.enter(finish, scope.child(0)).after(True)
            moves = [move for move in (found if isinstance(found, list) else [found]) if move[1]]
            self.keep(self._entries, symbol, moves)
        return moves

    def _gap(self, at: Configuration, context: Context) -> list[Member]:
        """Ignored text, which may end only where something else can go on."""
        parser, expected = self.parser, self.parser.expected(at)
        gap = parser.lexicon.gap(context, at.brackets > 0)
        assert gap is not None
        unwanted, is_general = set(), True
        for end in gap.outcomes():
            sure, doubtful = self._sorted.get((expected, end)) or self._sort(expected, end)
            if not sure:
                is_general = False
                may_end = parser.grammar.ignored_may_trail and self.can_end(at, end)
                if not (may_end or self._settled(at, doubtful) or self.placed(at, end)):
                    unwanted.add(end)
        lane = Lane(GAP, *parser.followers(None, self._outside), frozenset(unwanted))
        found = [(lane, layout.bounded(gap, lane.unwanted))] if unwanted != gap.outcomes() else []
        return self.keep(self._gaps, (expected, context, at.brackets > 0), found) if is_general else found

    def _sort(self, expected: int, context: Context) -> tuple[list[Member], list[_Doubtful]]:
        parser, lexicon = self.parser, self.parser.lexicon
        sure, doubtful = list[Member](), list[_Doubtful]()
        for symbol in members(expected & ~self._placed):
            terminal = parser.grammar.terminals[symbol]
            start = (
                terminal.start(context, expected) if terminal.soft_rivals else lexicon.start(symbol, context)
            )
            if not start.outcomes():
                continue
            followers = parser.followers(symbol, self._outside)
            lane = Lane(symbol, *followers, is_lazy=terminal.extent is Extent.SHORTEST)
            if parser.indentation and symbol == parser.indentation.newline:
                doubtful.append((lane, start, []))
            elif ends := [
                end for end in start.outcomes() if not parser.endings.is_safe(symbol, lexicon.key(end))
            ]:
                doubtful.append((lane, start, ends))
            else:
                sure.append((lane, start))
        return self.keep(self._sorted, (expected, context), (sure, doubtful), 200 * len(sure))

    def _settled(self, at: Configuration, doubtful: list[_Doubtful]) -> list[Member]:
        found = []
        for lane, start, ends in doubtful:
            if ends:
                unwanted = frozenset([end for end in ends if not self._is_viable(at, lane.symbol, end)])
            else:
                start, unwanted = self.newline(at, start)
            if len(unwanted) < len(start.outcomes()):
                found.append((lane._replace(unwanted=unwanted), start))
        return found

    def _is_viable(self, at: Configuration, symbol: int, end: Context) -> bool:
        parser, key = self.parser, self.parser.lexicon.key(end)
        if parser.endings.is_safe(symbol, key):
            return True
        return self._can_finish(parser.after(at, 1 << symbol), end)

    def _can_finish(self, at: Configuration | None, context: Context) -> bool:
        parser = self.parser
        if at is None:
            return False
        return parser.endings.can_finish(at.column, parser.lexicon.key(context)) or self.can_end(at, context)

    def newline(self, at: Configuration, plain: TerminalState) -> tuple[TerminalState, frozenset[Context]]:
        """An indenter's newline, and the outcomes whose indentation the grammar does not allow."""
        parser, deeper = self.parser, at.indents[-1] + 1
        assert parser.indentation is not None
        after = parser.after(at, 1 << parser.indentation.newline)
        assert after is not None
        ends = [end._replace(indent=None) for end in layout.indented(plain, 0, 0).outcomes()]
        indented = [(indent, parser.indented(after, indent)) for indent in (*at.indents, deeper)]
        allowed = frozenset(
            [(end, indent) for indent, to in indented for end in ends if self._can_finish(to, end)]
        )
        known: tuple[TerminalState, frozenset[Context]] | None = self._newlines.get((plain, allowed, deeper))
        if known is None:
            most = layout.MAX_WHITESPACE + _INDENT_STEP * -(-at.indents[-1] // _INDENT_STEP)
            start = layout.indented(plain, parser.indentation.tab, most)
            unwanted = [
                end
                for end in start.outcomes()
                if (Context(end.guard, end.history), min(end.indent or 0, deeper)) not in allowed
            ]
            known = self.keep(self._newlines, (plain, allowed, deeper), (start, frozenset(unwanted)), 8000)
        return known
