"""Whether the start of a number can still become one that is wanted. All in exact integer arithmetic."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator
from decimal import Decimal
from enum import IntEnum
from fractions import Fraction
from typing import NamedTuple

from lmfe_heal.caching import SHARED
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.json_schema.logic.magnitudes import (
    FAR,
    ZERO,
    Interval,
    Side,
    decimal_of,
    digits_of,
    power_of_ten,
)
from lmfe_heal.parsers.metering import check_time

MAX_DIGITS = 64
"""The longest run of digits, unless a bound needs more. Models loop on digits."""

MAX_EXPONENT_DIGITS = 4
_ANY_EXPONENT = (1 - 10**MAX_EXPONENT_DIGITS, 10**MAX_EXPONENT_DIGITS - 1)
_SAFE_DIGITS = 15  # A float keeps this many, so a fraction that has no more is never read as a whole number.
_SMALLEST_SAFE_ORDER = -300
_FEW = 8


class Spelling(IntEnum):
    INTEGER = 0
    """Digits alone."""
    FLOAT = 1
    """With a fraction, an exponent or both."""
    WHOLE_FLOAT = 2
    """The same, but the fraction is all zeros and the exponent is not negative: `1.0`, `1e3`."""


class Mantissa(NamedTuple):
    """The digits before any exponent."""

    negative: bool
    value: int
    whole_digits: int
    fraction_digits: int


class NumberShape:
    """The numbers of one spelling in some intervals that are multiples of `step` and of no `non_steps`."""

    def __init__(
        self,
        spelling: Spelling,
        intervals: tuple[Interval, ...],
        step: Fraction | None,
        non_steps: frozenset[Fraction],
    ) -> None:
        check_time()
        SHARED.charge(1500 + 500 * len(intervals) + 50 * len(non_steps))
        self.spelling = spelling
        self.is_float = spelling is not Spelling.INTEGER
        self.intervals = intervals
        self.step = step
        self.non_steps = non_steps
        self.keeps_precision = self.is_float and 1 in non_steps
        self.has_zero = not non_steps and any(low <= ZERO <= high for low, high in intervals)
        self._is_one_number = len(intervals) == 1 and intervals[0][0] == intervals[0][1]

    @cached_property
    def ends(self) -> list[tuple[str, int]]:
        """`digits_of` each end but zero."""
        ends = [low for low, _ in self.intervals] + [high for low, high in self.intervals if high is not low]
        return list(map(digits_of, filter(None, ends)))

    @cached_property
    def digits_needed(self) -> int:
        """A run of digits that is long enough for the ends, and to reach each interval."""
        needed = [len(digits) for digits, _ in self.ends]
        if not self.is_float:
            nearest = [low if low > ZERO else high for low, high in self.intervals if not low <= ZERO <= high]
            needed += [number.adjusted() + 2 for number in nearest]
            needed += [decimal_of(self.step)[1] + 1] if self.step else []
        return max([MAX_DIGITS, *needed])

    @cached_property
    def _sides(self) -> tuple[Side, Side]:
        is_free = self.spelling is Spelling.FLOAT and self.step is None and not self.non_steps
        floor, ceiling = (_SMALLEST_SAFE_ORDER, _SAFE_DIGITS) if self.keeps_precision else (-FAR, FAR)
        if self.step is not None:
            floor = max(floor, decimal_of(self.step)[1])
        positive = [(low if low > ZERO else ZERO, high) for low, high in self.intervals if high > ZERO]
        negative = [
            (high.copy_negate() if high < ZERO else ZERO, low.copy_negate())
            for low, high in reversed(self.intervals)
            if low < ZERO
        ]
        return Side(positive, floor, ceiling, is_free), Side(negative, floor, ceiling, is_free)

    def can_be_written(self) -> bool:
        if self.step is not None and any(self.step % step == 0 for step in self.non_steps):
            return False
        if self.step is None and not self.non_steps:
            if self.spelling is not Spelling.WHOLE_FLOAT:
                return bool(self.intervals)
            if any(
                end.adjusted() < _SAFE_DIGITS and int(end) == end for ends in self.intervals for end in ends
            ):
                return True
        if (
            len(self.intervals) > _FEW
            and NumberShape(self.spelling, self.intervals[:_FEW], self.step, self.non_steps).can_be_written()
        ):
            return True
        return self.has_zero or (
            bool(self.intervals) and (self.can_start(False, 0) or self.can_start(True, 0))
        )

    def can_start(self, negative: bool, run: int) -> bool:
        """Whether any number with this sign is allowed. `run` may raise the limit on digits."""
        starts = (Mantissa(negative, digit, 1, 0) for digit in range(1, 10))
        return self.has_zero or any(self.can_grow(start, False, run) for start in starts)

    def has_room_for(self, mantissa: Mantissa, run: int) -> bool:
        longest = max(mantissa.whole_digits, mantissa.fraction_digits)
        return longest <= run or longest <= self.digits_needed

    def can_grow(self, start: Mantissa, in_fraction: bool, run: int) -> bool:
        """Whether a mantissa that may still take digits can lead to an allowed number."""
        # Among many alternatives, such as tags, most are ruled out here.
        if self._is_one_number and self.ends and not self.ends[0][0].startswith(str(start.value).rstrip("0")):
            return False
        if not self.has_room_for(start, run):
            return False
        run = max(run, self.digits_needed)
        whole_room = 0 if in_fraction or not start.value else run - start.whole_digits
        if self.spelling is Spelling.FLOAT:
            room = whole_room + run - start.fraction_digits
            if start.value:
                return self._reaches(start, room, (-FAR, FAR))
            more = (start._replace(value=digit) for digit in range(1, 10))
            return self.has_zero or (room > 0 and any(self._reaches(m, room - 1, (-FAR, FAR)) for m in more))
        if not self.is_float and in_fraction:
            return False
        return self._reaches_whole(start, whole_room, (0, FAR if self.is_float else whole_room))

    def can_scale(self, mantissa: Mantissa, exponents: tuple[int, int] = _ANY_EXPONENT) -> bool:
        """Whether a finished mantissa is allowed with some exponent in this range."""
        if self.spelling is Spelling.FLOAT:
            return self._reaches(mantissa, 0, exponents) if mantissa.value else self.has_zero
        return exponents[1] >= 0 and self._reaches_whole(mantissa, 0, (max(0, exponents[0]), exponents[1]))

    def exponents(self, mantissa: Mantissa) -> Iterator[tuple[int, int]]:
        """The ranges of exponents with which a finished mantissa, for which `can_scale` holds, is allowed."""
        least, most = _ANY_EXPONENT[0] if self.spelling is Spelling.FLOAT else 0, _ANY_EXPONENT[1]
        if not mantissa.value:
            yield least, most
            return
        value = Fraction(mantissa.value, power_of_ten(mantissa.fraction_digits))
        digits, order = decimal_of(value)
        if self.keeps_precision:
            least, most = max(least, _SMALLEST_SAFE_ORDER - order), _SAFE_DIGITS - order
        if self.step is not None:
            least = max(least, _first_whole_scale(value / self.step))
        most = min([most, *[_first_whole_scale(value / step) - 1 for step in self.non_steps]])
        by_digits = self._sides[mantissa.negative].by_digits
        for lowest, highest in by_digits.get(None, []) + by_digits.get(digits, []):
            low, low_order = digits_of(lowest) if lowest else ("", -FAR)
            high, high_order = digits_of(highest)
            first, last = low_order - order + (digits < low), high_order - order - (digits > high)
            if max(least, first) <= min(most, last):
                yield max(least, first), min(most, last)

    def _reaches_whole(self, start: Mantissa, room: int, exponents: tuple[int, int]) -> bool:
        if not start.value:
            return self.has_zero
        return start.value % power_of_ten(start.fraction_digits) == 0 and self._reaches(
            start, room, exponents
        )

    def _reaches(self, start: Mantissa, room: int, exponents: tuple[int, int]) -> bool:
        """Whether `start`, with up to `room` more digits, is allowed at some scale in `exponents`."""
        check_time()
        side = self._sides[start.negative]
        if side.takes_any_digits and exponents[1] - exponents[0] > _ANY_EXPONENT[1]:
            return True
        size = len(str(start.value))
        if self.keeps_precision:
            room = min(room, _SAFE_DIGITS - size)
            if room < 0:
                return False
        # No power of ten helps with this factor, so trying each scale would be in vain.
        if self.step is not None and -start.value * power_of_ten(
            room
        ) % self._stubborn_factor >= power_of_ten(room):
            return False
        order = size - start.fraction_digits
        for first, last in side.orders:
            lowest, highest = max(first - order, exponents[0]), min(last - order, exponents[1])
            for exponent in _likeliest_first(lowest, highest):
                more = room if self.spelling is Spelling.FLOAT else min(room, exponent)
                least = start.value * power_of_ten(more)
                scale = exponent - start.fraction_digits - more
                if self._holds_any(side, least, least + power_of_ten(more) - 1, scale):
                    return True
        return False

    @cached_property
    def _stubborn_factor(self) -> int:
        factor = self.step.numerator if self.step else 1
        while (shared := math.gcd(factor, 10)) > 1:
            factor //= shared
        return factor

    def _holds_any(self, side: Side, least: int, most: int, scale: int) -> bool:
        """Whether some n from `least` to `most` is allowed as n times ten to the `scale`."""
        up, down = (power_of_ten(scale), 1) if scale >= 0 else (1, power_of_ten(-scale))
        start = bisect_left(side.highs, Decimal(f"{least}e{scale}")) if len(side.highs) > _FEW else 0
        for index in range(start, len(side.highs)):
            low, low_divisor, high, high_divisor = side.ratios(index)
            first = max(least, -(-low * down // (low_divisor * up)))
            if first > most:
                break
            # The highest end may be huge, and dividing it is slow.
            last = most if most * high_divisor * up <= high * down else high * down // (high_divisor * up)
            has_steps = self.step is not None or self.non_steps
            if first <= last and (not has_steps or any(self._multiples(first, last, up, down))):
                return True
        return False

    def _multiples(self, first: int, last: int, up: int, down: int) -> Iterator[int]:
        """Each n in the range for which n * up / down suits the steps."""
        unit = 1 if self.step is None else _period(self.step, up, down)
        periods = [_period(step, up, down) for step in self.non_steps]
        if all(unit % period for period in periods):
            for n in range(first + -first % unit, last + 1, unit):
                check_time()
                if all(n % period for period in periods):
                    yield n

    def examples(self) -> Iterator[int | float]:
        """Allowed values, simple ones first. Some may come twice."""
        if self.has_zero:
            yield 0
        ends = [*self.ends, *[decimal_of(step) for step in (self.step, *self.non_steps) if step]]
        finest = max([0, *[len(digits) - order for digits, order in ends]]) + 6
        for places in range(finest if self.spelling is Spelling.FLOAT else 1):
            down = power_of_ten(places)
            for sign, side in zip((1, -1), self._sides, strict=True):
                for low, low_divisor, high, high_divisor in map(side.ratios, range(len(side.highs))):
                    first, last = max(1, -(-low * down // low_divisor)), high * down // high_divisor
                    for n in self._multiples(first, last, 1, down):
                        if self.is_float and len(str(n).rstrip("0")) > (_SAFE_DIGITS if first < last else 17):
                            break
                        yield sign * n / down if self.is_float else sign * n


def _period(step: Fraction, up: int, down: int) -> int:
    """n * up / down is a multiple of `step` exactly when n is a multiple of this."""
    whole = step.numerator * down
    return whole // math.gcd(whole, step.denominator * up)


def _first_whole_scale(number: Fraction) -> int:
    """The lowest power of ten that makes the number whole, or `FAR` if none does."""
    if power_of_ten(number.denominator.bit_length()) % number.denominator:
        return FAR
    digits, order = decimal_of(number)
    return len(digits) - order


def _likeliest_first(lowest: int, highest: int) -> Iterator[int]:
    """Small exponents keep the arithmetic cheap, so one is tried before all the rest from the top down."""
    if lowest <= 0 < highest - 2:
        yield 0
    yield from range(highest, lowest - 1, -1)
