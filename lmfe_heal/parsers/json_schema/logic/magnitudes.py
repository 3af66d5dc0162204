"""Decimals by their digits and their order, and intervals of them."""

from __future__ import annotations

from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

from lmfe_heal.lazy import cached_property

Interval = tuple[Decimal, Decimal]
"""Its ends are only compared and negated: arithmetic would round them to the caller's decimal context."""


ZERO = Decimal(0)
FAR = 10**6  # An order of magnitude that no number reaches.


@lru_cache(maxsize=2048)
def power_of_ten(exponent: int) -> int:
    return int(10**exponent)


def decimal_of(number: Fraction) -> tuple[str, int]:
    """`digits_of`, for a positive fraction that has a finite decimal form."""
    places = number.denominator.bit_length() if number.denominator > 1 else 0
    digits, order = digits_of(Decimal(number.numerator * power_of_ten(places) // number.denominator))
    return digits, order - places


def digits_of(number: Decimal) -> tuple[str, int]:
    """Its significant digits and its order: but for its sign, it is 0.digits times ten to that."""
    return f"{number:e}".partition("e")[0].replace(".", "").strip("-0"), number.adjusted() + 1


class Side:
    """The magnitudes that a shape allows with one sign. There may be thousands, so each gets little work."""

    def __init__(self, intervals: list[Interval], floor: int, ceiling: int, is_free: bool) -> None:
        self.intervals = intervals
        self.highs = [high for _, high in intervals]
        self.orders: list[tuple[int, int]] = []
        """The ranges of orders that hold any interval, highest first."""
        for low, high in dict.fromkeys(
            [(low.adjusted() if low else -FAR, high.adjusted()) for low, high in intervals]
        ):
            first, last = max(floor, low + 1), min(ceiling, high + 1)
            if self.orders and first <= self.orders[0][1] + 1:
                first = self.orders.pop(0)[0]
            self.orders.insert(0, (first, last))
        self.takes_any_digits = is_free and any(
            not low or high.adjusted() > low.adjusted() + 1 for low, high in intervals
        )
        """Some interval spans a factor of ten and there are no steps, so an exponent makes any digits fit."""
        self._ratios: dict[int, tuple[int, int, int, int]] = {}

    def ratios(self, index: int) -> tuple[int, int, int, int]:
        """An interval as the numerators and denominators of its ends."""
        ratios = self._ratios.get(index)
        if ratios is None:
            low, high = self.intervals[index]
            ratios = self._ratios[index] = (*_ratio(low), *_ratio(high))
        return ratios

    @cached_property
    def by_digits(self) -> dict[str | None, list[Interval]]:
        """The single numbers by their digits, and under None the wider intervals."""
        found: dict[str | None, list[Interval]] = {}
        for low, high in self.intervals:
            found.setdefault(digits_of(low)[0] if low == high else None, []).append((low, high))
        return found


_ratio = lru_cache(maxsize=64)(Decimal.as_integer_ratio)  # The outermost ends are huge, and in most shapes.
