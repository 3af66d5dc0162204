"""Lexer states that are driven by a table. The kernel runs them, over one token or a whole tree."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache
from math import inf
from string import ascii_letters, digits, punctuation
from typing import Any, Protocol

from lmfe_heal.parsers.engine.frontier import Room
from lmfe_heal.parsers.engine.protocol import Completion, End, Frame, LexerState, ending
from lmfe_heal.parsers.engine.tokens import Split, TokenTree
from lmfe_heal.parsers.metering import check_time


class Targets(Protocol):
    def __getitem__(self, byte_class: int, /) -> DfaState | None: ...


Row = tuple[bytes, Targets]
"""(classes, targets): a byte leads to `targets[classes[byte]]`, which is None if it is rejected."""

Path = tuple[bytes, "DfaState"]


def byte_table(members: Iterable[int]) -> bytes:
    """256 bytes, with 1 at each member and 0 elsewhere."""
    table = bytearray(256)
    for byte in members:
        table[byte] = 1
    return bytes(table)


ANY_BYTE = byte_table(range(256))
_FAR = 256
"""A length limit beyond this is out of reach for the tokens of most vocabularies."""

NO_MOVES: Row = (bytes(256), (None,))
_READABLE_FIRST = bytes(dict.fromkeys((digits + ascii_letters + punctuation).encode() + bytes(range(256))))


class DfaState(LexerState):
    """Masks are cached by a state's identity, so equal states should be one object across parsers."""

    __slots__ = ("__weakref__", "known_row")

    followers: bytes | None = None
    """Where it has a label: a `byte_table` of the bytes before which it may end. A final state too."""

    counts: bool = False
    """Whether arriving here adds one to the lexeme's length."""

    may_end_anywhere = False
    """Whether the followers may be bytes that it reads too. Then a walk keeps less of each exit."""

    registers: Any = None
    """Set in a `RegisterState`, which is quicker to tell by this than by its class."""

    def __init__(self) -> None:
        self.known_row: Row | None = None

    def forget(self) -> None:
        """Drops its links to other states. They can be computed again."""
        self.known_row = None

    def expand(self) -> Row:
        """Computes `row`. It runs on first use, so only the states that text reaches are built."""
        return NO_MOVES

    def row(self) -> Row:
        row = self.known_row
        if row is None:
            if self.is_final:  # The kernel knows a final state by its having no row.
                return NO_MOVES
            row = self.known_row = self.expand()
        return row

    def step(self, byte: int) -> DfaState | None:
        classes, targets = self.known_row or self.row()
        return targets[classes[byte]]

    def read(self, data: bytes) -> LexerState | End | list[LexerState | End] | None:
        return Counted(self, 0, None).read(data)

    def split(self, tree: TokenTree) -> Split:
        return tree.split(self)

    def completions(self, frame: Frame) -> Iterable[Completion]:
        return Counted(self, 0, None).completions(frame)

    def initials(self) -> frozenset[int]:
        """The bytes that it may read first, or end before."""
        classes, targets = self.row()
        alive = {byte_class for byte_class in set(classes) if targets[byte_class] is not None}
        followers = self.followers or bytes(256)
        return frozenset([byte for byte in range(256) if classes[byte] in alive or followers[byte]])

    def last_words(self, least: int, most: int | None) -> list[Iterator[bytes]]:
        """Texts with a length in this range that finish it, in a few series, the shortest of each first."""
        return [(text for text, _ in self.paths(lambda state: state.label is not None))]

    def fits(self, least: int, most: int | None) -> bool:
        """Whether it can be finished with a further length in this range. Only length limits ask."""
        raise NotImplementedError

    def stretches_from(self) -> int | None:
        """n, if the further lengths that finish it are known to be exactly n, n + 1 and so on."""
        return None

    def paths(
        self, is_goal: Callable[[DfaState], bool], prune: Callable[[list[Path]], list[Path]] = list
    ) -> Iterator[Path]:
        """The shortest text to each goal that lies behind no other, nearest first.

        `prune` chooses which of the paths of one length are followed.
        """
        layer: dict[DfaState, bytes] = {self: b""}
        done: set[DfaState] = set()
        while layer:
            check_time()
            goals = [(text, state) for state, text in layer.items() if is_goal(state)]
            yield from goals
            onward = prune([(text, state) for state, text in layer.items() if not is_goal(state)])
            done.update([state for _, state in goals + onward])
            layer = {}
            for text, state in onward:
                classes, targets = state.row()
                for byte in _one_of_each(classes):
                    target = targets[classes[byte]]
                    if target is not None and target not in done:
                        layer.setdefault(target, text + bytes((byte,)))


