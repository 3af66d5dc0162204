"""The lexeme of a number, for one or several sets of numbers at once."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from lmfe_heal.caching import SHARED, shared_cache
from lmfe_heal.parsers.engine.dfa import DfaState
from lmfe_heal.parsers.json_schema.logic.magnitudes import decimal_of
from lmfe_heal.parsers.json_schema.logic.number_shapes import Mantissa, NumberShape, Spelling
from lmfe_heal.parsers.json_schema.logic.numbers import Numbers
from lmfe_heal.parsers.json_schema.states.exponent_lexeme import DELIMITERS, InNumber, exponent_dfa

_START, _MINUS, _WHOLE, _POINT, _FRACTION, _E = range(6)

_CHARS = "\x000123456789-+.e"
_DIGITS = frozenset("0123456789")
_STATES_KEPT = 2000
SAFE_DIGITS = 14
"""Texts that differ within so many significant digits are different numbers, even as floats."""


@lru_cache(maxsize=1024)
def _classes(singled_out: frozenset[str]) -> bytes:
    """Maps each byte to its index in `_CHARS`. A run of digits that are not singled out goes as its first."""
    classes = bytearray([max(0, _CHARS.find(chr(byte).replace("E", "e"))) for byte in range(256)])
    for byte in b"123456789":
        if singled_out.isdisjoint((chr(byte - 1), chr(byte))):
            classes[byte] = classes[byte - 1]
    return bytes(classes)


class _Read(NamedTuple):
    """A number as far as it has been read, up to the `e` of an exponent."""

    phase: int
    mantissa: Mantissa

    def plus(self, char: str) -> _Read | None:
        """Goes by the grammar alone."""
        phase, (negative, value, whole, fraction) = self.phase, self.mantissa
        if char.isdigit():
            if phase >= _POINT:
                return _Read(_FRACTION, Mantissa(negative, 10 * value + int(char), whole, fraction + 1))
            if phase < _WHOLE or value:
                return _Read(_WHOLE, Mantissa(negative, 10 * value + int(char), whole + 1, 0))
        elif char == "." and phase == _WHOLE:
            return _Read(_POINT, self.mantissa)
        elif char == "e" and phase in (_WHOLE, _FRACTION):
            return _Read(_E, self.mantissa)
        elif char == "-" and phase == _START:
            return _Read(_MINUS, Mantissa(True, 0, 0, 0))
        return None

    def can_become(self, shape: NumberShape, run: int) -> bool:
        if self.phase == _MINUS:
            return shape.can_start(True, run)
        if self.phase == _E:
            return shape.is_float and shape.can_scale(self.mantissa)
        if self.phase == _POINT and shape.keeps_precision:  # The digit that must follow may be one too many.
            return any(read and read.can_become(shape, run) for read in map(self.plus, _DIGITS))
        return shape.can_grow(self.mantissa, self.phase > _WHOLE, run)

    def is_in(self, shape: NumberShape, run: int) -> bool:
        return (
            self.phase == (_FRACTION if shape.is_float else _WHOLE)
            and shape.has_room_for(self.mantissa, run)
            and shape.can_scale(self.mantissa, (0, 0))
        )


_Shapes = tuple[tuple[int, NumberShape], ...]


class _Machine:
    """Makes one state of all the starts of a number that the shapes can't tell apart."""

    def __init__(self, sets: tuple[Numbers | None, ...], run: int) -> None:
        self.run = run
        self._shapes = tuple(
            [(1 << i, shape) for i, numbers in enumerate(sets) if numbers for shape in numbers.shapes]
        )
        self._ends = sorted({digits for _, shape in self._shapes for digits, _ in shape.ends})
        steps = [step for _, shape in self._shapes for step in (shape.step, *shape.non_steps) if step]
        self._modulus = math.lcm(*[int(decimal_of(step)[0]) for step in steps]) if steps else 0
        self._has_whole_floats = any(shape.spelling is Spelling.WHOLE_FLOAT for _, shape in self._shapes)
        self._states: dict[Hashable, _Number | None] = {}
        self._start = _Number(self, _Read(_START, Mantissa(False, 0, 0, 0)), self._shapes)

    def start(self) -> DfaState:
        if len(self._states) > _STATES_KEPT:
            self._states = {}
            self._start = _Number(self, self._start.so_far, self._shapes)
        return self._start

    def state(self, read: _Read, shapes: _Shapes) -> _Number | None:
        states, key = self._states, self._summary(read)
        if key not in states:
            alive = self._still_needed(read, shapes)
            states.setdefault(key, _Number(self, read, alive) if alive else None)
        return states[key]

    def _still_needed(self, read: _Read, shapes: _Shapes) -> _Shapes:
        """One live shape keeps its set alive, so the set's later ones are kept untried until an exponent."""
        kept, alive = [], 0
        for pair in shapes:
            if (pair[0] & alive and read.phase != _E) or read.can_become(pair[1], self.run):
                kept.append(pair)
                alive |= pair[0]
        return tuple(kept)

    def label(self, read: _Read, shapes: _Shapes) -> int | None:
        bits = 0
        for bit, shape in shapes:
            if not bit & bits and read.is_in(shape, self.run):
                bits |= bit
        return bits or None

    def classes(self, read: _Read) -> bytes:
        if self._modulus > 1 or read.phase >= _E:
            return _classes(_DIGITS)
        digits = str(read.mantissa.value or "")
        first, past = bisect_left(self._ends, digits), bisect_left(self._ends, digits + "~")
        return _classes(
            frozenset(["0", *[end[len(digits) : len(digits) + 1] for end in self._ends[first:past]]])
        )

    def _summary(self, read: _Read) -> Hashable:
        negative, value, whole, fraction = read.mantissa
        digits = str(value) if value else ""
        core = digits.rstrip("0")
        index = bisect_left(self._ends, core)
        # Digits matter while they agree with an end's. After that, only which ends they lie between.
        nearest = self._ends[index] if index < len(self._ends) else ""
        place = digits if nearest == core or nearest.startswith(digits) else index
        remainder = (int(core or 0) % self._modulus, len(core)) if self._modulus else None
        is_whole = self._has_whole_floats and len(digits) - len(core) >= fraction
        return read.phase, negative, whole, fraction, len(digits), place, remainder, is_whole


