"""The fewest tokens that spell an ending."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from lmfe_heal.parsers.engine.protocol import MAX_ENDING
from lmfe_heal.parsers.metering import charge, check_time
from lmfe_heal.vocabulary import Vocabulary
from lmfe_heal.vocabulary.tree import PrefixTree

_NEAR = 64
"""The bytes at the start of an ending that are spelled again with the text before them."""

_LONGEST_UNSPELLED = 1024


class Witness(NamedTuple):
    """Tokens that finish the output, as a linked list of runs. The later ones may be made on demand."""

    cost: float
    run: tuple[int, ...] = ()
    rest: Witness | Callable[[], Witness] | None = None

    def after(self, *tokens: int) -> Witness:
        """The same, with more tokens in front."""
        return Witness(self.cost + len(tokens), tokens, self) if tokens else self

    def without_first(self) -> Witness:
        if len(self.run) > 1:
            return Witness(self.cost - 1, self.run[1:], self.rest)
        assert self.rest is not None
        return self.rest() if callable(self.rest) else self.rest


FINISHED = Witness(0)
UNSPELLABLE = Witness(math.inf)


class Traits(NamedTuple):
    longest_piece: int
    most_openers: int
    """The most `[` and `{` in one token."""
    spells_ascii: bool
    """Whether each printable character is a token, so that bytes are a bound on tokens."""


_traits: WeakKeyDictionary[Vocabulary, Traits] = WeakKeyDictionary()


def traits_of(vocabulary: Vocabulary) -> Traits:
    traits = _traits.get(vocabulary)
    if traits is None:
        tree = vocabulary._tree
        text, offsets = np.frombuffer(tree.text, np.uint8), np.frombuffer(tree.offsets, np.int32)
        openers = np.flatnonzero((text == ord("[")) | (text == ord("{")))
        traits = _traits[vocabulary] = Traits(
            int(np.diff(offsets).max(initial=0)),
            int(np.bincount(np.searchsorted(offsets, openers, "right")).max(initial=0)),
            all(tree.prefixes_of(bytes((byte,))) for byte in range(0x20, 0x7F)),
        )
    return traits


class Ending(NamedTuple):
    """The text that finishes an output. It keeps only the start, which a token from before can reach into."""

    cost: float
    size: float
    near: bytes = b""
    near_tokens: tuple[int, ...] = ()
    far: Witness = UNSPELLABLE

    def witness(self) -> Witness:
        return self.far.after(*self.near_tokens) if self.cost < math.inf else UNSPELLABLE

    def after_special(self, token: int) -> Ending:
        return Ending(self.cost + 1, self.size + 1, far=self.witness().after(token))


NOTHING = Ending(0, 0, far=FINISHED)
TOO_LONG = Ending(math.inf, math.inf)


class _Spellings(dict[bytes, tuple[int, ...]]):
    """The fewest tokens for each text with `seam` after it, or none if it can't be spelled."""

    def __init__(self, tree: PrefixTree, seam: bytes) -> None:
        self.seam = seam
        self._tree = tree
        self._offsets = memoryview(tree.offsets).cast("B").cast("i")

    def size_of(self, token: int) -> int:
        return self._offsets[token + 1] - self._offsets[token]

    def __missing__(self, member: bytes) -> tuple[int, ...]:
        text = member + self.seam
        check_time()
        charge(200 + 20 * len(text))
        costs, firsts = [math.inf] * len(text) + [0], [-1] * len(text)
        for start in reversed(range(len(text))):
            for token in self._tree.prefixes_of(text[start:]):
                if (cost := 1 + costs[start + self.size_of(token)]) <= costs[start]:
                    costs[start], firsts[start] = cost, token
        tokens, start = [], 0
        while 0 < costs[start] < math.inf:
            tokens.append(firsts[start])
            start += self.size_of(firsts[start])
        return self.setdefault(member, tuple(tokens))

    def lazily(self, members: bytes, start: int, cost: float, then: Witness) -> Witness:
        """The tokens of the members from `start` on, each with its seam, and `then`."""
        stop = members.find(self.seam, start)
        if stop < 0:
            return then.after(*self[members[start:]])
        run = self[members[start:stop]]
        return Witness(cost, run, partial(self.lazily, members, stop + len(self.seam), cost - len(run), then))


class Speller:
    """Prices each member of a list on its own, so that a long ending is a sum of known prices, and what a
    token saves or adds is the same however many members follow."""

    def __init__(self, tree: PrefixTree) -> None:
        self._texts, self._strings, self._numbers = (_Spellings(tree, seam) for seam in (b"", b',"', b","))
        self._totals: dict[bytes, tuple[bytes, float]] = {}

    def joined(self, text: bytes, ending: Ending) -> Ending:
        size = ending.size + len(text)
        if size > MAX_ENDING:
            return TOO_LONG
        if not text:
            return ending
        text += ending.near
        is_flat_list = len(text) > _NEAR and b"[" not in text and b"{" not in text
        spellings = self._numbers if is_flat_list and self._strings.seam not in text else self._strings
        first, seam, rest = text.partition(spellings.seam)
        if seam:
            cut = self._spelled(first + seam, size, self._members(rest, spellings, ending.far))
            if cut.cost < math.inf:
                return cut
        return self._spelled(text, size, ending.far)

    def _members(self, text: bytes, spellings: _Spellings, far: Witness) -> Witness:
        members, seam, last = text.rpartition(spellings.seam)
        far = self._spelled(last, 0, far).witness()
        if not seam:
            return far
        known = self._totals.get(members + seam)
        if known is None:
            charge(200 + 2 * len(members))
            each = members.split(seam)
            if max(map(len, each)) > _LONGEST_UNSPELLED:
                return UNSPELLABLE
            runs = list(map(spellings.__getitem__, each))
            known = self._totals[members + seam] = members, sum(map(len, runs)) if all(runs) else math.inf
        return spellings.lazily(known[0], 0, known[1] + far.cost, far) if known[1] < math.inf else UNSPELLABLE

    def _spelled(self, text: bytes, size: float, far: Witness) -> Ending:
        """A long text is taken from its end, so that those that differ only at their start share the rest."""
        near, tokens = b"", tuple[int, ...]()
        for stop in range(len(text), 0, -2 * _NEAR):
            near = text[max(0, stop - 2 * _NEAR) : stop] + near
            if len(near) > _LONGEST_UNSPELLED:
                return Ending(math.inf, size)
            tokens = self._texts[near]
            if len(near) > _NEAR and tokens:
                count = kept = 0
                while kept < _NEAR // 2:
                    count, kept = count + 1, kept + self._texts.size_of(tokens[count])
                near, tokens, far = near[:kept], tokens[:count], far.after(*tokens[count:])
        charge(4 * len(text))
        return Ending(far.cost + len(tokens) if tokens or not near else math.inf, size, near, tokens, far)
