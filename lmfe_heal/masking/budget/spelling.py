"""The fewest tokens that spell an ending."""

from __future__ import annotations

import math
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from lmfe_heal.parsers.metering import charge, check_time
from lmfe_heal.vocabulary import Vocabulary


class Witness(NamedTuple):
    """Tokens that finish the output, as a linked list."""

    cost: float
    token: int = -1
    rest: Any = None

    def after(self, token: int) -> Witness:
        """The same, with one more token in front."""
        return Witness(self.cost + 1, token, self)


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


class Ending:
    """The text that finishes an output. It keeps only what a token from further ahead can reach into."""

    __slots__ = ("size", "start", "witnesses")

    def __init__(self, size: float, start: bytes, witnesses: list[Witness]) -> None:
        self.size = size
        self.start = start
        self.witnesses = witnesses
        """The best tokens from each offset in `start`, its end included."""

    def after_text(self, text: bytes, vocabulary: Vocabulary) -> Ending:
        reach = traits_of(vocabulary).longest_piece
        check_time()
        charge(9 * reach + 100 * len(text))
        prefixes_of, piece = vocabulary._tree.prefixes_of, vocabulary._piece
        start, witnesses = text + self.start, [UNSPELLABLE] * len(text) + self.witnesses
        for offset in reversed(range(len(text))):
            best, first = UNSPELLABLE, -1
            for token in prefixes_of(start[offset:]):
                rest = witnesses[offset + len(piece(token) or b"")]
                if rest.cost <= best.cost:
                    best, first = rest, token
            witnesses[offset] = best.after(first)
        return Ending(self.size + len(text), start[:reach], witnesses[: reach + 1])

    def after_special(self, token: int) -> Ending:
        return Ending(self.size + 1, b"", [self.witnesses[0].after(token)])


NOTHING = Ending(0, b"", [FINISHED])
TOO_LONG = Ending(math.inf, b"", [UNSPELLABLE])
