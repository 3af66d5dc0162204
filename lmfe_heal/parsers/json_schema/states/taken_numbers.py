"""The numbers that a set holds, and the lexer state that avoids them.

The DFA is the shape's own. A start of a number that can become more values than it has *rivals*, the taken
ones that start alike, needs no check. For any other, the schema logic makes a DFA without those rivals.
"""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections.abc import Hashable, Iterable
from decimal import Decimal
from itertools import filterfalse, takewhile
from typing import NamedTuple

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.engine.dfa import DfaState, Row, byte_table
from lmfe_heal.parsers.engine.protocol import Completion, End, Frame, LexerState, ending
from lmfe_heal.parsers.engine.tokens import Split, Tokens, TokenTree
from lmfe_heal.parsers.json_schema.logic import numbers as logic
from lmfe_heal.parsers.json_schema.logic.number_shapes import Spelling
from lmfe_heal.parsers.json_schema.states import runs
from lmfe_heal.parsers.json_schema.states.blocked import NOTHING_BLOCKED, Blocked
from lmfe_heal.parsers.json_schema.states.exponent_lexeme import number_ending
from lmfe_heal.parsers.json_schema.states.kept_text import ANY_NEW
from lmfe_heal.parsers.json_schema.states.number_lexeme import SAFE_DIGITS, number_dfa, plenty
from lmfe_heal.parsers.json_schema.string_lexeme import CLOSED

_PARTS = re.compile(rb"(-?)([0-9]*)(\.?)([0-9]*)([eE]?)").match
_PLAIN = re.compile(rb"-?[0-9]*").fullmatch
_TINY = 1e-300
"""A text with any digits may be read as a number below this."""
_CHECKED_SINGLY = 32

_Span = tuple[tuple[bytes, ...], int, int]


class NumberKind:
    """The numbers that a set may hold."""

    def __init__(self, numbers: logic.Numbers, run: int) -> None:
        self.numbers, self.run, self.dfa = numbers, run, number_dfa((numbers,), run)
        self.is_whole = all(shape.spelling is not Spelling.FLOAT for shape in numbers.shapes)
        spelt = [{(s.intervals, s.step) for s in numbers.shapes if s.is_float == f} for f in (True, False)]
        ends = [end for shape in numbers.shapes for interval in shape.intervals for end in interval]
        self.is_countable = (
            self.is_whole and spelt[0] <= spelt[1] and all(end.adjusted() < SAFE_DIGITS for end in ends)
        )
        """Whether digits alone reach every value. Then blocked starts are listed, as for strings."""


class TakenNumbers(NamedTuple):
    kind: NumberKind
    keys: runs.Runs = ()
    """Each is a sign, the significant digits, a space and the value."""
    size: int = 0
    blocked: Blocked = NOTHING_BLOCKED

    def plus(self, value: logic.Number) -> TakenNumbers:
        # By the digits of the float that it equals, if any does.
        sign, whole, _, fraction, _ = _parts(repr(float(value) if abs(value) < 1e308 else value).encode())
        start = b"0" if abs(value) < _TINY else (sign or b"+") + (whole + fraction).strip(b"0")
        taken = TakenNumbers(
            self.kind, runs.plus(self.keys, b"%b %r" % (start, value)), self.size + 1, self.blocked
        )
        if not value:
            taken = taken._replace(blocked=self.blocked.renewed())
        if self.kind.is_countable:
            for text in [b"%d" % value] if value else [b"0", b"-0"]:
                taken = taken._blocking(text)
        return taken

    def _blocking(self, text: bytes) -> TakenNumbers:
        blocked = self.blocked
        for length in range(len(text), -1, -1):
            start = text[:length].decode()
            state = self.kind.dfa.read(text[:length])
            if isinstance(state, DfaState):
                onward = (start + char for char in "9876543210-" if state.step(ord(char)))
                if not all(map(blocked.holds, onward)) or (state.label and not self.holds(text[:length])):
                    break
                blocked = blocked.plus(start)
        return self._replace(blocked=blocked)

    def holds(self, text: bytes) -> bool:
        """Whether a whole number equals a taken one, in decimals or as it is read."""
        rivals = self.values(self.rivals(text + b"e"))
        return bool(rivals) and (
            json.loads(text) in rivals or Decimal(text.decode()) in map(logic.exact, rivals)
        )

    def rivals(self, text: bytes) -> list[_Span]:
        """At least those that this start of a number can become."""
        sign, whole, point, fraction, exponent = _parts(text)
        digits, is_whole = (whole + fraction).lstrip(b"0"), self.kind.is_whole
        is_settled = exponent or (is_whole and (point or whole == b"0"))
        ranges = [] if digits and is_whole else [(b"0", b"1")]
        sign = sign or b"+"
        if digits and is_settled and len(digits) <= SAFE_DIGITS:
            ranges.append((start := sign + digits.rstrip(b"0"), start + b"!"))
        elif digits:
            # Rounding may carry a long run of nines into the next number.
            low = digits[:SAFE_DIGITS]
            high = sign + (b"%d" % (int(low) + 1)).rstrip(b"0")
            ranges.append((sign + low.rstrip(b"0"), sign + low + b":"))
            ranges += [] if is_whole and self.kind.is_countable else [(high, high + b"!")]
        elif not is_settled:
            return [(run, 0, len(run)) for run in self.keys]
        return [
            (run, first, bisect_left(run, past, first))
            for start, past in ranges
            for run in self.keys
            if (first := bisect_left(run, start)) < len(run) and run[first] < past
        ]

    def values(self, spans: list[_Span] | None = None) -> list[logic.Number]:
        found = self.keys if spans is None else [run[first:past] for run, first, past in spans]
        return [json.loads(key.partition(b" ")[2].decode()) for keys in found for key in keys]

    def exact_state(self, text: bytes, spans: list[_Span]) -> DfaState | None:
        """The state after this start of a number, in a DFA that leaves out its rivals."""
        keys = tuple(sorted([key for run, first, past in spans for key in run[first:past]]))
        left = _without(self.kind.numbers, keys)
        state = number_dfa((left,), self.kind.run).read(text) if left else None
        return state if isinstance(state, DfaState) else None

    def leaves_open(self, state: DfaState, text: bytes) -> bool:
        """Whether a number is left after this start of one, which has led to `state`."""
        if self.kind.is_countable and _PLAIN(text):
            return not self.blocked.holds(text.decode())
        spans = self.rivals(text)
        return not spans or plenty(state) > _count(spans) or self.exact_state(text, spans) is not None


