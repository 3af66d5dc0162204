"""Finds the tokens that a user's parser allows, by a walk of the prefix tree.

The kernel asks each distinct place once for each byte, and keeps a table for it. That is quick where places
repeat. Where each node has a place of its own, as when a parser keeps its text, a plain loop is quicker.
"""

from __future__ import annotations

from array import array
from collections.abc import Hashable
from weakref import WeakValueDictionary

import numpy as np

from lmfe_heal.kernel import Buffer, suffixes_below
from lmfe_heal.parsers.characters.position import Position
from lmfe_heal.parsers.engine.dfa import DfaState, Row
from lmfe_heal.parsers.engine.tables import current_tables
from lmfe_heal.parsers.engine.tokens import Split, TokenTree

_CLASSES = bytes(range(256))
_TRIAL = 300
"""New places in a walk, after which most of its moves must lead to known ones."""


class _FewRepeats(Exception):
    pass


class Walks:
    """The masks of one parser of the user's."""

    def __init__(self) -> None:
        self._states: WeakValueDictionary[Hashable, _Alike] = WeakValueDictionary()
        self._moves = self._new = 0  # Threads that race on these only change which loop is used.

    def split(self, position: Position, tree: TokenTree, followers: bytes | None) -> Split:
        """It leaves out the tokens before which the parser may end."""
        self._moves = self._new = 0
        state, tables = self.state_of(position, followers, True), current_tables()
        split: Split | None = tables.others.get((state, tree))
        if split is not None:
            return split
        try:
            return tree.split(state)
        except _FewRepeats:
            split = tree.search(_plain_walk, position, followers or bytes(256))
        return tables.keep(tables.others, (state, tree), split, sum(map(len, split[0])))

    def state_of(self, position: Position, followers: bytes | None, is_first: bool = False) -> _Alike:
        is_first = is_first and followers is not None and position.can_end()
        key = position.mask_key(), followers, is_first
        self._moves += 1
        state = self._states.get(key)
        if state is None:
            self._new += 1
            state = self._states[key] = _Alike(position, self, followers, is_first)
        return state

    def check_repeats(self) -> None:
        if self._new > _TRIAL and 5 * self._new > 4 * self._moves:
            raise _FewRepeats


class _Alike(DfaState):
    """Stands for all positions with one mask. It is its own table of targets."""

    __slots__ = ("_position", "_walks", "_wanted", "followers", "label")

    may_end_anywhere = True

    def __init__(self, position: Position, walks: Walks, followers: bytes | None, is_first: bool) -> None:
        self.known_row = None
        self._position = position
        self._walks = walks
        self._wanted = followers
        self.label = (followers and not is_first and position.can_end()) or None
        self.followers = self.label and followers

    def row(self) -> Row:
        return _CLASSES, self

    def __getitem__(self, byte: int) -> DfaState | None:
        following = self._position.after(byte)
        if following is None:
            return None
        self._walks.check_repeats()
        return self._walks.state_of(following, self._wanted)


def _plain_walk(
    nodes: Buffer, tokens: Buffer, initials: bytes | None, start: Position, followers: bytes
) -> tuple[bytes, bytes]:
    """Gives ids and suffixes. `kernel.twin` has the arrays' layout."""
    fields, ids = memoryview(nodes).cast("B").cast("i"), memoryview(tokens).cast("B").cast("i")
    inside, suffixes = array("i"), bytearray()
    path: list[tuple[Position, int]] = [(start, 0)]  # Each with the byte that led to it.
    node, end, is_followed = 1, fields[1], 1 in followers
    while node < end:
        head, past, first = fields[3 * node : 3 * node + 3]
        depth, byte, own = head >> 8, head & 255, ids[first : fields[3 * node + 5]]
        del path[depth:]
        if depth == 1 and initials is not None and not initials[byte]:
            node = past
            continue
        position = path[-1][0]
        # Nearly half of the nodes are leaves, after which nothing is asked of the parser.
        is_last = past == node + 1 and byte < 0x80
        following = (position if position.allows(byte) else None) if is_last else position.after(byte)
        if following is not None:
            inside.extend(own)
            path.append((following, byte))
            node += 1
            continue
        for size in range(1, depth) if is_followed else ():
            if followers[path[size + 1][1] if size + 1 < depth else byte] and path[size][0].can_end():
                here = array("i", [field for token in own for field in (token, 0)]).tobytes()
                pairs = np.frombuffer(here + suffixes_below(nodes, tokens, node), np.int32).reshape(-1, 2)
                suffixes += (pairs + np.array([0, depth - size], np.int32)).tobytes()
        node = past
    return inside.tobytes(), bytes(suffixes)
