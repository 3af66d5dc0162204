"""Keeps large counts out of the DFA, so that a new count is not a new state.

`(a+ ){0,20000}` after three words is the *shape* `(a+ ){0,n}` with 19,997 in a *register*. In a shape each
such count is `_FULL`. Text is read by the shape's DFA, and what is missing from `_FULL` afterwards is taken
off the register. A mask comes from a *stand-in*, which lacks the counts that no token can reach: `(a+ )*`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import combinations
from operator import mul
from typing import Any, NamedTuple

from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.engine.dfa import DfaState, Reach, RegisterState, Row, TrippedError
from lmfe_heal.parsers.engine.protocol import End, LexerState
from lmfe_heal.parsers.regex import pieces
from lmfe_heal.parsers.regex.language import EMPTY, Context, Front, Language
from lmfe_heal.parsers.regex.lengths import ENDLESS, exactly
from lmfe_heal.parsers.regex.lexemes import TextState
from lmfe_heal.parsers.regex.linking import link
from lmfe_heal.parsers.regex.loops import LARGE, NEAR, ample_length, loops_in, needs, occurrences, relinked
from lmfe_heal.parsers.regex.pieces import Loop, Piece
from lmfe_heal.parsers.regex.sharing import interned, remember

_FULL = 1 << 10
_MOST_LOOPS = 16
"""Past this, an ambiguous pattern is left to the DFA: each pair of loops is compared at each step."""

_Count = tuple[Loop, bool]
"""A loop, and whether its upper count is meant."""


def with_registers(state: TextState) -> DfaState:
    """A state that allows the same, and is quicker if there are large counts."""
    languages = state.languages()
    if all([language.rounds <= LARGE or not language.plain for language in languages]):
        return state
    shape, sources = _abstracted(state)
    return _Counting(shape, [_count(*source) for source in sources]) if shape else state


def _count(loop: Loop, is_upper: bool) -> int:
    return loop.most if is_upper else loop.least


def _far_counts(loops: Iterable[Loop]) -> list[_Count]:
    return [(loop, side) for loop in loops for side in (False, True) if NEAR < _count(loop, side) < ENDLESS]


def _replaced(state: TextState, others: dict[Piece, Piece]) -> TextState:
    return state.rewritten(lambda term: relinked(term, lambda old, then: link(others.get(old, old), then)))


def _abstracted(state: TextState) -> tuple[_Shape | None, list[_Count]]:
    """The shape, if one is of use, and the count that goes into each register."""
    loops = loops_in(state.languages())
    if len(loops) > _MOST_LOOPS or not (loops or any(term.rounds > LARGE for term in state.languages())):
        return None, []
    marked: dict[Piece, Piece] = {}
    for register, loop in enumerate(loops, 1):
        least, most = (_FULL if NEAR < count < ENDLESS else count for count in (loop.least, loop.most))
        marked[loop] = pieces.loop(loop.body, least, most, register)
    return interned(_Shape, _replaced(state, marked)), _far_counts(loops)


class _Tripwire(Language):
    __slots__ = ()

    def parts(self, context: Context) -> Iterable[Front]:
        raise TrippedError


_TRIPWIRE = _Tripwire(exactly(1), plain=True)


class _Arrival(NamedTuple):
    """How to go on from a state that some text has led a shape to."""

    counts: list[_Count]
    sums: list[tuple[int, int]]
    """Each count's true value is a register, or none for -1, plus a number."""
    rivals: list[tuple[int, int]]
    """The counts of loops that may merge."""
    shapes: dict[Hashable, tuple[_Shape, list[int] | None]]
    """By how the counts compare: the next shape, and the counts that fill its registers if not all do."""


class _Shape:
    def __init__(self, state: TextState) -> None:
        self.state = state
        self.counts = _far_counts(sorted(loops_in(state.languages()), key=lambda loop: loop.register))
        self.known: dict[Hashable, Any] = {}

    @cached_property
    def ample(self) -> tuple[int, list[int]]:
        """Its `ample_length`, and what each unit in each register adds to that."""
        terms = self.state.languages()
        return 1 + max(map(ample_length, terms)), [
            0 if is_upper else needs(loop.body)[0] * max([occurrences(term, loop) for term in terms])
            for loop, is_upper in self.counts
        ]

    def forget(self) -> None:
        self.known = {}

    def keep(self, key: Hashable, value: object) -> Any:
        remember(self)
        return self.known.setdefault(key, value)

    def filled(self, registers: Sequence[int]) -> TextState:
        return _with_counts(self.state, self.counts, registers)

    def arrival(self, state: TextState) -> _Arrival:
        counts = _far_counts(loops_in(state.languages()))
        index_of = {(loop.register, side): index for index, (loop, side) in enumerate(self.counts)}
        sums = []
        for loop, side in counts:
            index = index_of[loop.register, side] if loop.register else -1
            sums.append((index, _count(loop, side) - (_FULL if loop.register else 0)))
        pairs = combinations(enumerate([loop for loop, _ in counts]), 2)
        rivals = [(a, b) for (a, one), (b, other) in pairs if one is not other and one.body is other.body]
        return _Arrival(counts, sums, rivals, {})

    def probe(self, watched: Loop) -> TextState:
        """A state that trips on reading past `NEAR` rounds of this loop, whatever the registers hold."""

        def join(piece: Piece, then: Language) -> Language:
            if not (isinstance(piece, Loop) and piece.register):
                return link(piece, then)
            wire = link(pieces.loop(piece.body, NEAR, NEAR), _TRIPWIRE if piece is watched else EMPTY)
            return wire | link(pieces.loop(piece.body, 0, ENDLESS), then)

        return self.state.rewritten(lambda term: relinked(term, join, EMPTY))