def _parts(text: bytes) -> tuple[bytes, ...]:
    return _PARTS(text).groups()  # type: ignore[union-attr]


def _count(spans: list[_Span]) -> int:
    return sum([past - first for _, first, past in spans])


@shared_cache(256)
def _without(numbers: logic.Numbers, keys: tuple[bytes, ...]) -> logic.Numbers:
    return numbers & logic.all_but([json.loads(key.partition(b" ")[2]) for key in keys])


def scarcest_first(texts: Iterable[bytes], dfa: DfaState, skips_digits: bool) -> list[tuple[int, bytes]]:
    """Each text with the `plenty` of where it leads."""
    states = ((dfa.read(text), text) for text in texts if not (skips_digits and _PLAIN(text)))
    return sorted([(plenty(state), text) for state, text in states if isinstance(state, DfaState)])


class _UntilDigit(DfaState):
    __slots__ = ()

    def expand(self) -> Row:
        return byte_table(b"0123456789"), (self, CLOSED)


_UNTIL_DIGIT = _UntilDigit()


class UnusedNumber(LexerState):
    """Its label is the value, in a tuple. In masks `ANY_NEW` stands in for it, if `is_roomy`."""

    __slots__ = ("_dfa", "_is_roomy", "_taken", "_text")

    def __init__(self, dfa: DfaState, text: bytes, taken: TakenNumbers, is_roomy: bool) -> None:
        self._dfa = dfa
        self._text = text
        self._taken = taken
        self._is_roomy = is_roomy

    def _label(self, last_bytes: bytes) -> Hashable:
        text = self._text + last_bytes
        return None if self._taken.holds(text) else (json.loads(text.decode()),)

    def read(self, data: bytes) -> UnusedNumber | End | None:
        result = self._dfa.read(data)
        if isinstance(result, tuple):
            label = self._label(data.removesuffix(result[1]))
            return None if label is None else (label, result[1])
        if isinstance(result, DfaState) and self._taken.leaves_open(result, self._text + data):
            return UnusedNumber(result, self._text + data, self._taken, self._is_roomy)
        return None

    def _stays(self, data: bytes) -> bool:
        return isinstance(self.read(data), UnusedNumber)

    def split(self, tree: TokenTree) -> Split:
        spans, exits = self._taken.rivals(self._text), []
        for _, head, rest in tree.heads(self._dfa).each_exit():
            if not head and self._is_like_any(rest):
                exits += [] if spans and self._taken.holds(self._text) else [(ANY_NEW, rest)]
            elif label := self._label(head):
                exits.append((label, rest))
        inside = tree.split(self._dfa)[0]
        return self._inside(tree, inside, spans) if spans else inside, frozenset(exits)

    def _is_like_any(self, rest: TokenTree) -> bool:
        """Whether the tokens that go on from here can't tell this number from another."""
        text, taken = self._text, self._taken
        if not self._is_roomy or rest.heads(_UNTIL_DIGIT).study(any):
            return False
        if not text.strip(b"-0.") or b"e" in text.lower():
            return False
        return text[:1] != b"-" or plenty(taken.kind.dfa.step(text[0])) > taken.size + 1

    def _inside(self, tree: TokenTree, inside: Tokens, spans: list[_Span]) -> Tokens:
        taken, texts = self._taken, tree.texts(inside)
        if texts is None:
            return inside
        is_plain, count = taken.kind.is_countable and bool(_PLAIN(self._text)), _count(spans)
        scarce = [*takewhile(lambda pair: pair[0] <= count, texts.study(scarcest_first, self._dfa, is_plain))]
        if len(scarce) > _CHECKED_SINGLY:
            state = taken.exact_state(self._text, spans)
            return tree.split(state)[0] if state else ()
        dead = [*filterfalse(self._stays, [text for _, text in scarce])]
        for _, more, _ in taken.blocked.reached(self._text, tree, inside) if is_plain else ():
            dead += more
        return texts.without(inside, dead, self._stays)

    def likeness(self) -> Hashable:
        return (UnusedNumber, self._dfa, bool(self._text)) if self._is_roomy else None

    def completions(self, frame: Frame) -> Iterable[Completion]:
        text = number_ending(self._dfa)[0]
        if self._label(text) is None:
            state = self._taken.exact_state(self._text, self._taken.rivals(self._text))
            assert state is not None
            text = number_ending(state)[0]
        return [(text, ending(self._label(text), frame))]
