"""A quote as raw text, with no quotation marks or escapes, as some formats write a tool's arguments."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from lmfe_heal.parsers.combinators.leaves import Leaf
from lmfe_heal.parsers.combinators.places import Bound, Place
from lmfe_heal.parsers.engine.dfa import byte_table
from lmfe_heal.parsers.engine.protocol import Completion, End, Frame, LexerState, Move, ending
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.engine.tokens import Split, TokenTree
from lmfe_heal.parsers.json_schema.quotes.index import Prefix, Quotes
from lmfe_heal.parsers.json_schema.quotes.tokens import MARKS, Stops, tokens_along, up_to

_ESCAPED = bytes(range(0x20)) + MARKS
_NO_BYTE = byte_table(())


class RawQuote(Leaf):
    def __init__(self, quotes: Quotes) -> None:
        self._quotes = quotes

    def start(self, then: Place, written: bytes) -> Move:
        state = self.alone(lenient=False).feed(written)
        assert state is not None and isinstance(state.lexer, _InQuote)
        return _InQuote(state.lexer.prefix, then.first_bytes or _NO_BYTE), (then,)

    def alone(self, *, lenient: bool) -> State:
        return State.after((_InQuote(self._quotes.start(), _NO_BYTE), ()))

    def measure(self) -> Bound:
        return self._quotes.longest_ending(), 0


class _InQuote(LexerState):
    """It may end wherever it is whole and one of the `followers` comes next."""

    __slots__ = ("followers", "label", "prefix")

    def __init__(self, prefix: Prefix, followers: bytes) -> None:
        self.prefix = prefix
        self.followers = followers
        self.label = prefix.is_whole() or None

    def read(self, data: bytes) -> LexerState | End | list[LexerState | End] | None:
        readings: list[LexerState | End] = []
        prefix: Prefix | None = self.prefix
        read = 0
        for offset, byte in enumerate(data):
            if prefix and (byte in _ESCAPED or self.followers[byte]):
                prefix, read = prefix.after(data[read:offset]), offset + 1
                if prefix and self.followers[byte] and prefix.is_whole():
                    readings.append((True, data[offset:]))
                prefix = prefix and _after_byte(prefix, byte)
        if prefix := prefix and prefix.after(data[read:]):
            readings.append(_InQuote(prefix, self.followers))
        return readings[0] if len(readings) == 1 else readings or None

    def split(self, tree: TokenTree) -> Split:
        prefix, followers = self.prefix, self.followers
        tokens, onward = tokens_along(prefix, tree.lacking(MARKS), prefix.quotes.longest_ending)
        leaving = [tree.starting_with(followers)] if self.label else []
        heads = tree.heads(up_to(_ESCAPED, followers))
        stops = heads.study(Stops)
        for text, before in stops.reached_from(prefix):
            if text and any(followers[byte] for byte in stops.after[text]) and before.is_whole():
                leaving += [rest.starting_with(followers) for _, rest in tree.along((text,), 0)[1]]
            for byte in stops.after[text]:
                if after := _after_byte(before, byte):
                    closers, rest = heads.after(text + bytes((byte,)))
                    tokens += closers
                    onward += [(after, rest)] if rest else ()
        exits: list[tuple[Hashable, TokenTree]] = [(True, rest) for rest in leaving if rest]
        for after, rest in onward:
            inside, more = _InQuote(after, followers).split(rest)
            tokens += inside
            exits += more
        return tokens, frozenset(exits)

    def completions(self, frame: Frame) -> Iterable[Completion]:
        rest = next(self.prefix.completed())[self.prefix.size() :].encode()[self.prefix.begun() :]
        return [(rest, ending(True, frame))]

    def position(self) -> Hashable:
        return self.prefix.position(), self.followers


def _after_byte(prefix: Prefix, byte: int) -> Prefix | None:
    return prefix.after_character(chr(byte)) if byte in _ESCAPED else prefix.after(bytes((byte,)))