class _Targets(dict[int, DfaState | None]):
    """Each move is worked out only if some token takes it."""

    __slots__ = ("_machine", "_read", "_shapes")

    def __init__(self, machine: _Machine, read: _Read, shapes: _Shapes) -> None:
        self._machine = machine
        self._read = read
        self._shapes = shapes

    def __missing__(self, byte_class: int) -> DfaState | None:
        char, mantissa = _CHARS[byte_class], self._read.mantissa
        if self._read.phase != _E:
            read = self._read.plus(char)
            return self.setdefault(byte_class, read and self._machine.state(read, self._shapes))
        if char not in "+-0123456789":
            return self.setdefault(byte_class, None)
        ranges = [(bit, *ends) for bit, shape in self._shapes for ends in shape.exponents(mantissa)]
        return self.setdefault(byte_class, exponent_dfa(ranges, char))


class _Number(InNumber):
    __slots__ = ("so_far",)

    def __init__(self, machine: _Machine, read: _Read, shapes: _Shapes) -> None:
        SHARED.charge(1000 + 8 * len(shapes))
        self.so_far = read
        self.known_row = (machine.classes(read), _Targets(machine, read, shapes))
        self.label = machine.label(read, shapes)
        self.followers = DELIMITERS if self.label else None


@shared_cache(4096)
def plenty(state: DfaState | None) -> int:
    """A lower bound on the different values that it can still reach."""
    if not isinstance(state, _Number):
        return int(state is not None)
    phase, mantissa = state.so_far
    if phase == _E:
        ends = [state.read(b"%d" % exponent) for exponent in range(-9, 10)] if mantissa.value else []
        return max(1, sum([isinstance(end, DfaState) and end.label is not None for end in ends]))
    if len(str(mantissa.value)) >= SAFE_DIGITS:
        return 1
    for target, count in Counter(filter(None, map(state.step, b"123456789"))).most_common(1):
        return count * plenty(target)
    onward = next(filter(None, map(state.step, b"e0-" if mantissa.value else b".-")), None)
    return max(1, plenty(onward))


_machine = shared_cache(128)(_Machine)


def number_dfa(sets: tuple[Numbers | None, ...], run: int) -> DfaState:
    """Its label has a bit for each set that holds the number."""
    return _machine(sets, run).start()