class TrippedError(Exception):
    """A walk has come to the state that a probe watches for."""


class Reach(Protocol):
    """How far the tokens of a tree go."""

    @property
    def longest(self) -> int:
        """No token has more bytes."""

    def trips(self, probe: DfaState) -> bool:
        """Whether a walk from this state raises `TrippedError`."""


class RegisterState(DfaState):
    """One of very many states that differ only in some numbers. Its own row is dear, and is seldom needed."""

    __slots__ = ()

    def run(self, data: bytes) -> tuple[DfaState | None, int, bytes]:
        """Reads up to a final state. Gives the state, the length added, and the bytes that are left."""
        raise NotImplementedError

    def stand_in(self, tree: Reach, least: int, most: int | None) -> tuple[DfaState, int | None]:
        """A state that many share, and a `most` for it, which split the tree just as these do."""
        raise NotImplementedError


@lru_cache(maxsize=1024)
def _one_of_each(classes: bytes) -> bytes:
    first: dict[int, int] = {}
    for byte in _READABLE_FIRST:
        first.setdefault(classes[byte], byte)
    return bytes(first.values())


class Counted(LexerState):
    """A DFA that must end after from `least` to `most` more characters. One walk serves every count.

    An `outcome` takes the place of the DFA's own labels.
    """

    __slots__ = ("dfa", "least", "most", "outcome", "signature")

    is_lasting = True

    def __init__(self, dfa: DfaState, least: int, most: int | None, outcome: Hashable = None) -> None:
        self.dfa = dfa
        self.least = least
        self.most = most
        self.outcome = outcome
        near = most if most is None or most < _FAR else _FAR
        self.signature = (dfa, least, near, outcome) if dfa.registers is None else None

    @property
    def label(self) -> Hashable:  # type: ignore[override]
        return None if self.least or self.dfa.label is None else self._label_at(self.dfa)

    def _label_at(self, state: DfaState) -> Hashable:
        return state.label if self.outcome is None else self.outcome

    def read(self, data: bytes) -> LexerState | End | list[LexerState | End] | None:
        state: Any = self.dfa
        least, most, length = self.least, self.most, 0
        if state.registers is not None:
            state, length, rest = state.run(data)
            last = state and self._at(state, max(least - length, 0), most and most - length, length)
            return (last[0], rest) if isinstance(last, tuple) else last
        readings: list[LexerState | End] = []
        for offset, byte in enumerate(data):
            followers = state.followers
            if followers and followers[byte] and least <= length and (most is None or length <= most):
                readings.append((self._label_at(state), data[offset:]))
            classes, targets = state.known_row or state.row()
            target = targets[classes[byte]]
            if target is None:
                break
            state = target
            length += state.counts
        else:
            last = self._at(state, least - length if least > length else 0, most and most - length, length)
            if not readings:
                return last
            readings += [last] if last else []
        return readings[0] if len(readings) == 1 else readings or None

    def _at(self, state: DfaState, least: int, most: int | None, length: int) -> LexerState | End | None:
        if most is not None and length > (self.most or 0):
            return None
        if state.is_final:
            return None if least else (self._label_at(state), b"")
        if least or most is not None:
            shortest = state.stretches_from()
            if not (state.fits(least, most) if shortest is None else most is None or shortest <= most):
                return None
        elif self.outcome is None:
            return state
        elif state is self.dfa and not self.least:
            return self
        return Counted(state, least, most, self.outcome)

    def split(self, tree: TokenTree) -> Split:
        split = tree.split(self.dfa, self.least, self.most)
        if self.outcome is None:
            return split
        return split[0], frozenset([(self.outcome, rest) for _, rest in split[1]])

    def tells_apart(self, tree: TokenTree) -> bool:
        if self.most is None or self.most < _FAR:
            return False
        return tree.split(self.dfa, self.least, _FAR) is not tree.split(self.dfa, self.least, sys.maxsize)

    def completions(self, frame: Frame) -> Iterable[Completion]:
        for texts in [iter([b""])] if self.label else self.dfa.last_words(self.least, self.most):
            state, text = self.dfa, next(texts)
            for byte in text:
                state = state.step(byte) or state
            yield text, ending(self._label_at(state), frame)

    def likeness(self) -> Hashable:
        return None if self.most is None else (self.dfa, self.least, self.outcome)

    def position(self) -> Hashable:
        return self.dfa.position(), self.outcome

    def room(self) -> Room:
        return ((self.least, inf if self.most is None else self.most),)