def _with_counts(state: TextState, counts: list[_Count], values: Sequence[int]) -> TextState:
    given = dict(zip(counts, values, strict=True))
    loops: dict[Piece, Piece] = {
        loop: pieces.loop(loop.body, given.get((loop, False), loop.least), given.get((loop, True), loop.most))
        for loop, _ in counts
    }
    return _replaced(state, loops)


class _Counting(RegisterState):
    __slots__ = ("_run_length", "_shape", "label", "registers", "signature")

    is_lasting = True

    def __init__(self, shape: _Shape, registers: list[int]) -> None:
        self.known_row = None
        self._shape = shape
        self.registers = registers
        self.label = shape.state.label
        lowest = min(registers) if registers else _FULL
        self.signature = shape if lowest > LARGE else None
        # A byte begins at most one round, so in this many no register comes near its end unseen.
        self._run_length = (lowest if lowest < _FULL // 2 else _FULL // 2) - NEAR

    def tells_apart(self, tree: Any) -> bool:
        return bool(tree.longest > LARGE)

    def read(self, data: bytes) -> LexerState | End | None:
        state: Any = self._shape.state
        if len(data) <= self._run_length:  # As `run` would, in less time.
            for byte in data:
                if state is None or (row := state.known_row) is None:
                    break
                state = row[1][row[0][byte]]
            else:
                if state and not state.is_final:
                    return self._settled(state)
        last, _, rest = self.run(data)
        return (last.label, rest) if last and last.is_final else last

    def run(self, data: bytes) -> tuple[DfaState | None, int, bytes]:
        state: Any = self
        length = read = 0
        while read < len(data) and not state.is_final:
            origin, stop = state, len(data)
            if origin.registers is not None:
                state, stop = origin._shape.state, read + origin._run_length
            for byte in data[read:stop]:
                classes, targets = state.known_row or state.row()
                state = targets[classes[byte]]
                if state is None:
                    return None, 0, b""
                length += state.counts
                read += 1
                if state.is_final:
                    break
            else:
                state = state if origin.registers is None else origin._settled(state)
        return state, length, data[read:]

    def _settled(self, state: TextState) -> DfaState:
        """The true state, given the one that the same text has led the shape to."""
        shape, registers = self._shape, self.registers
        if state is shape.state:
            return self
        counts, sums, rivals, shapes = shape.known.get(state) or shape.keep(state, shape.arrival(state))
        values: list[int] = []
        key: Hashable = None
        for index, value in sums:
            if index >= 0:
                value += registers[index]
            if value <= NEAR + 1:
                key = key, len(values), value
            values.append(value)
        for a, b in rivals:
            gap = values[a] - values[b]
            key = key, 2 if gap > 1 else -2 if gap < -1 else gap
        found = shapes.get(key)
        if found is None:
            exact = _with_counts(state, counts, values)
            next_shape, sources = _abstracted(exact)
            if next_shape is None:
                return exact
            held = [(loop.body, side, value) for (loop, side), value in zip(counts, values, strict=True)]
            picks = [held.index((loop.body, side, _count(loop, side))) for loop, side in sources]
            remember(shape)
            found = shapes[key] = next_shape, None if picks == list(range(len(values))) else picks
        following, order = found
        return _Counting(following, values if order is None else list(map(values.__getitem__, order)))

    def stand_in(self, tree: Reach, least: int, most: int | None) -> tuple[DfaState, int | None]:
        shape, longest = self._shape, tree.longest
        if most is not None and least + longest + self._ample() <= most:
            most = None
        clipped = []
        for (loop, is_upper), count in zip(shape.counts, self.registers, strict=False):
            reach = longest
            if count <= reach:
                probe = shape.known.get(loop) or shape.keep(loop, shape.probe(loop))
                reach = reach if tree.trips(probe) else NEAR
            # Under a length limit, a count that no token reaches may still decide whether the rest fits.
            if count > reach and not is_upper:
                count = reach + 1 if most is None else count
            elif count > reach and (
                least <= count or (most is None and least <= (count - reach) * loop.body.lengths.most)
            ):
                count = ENDLESS
            clipped.append(count)
        key = tuple(clipped)
        return shape.known.get(key) or shape.keep(key, shape.filled(key)), most

    def _ample(self) -> int:
        fixed, weights = self._shape.ample
        return fixed + sum(map(mul, weights, self.registers))

    def _exact(self) -> TextState:
        return self._shape.filled(self.registers)

    def row(self) -> Row:
        return self._exact().row()

    def last_words(self, least: int, most: int | None) -> list[Iterator[bytes]]:
        return self._exact().last_words(least, most)

    def fits(self, least: int, most: int | None) -> bool:
        if most is None or least + self._ample() <= most:
            counts = zip(self._shape.counts, self.registers, strict=True)
            if not least or any(least <= count * loop.body.lengths.most for (loop, _), count in counts):
                return True
        return self._exact().fits(least, most)

    def position(self) -> Hashable:
        return self._shape.state, *self.registers
