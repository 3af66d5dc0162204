"""The lexeme of a number after its `e`. It depends only on the allowed exponents, so most are shared."""

from __future__ import annotations

from lmfe_heal.caching import charge, shared_cache
from lmfe_heal.parsers.json_schema.logic.number_shapes import MAX_EXPONENT_DIGITS
from lmfe_heal.parsers.lexeme import Lexeme, Row, byte_table

DELIMITERS = byte_table(b" \t\n\r,]}")
"""What may follow a number."""

_CLASSES = bytes([b"0123456789".find(byte) + 1 for byte in range(256)])

Ranges = tuple[tuple[int, int, int], ...]
"""(a label's bit, lowest, highest)."""


def exponent_lexeme(allowed: list[tuple[int, int, int]], first: str) -> Lexeme | None:
    """The state after the exponent's first character, a sign or a digit."""
    if first == "-":
        allowed = [(bit, -high, -low) for bit, low, high in allowed]
    by_length = [_window(tuple(allowed), 0, 10**length) for length in range(1, MAX_EXPONENT_DIGITS + 1)]
    state = _state(((), *by_length))
    return state.step(ord(first)) if state and first.isdigit() else state


def _window(ranges: Ranges, start: int, size: int) -> Ranges:
    return tuple(
        [
            (bit, max(low - start, 0), min(high - start, size - 1))
            for bit, low, high in ranges
            if low < start + size and high >= start
        ]
    )


class _Exponent(Lexeme):
    """`by_length[n]` says which runs of n more digits finish it."""

    __slots__ = ("_by_length", "followers", "label")

    def __init__(self, by_length: tuple[Ranges, ...]) -> None:
        super().__init__()
        charge(600 + 100 * sum(map(len, by_length)))
        self._by_length = by_length
        self.label = sum({bit for bit, _, _ in by_length[0]}) or None
        self.followers = DELIMITERS if self.label else None

    def expand(self) -> Row:
        longer = list(enumerate(self._by_length[1:]))
        onward = [
            tuple([_window(ranges, digit * 10**n, 10**n) for n, ranges in longer]) for digit in range(10)
        ]
        return _CLASSES, (None, *map(_state, onward))


@shared_cache(1024)
def _state(by_length: tuple[Ranges, ...]) -> Lexeme | None:
    return _Exponent(by_length) if any(by_length) else None
