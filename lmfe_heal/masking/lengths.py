"""One walk that serves a DFA state under every length limit."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from lmfe_heal.lazy import cached_property
from lmfe_heal.masking.store import Store
from lmfe_heal.parsers.engine.dfa import DfaState
from lmfe_heal.parsers.engine.tokens import Tokens

Exit = tuple[DfaState, int, bytes, bytes]
"""As `kernel.walk` gives it: (state, length, bytes read, suffixes left)."""


class Lengths:
    """The tokens inside a lexeme, grouped by the state that they end in and the length that they add."""

    def __init__(
        self, store: Store, ids: bytes, closers: bytes, exits: list[Exit], states: list[DfaState], ends: bytes
    ) -> None:
        self._store = store
        self._closers = closers
        self._exits = exits
        pairs = np.frombuffer(ends, np.int32).reshape(-1, 2)
        width = int(pairs[:, 1].max(initial=0)) + 1
        groups = pairs[:, 0] * width + pairs[:, 1]
        # NumPy sorts 16-bit keys by radix, which is several times quicker.
        order = np.argsort(
            groups.astype(np.uint16) if len(states) * width < 1 << 16 else groups, kind="stable"
        )
        ordered = np.frombuffer(ids, np.int32)[order].tobytes()
        sizes = np.bincount(groups)
        present = np.flatnonzero(sizes)
        self._groups: list[tuple[DfaState, int, bytes]] = []
        start = 0
        for group, size in zip(present.tolist(), sizes[present].tolist(), strict=True):
            self._groups.append((states[group // width], group % width, ordered[start : start + 4 * size]))
            start += 4 * size
        self._all = store.tokens(ids)
        self._ids = np.frombuffer(ordered, np.int32)
        self._shortest = {state: state.stretches_from() for state in states}
        self._reach = max([width, *(exit[1] for exit in exits)])
        self._ample = self._reach + max((n for n in self._shortest.values() if n is not None), default=0)
        self._rigid = [
            (state, length)
            for state, length, _ in self._groups
            if self._shortest[state] is None and not state.is_final
        ]
        self.size = 2 * len(ids) + 4 * store.words + 150 * len(self._groups)

    def summary(self, least: int, most: int | None) -> Hashable:
        """Equal for two ranges only if they allow the same tokens."""
        if most is not None and most < self._ample:
            return least, most
        return min(least, self._reach + 1), tuple([_fits(*group, least, most) for group in self._rigid])

    def within(self, least: int, most: int | None) -> tuple[Tokens, bytes, bytes, list[Exit]]:
        """The tokens inside, as a set and as ids; the closers; and the exits."""
        kept: list[bytes] = []
        dropped: list[bytes] = []
        for state, length, ids in self._groups:
            shortest = self._shortest[state]
            if shortest is None:
                fits = _fits(state, length, least, most)
            else:
                fits = most is None or length + shortest <= most
            (kept if fits else dropped).append(ids)
        exits = [exit for exit in self._exits if least <= exit[1] and (most is None or exit[1] <= most)]
        return self._choose(kept, dropped), b"".join(kept) if self._has_repeats else b"", self._closers, exits

    @cached_property
    def _has_repeats(self) -> bool:
        """A residual tree may hold a token under several suffixes, of which one fits and another does not."""
        return bool(np.bincount(self._ids).max(initial=0) > 1)

    def _choose(self, kept: list[bytes], dropped: list[bytes]) -> Tokens:
        if not dropped:
            return self._all
        if sum(map(len, kept)) <= 2 * sum(map(len, dropped)) or self._has_repeats:
            return self._store.tokens(b"".join(kept))
        return self._store.without(self._all, b"".join(dropped))


def _fits(state: DfaState, length: int, least: int, most: int | None) -> bool:
    if most is None:
        return state.fits(max(0, least - length), None)
    return length <= most and state.fits(max(0, least - length), most - length)
