"""A grammar as a part of a combined parser."""

import re
from collections.abc import Mapping
from math import inf

from lmfe_heal.parsers.combinators.leaves import Leaf
from lmfe_heal.parsers.combinators.places import Bound, Place
from lmfe_heal.parsers.engine.expectations import reject_prefill
from lmfe_heal.parsers.engine.protocol import END, Move, ending
from lmfe_heal.parsers.engine.state import State, start_of
from lmfe_heal.parsers.grammar.frames import Alternatives, GrammarFrame
from lmfe_heal.parsers.grammar.lexing.alphabet import bits_of
from lmfe_heal.parsers.grammar.offers import Offers
from lmfe_heal.parsers.grammar.parser import Parser
from lmfe_heal.parsers.limits import Limits, widest
from lmfe_heal.parsers.metering import allow_for_text


class GrammarLeaf(Leaf):
    def __init__(self, parser: Parser, limits: Limits) -> None:
        self.parser = parser
        placed = parser.grammar.placed.values()
        self.may_be_empty = parser.accepts(parser.first)
        self.markers = frozenset().union(*[node.markers for node in placed])
        self.numbered_tokens = parser.grammar.numbered_tokens | {
            token: where for node in placed for token, where in node.numbered_tokens.items()
        }
        self.depth = 1 + max([node.depth for node in placed], default=0)
        self.limits = widest([limits, *[node.limits for node in placed]])
        self._offers: dict[object, Offers] = {}

    def first_moves(
        self, special_tokens: Mapping[str, int], outside: int = 0, *, may_end: bool = True
    ) -> list[Move]:
        parser, key = self.parser, (frozenset(special_tokens.items()), outside)
        offers = self._offers.get(key) or self._offers.setdefault(
            key, Offers(parser, special_tokens, outside)
        )
        frame = GrammarFrame.of(offers, parser.first)
        return frame.moves(parser.lexicon.first, may_skip=parser.grammar.ignored_may_lead, may_end=may_end)

    def start(self, then: Place, written: bytes) -> Move | None:
        special_tokens = then.scope.special_tokens
        moves = self.first_moves(special_tokens, bits_of(then.first_bytes), may_end=False)
        if written:
            state = resumed(start_of(moves), written, special_tokens)
            moves = [reading.as_move() for reading in state.readings() if reading.lexer is not END]
        if len(moves) > 1:
            return ending(True, then, Alternatives(moves))
        return (moves[0][0], (then, *moves[0][1])) if moves else None

    def alone(self, *, lenient: bool) -> State:
        return start_of(self.first_moves({}))

    def measure(self) -> Bound:
        return inf, 0


def resumed(start: State, prefill: bytes, special_tokens: Mapping[str, int]) -> State:
    """The state after a user's text, where special tokens stand as their names. Raises `PrefillError`."""
    allow_for_text(4 * len(prefill))
    names = b"|".join([re.escape(name.encode()) for name in sorted(special_tokens, key=len, reverse=True)])
    state, read = start, 0
    for index, piece in enumerate(re.split(b"(%s)" % names, prefill) if names else [prefill]):
        as_token = state.feed_special(piece.decode()) if index % 2 else None
        state = as_token or state.feed(piece) or reject_prefill(state, prefill, read)
        read += len(piece)
    return state
