"""The lexeme of a number, for one or several sets of numbers at once."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from lmfe_heal.parsers.json_schema.logic.number_shapes import (
    MAX_EXPONENT_DIGITS,
    Mantissa,
    NumberShape,
    Spelling,
    decimal_of,
)
from lmfe_heal.parsers.json_schema.logic.numbers import Numbers
from lmfe_heal.parsers.lexeme import Lexeme, byte_table

_START, _MINUS, _WHOLE, _POINT, _FRACTION, _E, _SIGN, _EXPONENT = range(8)

_DELIMITERS = byte_table(b" \t\n\r,]}")
_CHARS = "\x000123456789-+.e"
_DIGITS = frozenset("0123456789")
_STATES_KEPT = 2000


@lru_cache(maxsize=1024)
def _classes(singled_out: frozenset[str]) -> bytes:
    """Maps each byte to its index in `_CHARS`. A run of digits that are not singled out goes as its first."""
    classes = bytearray([max(0, _CHARS.find(chr(byte).replace("E", "e"))) for byte in range(256)])
    for byte in b"123456789":
        if singled_out.isdisjoint((chr(byte - 1), chr(byte))):
            classes[byte] = classes[byte - 1]
    return bytes(classes)


class _Read(NamedTuple):
    """A number as far as it has been read."""

    phase: int
    mantissa: Mantissa
    exponent: str = ""
    """With its sign."""

    def plus(self, char: str) -> _Read | None:
        """Goes by the grammar alone."""
        phase, (negative, value, whole, fraction) = self.phase, self.mantissa
        if char.isdigit():
            if phase >= _E:
                longer = (self.exponent or "+") + char
                return (
                    _Read(_EXPONENT, self.mantissa, longer)
                    if len(longer) <= MAX_EXPONENT_DIGITS + 1
                    else None
                )
            if phase >= _POINT:
                return _Read(_FRACTION, Mantissa(negative, 10 * value + int(char), whole, fraction + 1))
            if phase < _WHOLE or value:
                return _Read(_WHOLE, Mantissa(negative, 10 * value + int(char), whole + 1, 0))
        elif char == "." and phase == _WHOLE:
            return _Read(_POINT, self.mantissa)
        elif char == "e" and phase in (_WHOLE, _FRACTION):
            return _Read(_E, self.mantissa)
        elif char in "+-" and phase == _E:
            return _Read(_SIGN, self.mantissa, char)
        elif char == "-" and phase == _START:
            return _Read(_MINUS, Mantissa(True, 0, 0, 0))
        return None

    def can_become(self, shape: NumberShape, run: int) -> bool:
        phase, mantissa = self.phase, self.mantissa
        if phase == _MINUS:
            return shape.can_start(True, run)
        if phase < _E:
            return shape.can_grow(mantissa, phase > _WHOLE, run)
        if not shape.is_float:
            return False
        if phase == _E:
            return shape.can_scale(mantissa)
        digits = self.exponent[1:]
        for more in range(MAX_EXPONENT_DIGITS - len(digits) + 1):
            if digits or more:
                low, high = int(digits + "0" * more), int(digits + "9" * more)
                if shape.can_scale(mantissa, (-high, -low) if self.exponent[0] == "-" else (low, high)):
                    return True
        return False

    def is_in(self, shape: NumberShape) -> bool:
        if self.phase not in (_WHOLE, _FRACTION, _EXPONENT) or shape.is_float == (self.phase == _WHOLE):
            return False
        exponent = int(self.exponent or 0)
        return shape.can_scale(self.mantissa, (exponent, exponent))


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

    def start(self) -> Lexeme:
        if len(self._states) > _STATES_KEPT:
            self._states = {}
            self._start = _Number(self, self._start.read, self._shapes)
        return self._start

    def state(self, read: _Read, shapes: _Shapes) -> _Number | None:
        states, key = self._states, self._summary(read)
        if key not in states:
            alive = tuple([pair for pair in shapes if read.can_become(pair[1], self.run)])
            states.setdefault(key, _Number(self, read, alive) if alive else None)
        return states[key]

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
        # Digits matter only while they agree with an end's. After that it is enough to know which ends they lie between.
        nearest = self._ends[index] if index < len(self._ends) else ""
        place = digits if nearest == core or nearest.startswith(digits) else index
        remainder = (int(core or 0) % self._modulus, len(core)) if self._modulus else None
        is_whole = self._has_whole_floats and len(digits) - len(core) >= fraction
        return read.phase, negative, whole, fraction, len(digits), place, remainder, is_whole, read.exponent


class _Targets(dict[int, "_Number | None"]):
    """Each move is worked out only if some token takes it."""

    __slots__ = ("_machine", "_read", "_shapes")

    def __init__(self, machine: _Machine, read: _Read, shapes: _Shapes) -> None:
        self._machine = machine
        self._read = read
        self._shapes = shapes

    def __missing__(self, byte_class: int) -> _Number | None:
        read = self._read.plus(_CHARS[byte_class])
        target = self[byte_class] = read and self._machine.state(read, self._shapes)
        return target


class _Number(Lexeme):
    __slots__ = ("followers", "label", "read")

    def __init__(self, machine: _Machine, read: _Read, shapes: _Shapes) -> None:
        self.read = read
        self.known_row = (machine.classes(read), _Targets(machine, read, shapes))
        self.label = sum({bit for bit, shape in shapes if read.is_in(shape)}) or None
        self.followers = _DELIMITERS if self.label else None


_machine = lru_cache(maxsize=128)(_Machine)


def number_lexeme(sets: tuple[Numbers | None, ...], run: int) -> Lexeme:
    """Its label has a bit for each set that holds the number."""
    return _machine(sets, run).start()
