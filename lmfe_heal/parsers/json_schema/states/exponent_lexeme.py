"""The lexeme of a number after its `e`. It depends only on the allowed exponents, so most are shared."""

from __future__ import annotations

from collections.abc import Iterator

from lmfe_heal.caching import SHARED, shared_cache
from lmfe_heal.parsers.engine.dfa import DfaState, Path, Row, byte_table
from lmfe_heal.parsers.json_schema.logic.number_shapes import MAX_EXPONENT_DIGITS

DELIMITERS = byte_table(b" \t\n\r,]}")
"""What may follow a number."""

_NUMBERS_FOLLOWED = 48
_CLASSES = bytes([b"0123456789".find(byte) + 1 for byte in range(256)])

Ranges = tuple[tuple[int, int, int], ...]
"""(a label's bit, lowest, highest)."""


def exponent_dfa(allowed: list[tuple[int, int, int]], first: str) -> DfaState | None:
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


class InNumber(DfaState):
    __slots__ = ("followers", "label")

    def last_words(self, least: int, most: int | None) -> list[Iterator[bytes]]:
        return [iter([number_ending(self)[0]])]


@shared_cache(4096)
def number_ending(state: DfaState) -> Path:
    """A number has no loops and no dead ends, so a search that is kept narrow still finds an end."""
    return next(state.paths(lambda state: state.label is not None, _promising))


def _promising(found: list[Path]) -> list[Path]:
    """An exponent that has been begun is at most five bytes from its end."""
    return sorted(found, key=lambda path: b"e" not in path[0])[:_NUMBERS_FOLLOWED]


class _Exponent(InNumber):
    """`by_length[n]` says which runs of n more digits finish it."""

    __slots__ = ("_by_length",)

    def __init__(self, by_length: tuple[Ranges, ...]) -> None:
        super().__init__()
        SHARED.charge(600 + 100 * sum(map(len, by_length)))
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
def _state(by_length: tuple[Ranges, ...]) -> DfaState | None:
    return _Exponent(by_length) if any(by_length) else None
