"""A grammar on the engine's stack. It takes one frame, whose column holds all that is open."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import inf
from typing import Any

from lmfe_heal.parsers.engine.protocol import MAX_ENDING, Completion, Frame, Move, ending, ending_too_long
from lmfe_heal.parsers.grammar.lexing import guards
from lmfe_heal.parsers.grammar.lexing.lexemes import Ends, label_of
from lmfe_heal.parsers.grammar.lexing.states import Context
from lmfe_heal.parsers.grammar.offers import FINISH, GAP, Offers
from lmfe_heal.parsers.grammar.parser import Configuration
from lmfe_heal.parsers.metering import check_time

_WIDEST_STEP = 8
"""A budget opens a block with no more indentation than a tab has."""


class GrammarFrame(Frame):
    __slots__ = ("__weakref__", "_at", "_costs", "_offers")

    merges = True

    def __init__(self, offers: Offers, at: Configuration) -> None:
        self._offers, self._at = offers, at
        self._costs: dict[Ends, float] = {}

    @staticmethod
    def of(offers: Offers, at: Configuration) -> GrammarFrame:
        frame: GrammarFrame = offers.frames.get(at) or offers.frames.setdefault(at, GrammarFrame(offers, at))
        return frame

    def moves(self, context: Context, *, may_skip: bool = True, may_end: bool = True) -> list[Move]:
        """What may be read from here."""
        offers = self._offers
        lexeme = offers.lexeme(self._at, context, may_skip=may_skip, may_end=may_end)
        moves: list[Move] = [] if lexeme is None else [ending(True) if lexeme.is_final else (lexeme, (self,))]
        for symbol in offers.placed(self._at, context):
            moves += self._entering(symbol)
        return moves

    def _entering(self, symbol: int) -> list[Move]:
        offers = self._offers
        around = offers.frames.get((self, symbol)) or offers.frames.setdefault(
            (self, symbol), _Around(self, label_of(symbol, offers.parser.lexicon.first))
        )
        return [(lexer, (around, *frames)) for lexer, frames in offers.entries(symbol)]

    def _following(self, label: Ends) -> Iterator[tuple[GrammarFrame, Context]]:
        """After the terminals of a label. Those that leave one context lead to one column."""
        parser = self._offers.parser
        groups: dict[tuple[Context, int], int] = {}
        for symbol, context in label.pairs:
            if symbol >= 0:
                key = context, symbol if parser.indentation else 0
                groups[key] = groups.get(key, 0) | 1 << symbol
        for (context, _), terminals in groups.items():
            if at := parser.after(self._at, terminals, context.indent):
                yield (
                    self.of(self._offers, at),
                    context if context.indent is None else context._replace(indent=None),
                )

    def after(self, label: Ends) -> Move | list[Move]:
        moves = [move for frame, context in self._following(label) for move in frame.moves(context)]
        for symbol, context in label.pairs:
            if symbol == GAP:
                moves += self.moves(
                    context, may_skip=False, may_end=self._offers.parser.grammar.ignored_may_trail
                )
            elif symbol == FINISH:
                moves.append(ending(True))
        if len(moves) > 1:
            moves = list(dict.fromkeys(moves))
        return moves[0] if len(moves) == 1 else moves

    def merged(self, other: Frame) -> Frame | None:
        if not isinstance(other, GrammarFrame) or other._offers is not self._offers:
            return None
        if other._at[1:] != self._at[1:]:
            return None
        column = self._offers.parser.earley.merged(self._at.column, other._at.column)
        return self.of(self._offers, self._at._replace(column=column))

    def most_needed(self, depth: int, openers: int) -> float:
        return inf  # Any token may open something long.

    def _landing(self, label: Ends) -> tuple[float, GrammarFrame | None, Context]:
        """The cheapest place that a label leads to. No frame means that the text may end."""
        parser = self._offers.parser
        places = [
            *self._following(label),
            *[(self, context) for symbol, context in label.pairs if symbol == GAP],
        ]
        best: tuple[float, GrammarFrame | None, Context] = inf, self, parser.lexicon.first
        if any(symbol == FINISH for symbol, _ in label.pairs):
            return 0, None, best[2]
        for frame, context in places:
            if self._offers.can_end(frame._at, context) and (
                frame is not self or parser.grammar.ignored_may_trail
            ):
                return 0, None, context
            cost, _ = parser.endings.plan(frame._at.column, parser.lexicon.key(context))
            best = (cost, frame, context) if cost < best[0] else best
        return best

    def cost_after(self, label: Ends) -> float:
        """About the bytes that finish the text."""
        if label not in self._costs:
            self._costs[label] = self._landing(label)[0]
        return self._costs[label]

    def completions(self, label: Any) -> Iterable[Completion]:
        cost, frame, context = self._landing(label)
        if frame is None:
            return [(b"", ending(True))]
        if MAX_ENDING < cost < inf:
            raise ending_too_long()
        return frame._first_of_plan(context, cost) if cost < inf else []

    def _first_of_plan(self, context: Context, cost: float) -> list[Completion]:
        """Spells one terminal. What is left then costs less, so a run of completions comes to an end."""
        parser, lexicon = self._offers.parser, self._offers.parser.lexicon
        _, symbol = parser.endings.plan(self._at.column, lexicon.key(context))
        separators = lexicon.separators(context)
        if symbol is not None and symbol in parser.grammar.terminals:
            ways = sorted(self._spellings(symbol, separators, cost), key=lambda way: way[0])
            return [(text.encode(), ending(label, self)) for _, text, label in ways[:1]]
        if symbol is not None and symbol not in parser.grammar.placed:
            return []
        text = next(text for way, text in separators.items() if guards.holds_at_end(way.guard))
        moves = [ending(True)] if symbol is None else self._entering(symbol)
        return [(text.encode(), move) for move in moves]

    def _spellings(
        self, symbol: int, separators: dict[Context, str], cost: float
    ) -> Iterator[tuple[float, str, Ends]]:
        """Texts for a terminal that leave less than `cost` to do, each with its whole cost and its label."""
        parser, widest = self._offers.parser, self._at.indents[-1] + _WIDEST_STEP
        for context, separator in separators.items():
            check_time()
            start = parser.grammar.terminals[symbol].start(context, self._at.column.expected)
            unwanted = frozenset[Context]()
            if parser.indentation and symbol == parser.indentation.newline:
                start, unwanted = self._offers.newline(self._at, start)
            for end, word in start.shortest().items():
                if end not in unwanted and (end.indent or 0) <= widest:
                    label = label_of(symbol, end)
                    if (left := self.cost_after(label)) < cost:
                        yield left + len(separator + word), separator + word, label


class _Around(Frame):
    """Below a placed parser. To the grammar, all that it reads is one terminal."""

    __slots__ = ("__weakref__", "_frame", "_label")

    def __init__(self, frame: GrammarFrame, label: Ends) -> None:
        self._frame, self._label = frame, label

    def after(self, label: Any) -> Move:
        return ending(self._label, self._frame)

    def most_needed(self, depth: int, openers: int) -> float:
        return inf


class Alternatives(Frame):
    """Makes several moves one."""

    __slots__ = ("_moves",)

    def __init__(self, moves: list[Move]) -> None:
        self._moves = moves

    def after(self, label: Any) -> list[Move]:
        return self._moves
