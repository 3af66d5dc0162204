"""Finds the tokens that a user's parser allows, by a walk of the prefix tree.

The kernel asks each distinct place once for each byte, and keeps a table for it. That is quick where places
repeat. Where each node has a place of its own, as when a parser keeps its text, a plain loop is quicker.
"""

from __future__ import annotations

from array import array
from collections.abc import Hashable
from weakref import WeakValueDictionary

import numpy as np

from lmfe_heal import caching
from lmfe_heal.kernel import Buffer, suffixes_below
from lmfe_heal.masking.token_tree import TokenTree, _residual
from lmfe_heal.parsers import tokens as protocol
from lmfe_heal.parsers.characters.position import Position
from lmfe_heal.parsers.lexeme import Lexeme, Row

Split = tuple[protocol.Tokens, protocol.TokenTree | None]
"""The tokens that the parser reads to their end, and what is left of others where it may end in them."""

_CLASSES = bytes(range(256))
_TRIAL = 300
"""New places in a walk, after which most of its moves must lead to known ones."""


class _FewRepeats(Exception):
    pass


class Walks:
    """The masks of one parser of the user's."""

    def __init__(self) -> None:
        self._lexemes: WeakValueDictionary[Hashable, _Alike] = WeakValueDictionary()
        self._plain: dict[tuple[_Alike, TokenTree, bytes], Split] = {}
        self._moves = self._new = 0  # Threads that race on these only change which loop is used.
        caching.track(self)

    def forget(self) -> None:
        self._plain = {}

    def split(self, position: Position, tree: TokenTree, followers: bytes) -> Split:
        self._moves = self._new = 0
        lexeme = self.lexeme_of(position)
        split = self._plain.get((lexeme, tree, followers))
        if split is not None:
            return split
        try:
            return tree.split_anywhere(lexeme, 0, None, followers)
        except _FewRepeats:
            pass
        ids, suffixes = tree._read(_plain_walk, position, followers)
        split = tree._store.tokens(ids), _residual(tree._store, suffixes) if suffixes else None
        caching.charge(1000 + sum(map(len, split[0])))
        return self._plain.setdefault((lexeme, tree, followers), split)

    def lexeme_of(self, position: Position) -> _Alike:
        key = position.mask_key()
        self._moves += 1
        lexeme = self._lexemes.get(key)
        if lexeme is None:
            self._new += 1
            lexeme = self._lexemes[key] = _Alike(position, self)
        return lexeme

    def check_repeats(self) -> None:
        if self._new > _TRIAL and 5 * self._new > 4 * self._moves:
            raise _FewRepeats


class _Alike(Lexeme):
    """Stands for all positions with one mask. It is its own table of targets."""

    __slots__ = ("_position", "_walks")

    def __init__(self, position: Position, walks: Walks) -> None:
        self.known_row = None
        self._position = position
        self._walks = walks

    @property
    def label(self) -> Hashable:  # type: ignore[override]
        return self._position.can_end() or None

    def row(self) -> Row:
        return _CLASSES, self

    def __getitem__(self, byte: int) -> Lexeme | None:
        following = self._position.after(byte)
        if following is None:
            return None
        self._walks.check_repeats()
        return self._walks.lexeme_of(following)


def _plain_walk(nodes: Buffer, tokens: Buffer, start: Position, followers: bytes) -> tuple[bytes, bytes]:
    """Gives ids and suffixes. `kernel.twin` has the arrays' layout."""
    fields, ids = memoryview(nodes).cast("B").cast("i"), memoryview(tokens).cast("B").cast("i")
    inside, suffixes = array("i"), bytearray()
    path: list[tuple[Position, int]] = [(start, 0)]  # Each with the byte that led to it.
    node, end, is_followed = 1, fields[1], 1 in followers
    while node < end:
        head, past, first = fields[3 * node : 3 * node + 3]
        depth, byte, own = head >> 8, head & 255, ids[first : fields[3 * node + 5]]
        del path[depth:]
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
