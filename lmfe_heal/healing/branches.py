"""The token sequences in which a mode lets the model write the pending bytes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lmfe_heal.errors import DeadEndError, LimitError
from lmfe_heal.vocabulary import Vocabulary, table_of

Ids = NDArray[np.int32]
Path = tuple[int, ...]

MOST_SPELLED_BYTES = 8192
"""Only a mode such as r5000 rolls back more."""


def as_ids(tokens: Sequence[int] = ()) -> Ids:
    return np.array(tokens, np.int32)


@dataclass(eq=False)
class Branch:
    """A place in the pending bytes, and the tokens that may come there."""

    leaves: Ids = field(default_factory=as_ids)
    """Tokens that write all that is left, and perhaps more."""

    inner: dict[int, Branch] = field(default_factory=dict)
    """Tokens that write a part of it, and where each leads."""


def single_step(pending: bytes, vocabulary: Vocabulary) -> Branch:
    """The tokens that cover all the pending bytes."""
    return Branch(as_ids(table_of(vocabulary).tree.starting_with(pending)))


def every_spelling(pending: bytes, vocabulary: Vocabulary) -> Branch:
    """Every way to write the pending bytes. Ways that meet at an offset share its branch."""
    if len(pending) > MOST_SPELLED_BYTES:
        raise LimitError(
            "healing rolls back too much to list its spellings; use a mode that rolls back less",
            limit="spelled_bytes",
            value=MOST_SPELLED_BYTES,
        )
    tree, reach = table_of(vocabulary).tree, longest_piece(vocabulary) + 1
    branches: dict[int, Branch] = {}
    for offset in reversed(range(len(pending))):
        ahead = pending[offset : offset + reach]
        branch = single_step(ahead, vocabulary)
        for token in tree.prefixes_of(ahead):
            if following := branches.get(offset + len(table_of(vocabulary).piece(token) or b"")):
                branch.inner[token] = following
        if branch.inner or branch.leaves.size:
            branches[offset] = branch
    if 0 not in branches:
        raise DeadEndError(expected=f"the pending bytes {pending[:80]!r}")
    return branches[0]


def longest_piece(vocabulary: Vocabulary) -> int:
    return int(np.diff(np.frombuffer(table_of(vocabulary).tree.offsets, np.int32)).max(initial=0))
