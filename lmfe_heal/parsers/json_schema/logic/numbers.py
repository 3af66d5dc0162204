"""Sets of numbers, exact in decimals and still right when the text is read as a float.

`12` is read as an int and `12.0` as a float, which rounds. So each set has shapes for integer
literals and shapes for float literals, and a float shape's ends are pulled in to where rounding
can't cross the schema's bound.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import chain

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.json_schema.logic.magnitudes import Interval
from lmfe_heal.parsers.json_schema.logic.number_shapes import NumberShape, Spelling
from lmfe_heal.parsers.metering import check_alternatives

Number = int | float

_LARGEST_FLOAT = Decimal(repr(sys.float_info.max))
_LARGEST_INTEGER = Decimal("1e1300")  # Above any number that a schema may hold.
_EXACT_INTEGERS = 2**53  # Below it, a float and an int agree.

_Ends = tuple[Decimal, Decimal]
"""An end for integer literals, and one for float literals."""

_TOP = (_LARGEST_INTEGER, _LARGEST_FLOAT)
_BOTTOM = (_LARGEST_INTEGER.copy_negate(), _LARGEST_FLOAT.copy_negate())


def exact(number: Number) -> Decimal:
    """The decimal that a schema's author wrote, and not the float's binary value."""
    return Decimal(repr(number) if isinstance(number, float) else number)


class Numbers:
    """A union of shapes. It is falsy if no number of it can be written."""

    __slots__ = ("shapes",)

    def __init__(self, shapes: Iterable[NumberShape]) -> None:
        groups: dict[tuple[object, ...], list[NumberShape]] = {}
        for shape in shapes:
            groups.setdefault((shape.spelling, shape.step, shape.non_steps), []).append(shape)
        merged = (alike[0] if len(alike) == 1 else _united(alike) for alike in groups.values())
        self.shapes = tuple([shape for shape in merged if shape.can_be_written()])

    @classmethod
    def union(cls, sets: Iterable[Numbers]) -> Numbers:
        return cls(chain.from_iterable(numbers.shapes for numbers in sets))

    def __bool__(self) -> bool:
        return bool(self.shapes)

    def __and__(self, other: Numbers) -> Numbers:
        return _intersection(self, other)

    def is_within(self, other: Numbers) -> bool:
        """A quick test that may miss."""
        wide = [shape for shape in other.shapes if shape.step is None and not shape.non_steps]
        return all(
            any(
                theirs.is_float == mine.is_float
                and _common(mine.intervals, theirs.intervals) == mine.intervals
                for theirs in wide
            )
            for mine in self.shapes
        )

    def examples(self) -> Iterator[Number]:
        given: set[Number] = set()
        for number in chain.from_iterable(shape.examples() for shape in self.shapes):
            if number not in given:
                given.add(number)
                yield number


@shared_cache(2048)
def _intersection(first: Numbers, second: Numbers) -> Numbers:
    check_alternatives(len(first.shapes) * len(second.shapes))
    return Numbers(
        NumberShape(
            max(mine.spelling, theirs.spelling),
            _common(mine.intervals, theirs.intervals),
            _common_multiple(mine.step, theirs.step),
            mine.non_steps | theirs.non_steps,
        )
        for mine in first.shapes
        for theirs in second.shapes
        if mine.is_float == theirs.is_float
    )


def _common_multiple(first: Fraction | None, second: Fraction | None) -> Fraction | None:
    if first is None or second is None:
        return first or second
    return Fraction(
        math.lcm(first.numerator, second.numerator), math.gcd(first.denominator, second.denominator)
    )


def _common(first: tuple[Interval, ...], second: tuple[Interval, ...]) -> tuple[Interval, ...]:
    common, i, j = [], 0, 0
    while i < len(first) and j < len(second):
        (low, high), (other_low, other_high) = first[i], second[j]
        if other_low > low:
            low = other_low
        if high <= other_high:
            i += 1
        else:
            high, j = other_high, j + 1
        if low <= high:
            common.append((low, high))
    return tuple(common)


def _united(shapes: list[NumberShape]) -> NumberShape:
    united: list[Interval] = []
    for low, high in sorted(chain.from_iterable(shape.intervals for shape in shapes)):
        if united and low <= united[-1][1]:
            united[-1] = (united[-1][0], max(high, united[-1][1]))
        else:
            united.append((low, high))
    return NumberShape(shapes[0].spelling, tuple(united), shapes[0].step, shapes[0].non_steps)


@lru_cache(maxsize=4096, typed=True)
def _highest(bound: Number, strict: bool) -> _Ends:
    """The highest integer literal and float literal below `bound`, or at it, however they are read."""
    decimal = exact(bound)
    lower = min(decimal, Decimal.from_float(bound))
    integer = Decimal(math.ceil(lower) - 1 if strict else math.floor(lower))
    if decimal < _BOTTOM[1]:
        return integer, _BOTTOM[0]
    real = min(decimal, _LARGEST_FLOAT)
    while float(real) > bound or (strict and (float(real) == bound or real >= decimal)):
        below = math.nextafter(float(real), -math.inf)
        if math.isinf(below):
            return integer, _BOTTOM[0]
        real = exact(below)
    return integer, real


def _lowest(bound: Number, strict: bool) -> _Ends:
    integer, real = _highest(-bound, strict)
    return integer.copy_negate(), real.copy_negate()


def _spanning(
    spans: list[tuple[_Ends, _Ends]],
    step: Fraction | None = None,
    non_steps: frozenset[Fraction] = frozenset(),
    floats: Spelling = Spelling.FLOAT,
) -> list[NumberShape]:
    integers, reals = (tuple([(low[i], high[i]) for low, high in spans if low[i] <= high[i]]) for i in (0, 1))
    return [
        NumberShape(Spelling.INTEGER, integers, step, non_steps),
        NumberShape(floats, reals, step, non_steps),
    ]


@lru_cache(maxsize=1024, typed=True)
def below(bound: Number, strict: bool) -> Numbers:
    return Numbers(_spanning([(_BOTTOM, _highest(bound, strict))]))


@lru_cache(maxsize=1024, typed=True)
def above(bound: Number, strict: bool) -> Numbers:
    return Numbers(_spanning([(_lowest(bound, strict), _TOP)]))


@lru_cache(maxsize=256, typed=True)
def multiples_of(step: Number, positive: bool) -> Numbers:
    """The multiples of `step`, or the other numbers."""
    whole_range, fraction = [(_BOTTOM, _TOP)], Fraction(exact(step))
    return Numbers(
        _spanning(whole_range, fraction) if positive else _spanning(whole_range, None, frozenset([fraction]))
    )


def just(numbers: Iterable[Number]) -> Numbers:
    ordered = sorted(numbers)
    whole = _spanning([_point(number) for number in ordered if number % 1 == 0], floats=Spelling.WHOLE_FLOAT)
    others = tuple([(decimal, decimal) for decimal in [exact(number) for number in ordered if number % 1]])
    return Numbers([*whole, NumberShape(Spelling.FLOAT, others, None, frozenset())])


def _point(number: Number) -> tuple[_Ends, _Ends]:
    if abs(number) >= _EXACT_INTEGERS:
        return _lowest(number, False), _highest(number, False)
    ends = (decimal := Decimal(int(number)), decimal)
    return ends, ends


def all_but(numbers: Iterable[Number]) -> Numbers:
    ordered = sorted(numbers)
    lows = [_BOTTOM, *[_lowest(number, True) for number in ordered]]
    highs = [*[_highest(number, True) for number in ordered], _TOP]
    return Numbers(_spanning(list(zip(lows, highs, strict=True))))


ALL_NUMBERS = Numbers(_spanning([(_BOTTOM, _TOP)]))
INTEGER_LITERALS, FLOAT_LITERALS = (Numbers([shape]) for shape in ALL_NUMBERS.shapes)
INTEGERS = Numbers(_spanning([(_BOTTOM, _TOP)], floats=Spelling.WHOLE_FLOAT))
NON_INTEGERS = multiples_of(1, False)
