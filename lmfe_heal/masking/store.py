"""What the token trees of one vocabulary share."""

from __future__ import annotations

from array import array
from typing import Any, TypeVar

import numpy as np

from lmfe_heal import kernel
from lmfe_heal.caching import charge
from lmfe_heal.parsers.metering import check_time
from lmfe_heal.parsers.tokens import Tokens

V = TypeVar("V")

_ENTRY_SIZE = 1000


class Store:
    """Entries live in their users' own dicts, where a hit costs one look-up."""

    def __init__(self, text: bytes, offsets: bytes, words: int) -> None:
        self.text = text
        self.offsets = offsets
        self.words = words
        self.residuals: dict[bytes, Any] = {}

    def keep(self, table: dict[Any, V], key: object, value: V, size: int = 0) -> V:
        charge(size + _ENTRY_SIZE)
        check_time()
        table[key] = value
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
