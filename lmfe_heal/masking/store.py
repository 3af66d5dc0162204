"""What the token trees of one vocabulary share, and the bound on what they keep."""

from __future__ import annotations

from array import array
from collections import deque
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from lmfe_heal import kernel
from lmfe_heal.parsers.tokens import Tokens

V = TypeVar("V")

CAPACITY = 64 << 20
"""Bytes of masks and residual trees kept for each vocabulary."""

# An entry's own objects, and the lexeme states that its key keeps alive. It is set high so as to bound
# their number too, as a full collection stops to scan them all.
_ENTRY_OVERHEAD = 12_000


class Store:
    """Entries live in their users' own dicts, where a hit costs one look-up. The oldest go first."""

    def __init__(self, text: kernel.Buffer, offsets: kernel.Buffer, words: int) -> None:
        self.text = text
        self.offsets = offsets
        self.words = words
        self.residuals: dict[bytes, Any] = {}
        self._entries: deque[tuple[dict[Any, Any], object, int]] = deque()
        self._size = 0
        self._lock = Lock()

    def keep(self, table: dict[Any, V], key: object, value: V, size: int = 0) -> V:
        size += _ENTRY_OVERHEAD
        with self._lock:
            table[key] = value
            self._entries.append((table, key, size))
            self._size += size
            while self._size > CAPACITY and self._entries:
                old_table, old_key, old_size = self._entries.popleft()
                self._size -= old_size
                old_table.pop(old_key, None)
        return value

    def tokens(self, ids: bytes) -> Tokens:
        """The ids in whichever form is quicker to write into a row."""
        if len(ids) > self.words:
            return (kernel.Bitmask(kernel.pack(ids, self.words)),)
        return (ids,) if ids else ()

    def without(self, tokens: Tokens, ids: bytes) -> Tokens:
        if not tokens or not ids:
            return tokens
        (part,) = tokens
        if not isinstance(part, kernel.Bitmask):
            unwanted = set(memoryview(ids).cast("i"))
            return self.tokens(
                array("i", [id_ for id_ in memoryview(part).cast("i") if id_ not in unwanted]).tobytes()
            )
        bits = np.frombuffer(part, np.uint32) & ~np.frombuffer(kernel.pack(ids, self.words), np.uint32)
        return (kernel.Bitmask(bits),) if bits.any() else ()

    def spell(self, suffixes: bytes) -> list[tuple[int, bytes]]:
        """Each suffix's token and bytes."""
        ends, pairs = memoryview(self.offsets).cast("B").cast("i")[1:], memoryview(suffixes).cast("i")
        sizes = zip(pairs[::2], pairs[1::2], strict=True)
        return [(token, bytes(self.text[ends[token] - size : ends[token]])) for token, size in sizes]
