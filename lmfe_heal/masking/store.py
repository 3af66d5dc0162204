"""What the token trees of one vocabulary share."""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lmfe_heal import kernel
from lmfe_heal.caching import Cache
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.engine.tokens import Tokens
from lmfe_heal.parsers.metering import check_time
from lmfe_heal.vocabulary import Vocabulary

V = TypeVar("V")
Ids = NDArray[np.int32]

_ENTRY_SIZE = 1000
_BATCH_SIZE = 1 << 20


def word_count(vocabulary: Vocabulary) -> int:
    """The length of a bitmask."""
    return (len(vocabulary) + 31) // 32


def ids_in(tokens: Tokens, words: int) -> Ids:
    """Ascending."""
    row = np.empty(words, np.int32)
    kernel.fill(row, words, tokens)
    bits = np.unpackbits(row.astype("<i4", copy=False).view(np.uint8), bitorder="little")
    return np.flatnonzero(bits.view(np.bool_)).astype(np.int32)


class _Batch(Cache):
    """Entries of about one age, which are evicted together."""

    def __init__(self) -> None:
        self.tables: list[dict[Any, Any]] = []
        self.keys: list[Hashable] = []

    def clear(self) -> None:
        tables, keys, self.tables, self.keys = self.tables, self.keys, [], []
        for table, key in zip(tables, keys, strict=False):
            table.pop(key, None)


class Store:
    """It must not keep its vocabulary alive. Entries live in their users' dicts, for a quick look-up."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.text, self.offsets = vocabulary._tree.text, vocabulary._tree.offsets
        self.size, self.words = len(vocabulary), word_count(vocabulary)
        self.special_ids, self.end_ids = vocabulary.special_tokens, vocabulary.eos_token_ids
        self.residuals: dict[bytes, Any] = {}
        self._places: dict[bytes, NDArray[np.intp]] = {}
        self._batches = [_Batch()]

    @cached_property
    def longest(self) -> int:
        """The bytes of the longest token."""
        return int(np.diff(np.frombuffer(self.offsets, np.int32)).max(initial=0))

    @cached_property
    def characters(self) -> Ids:
        """How many characters begin in each token. Zero for one with a backslash, which may be an escape."""
        text, offsets = np.frombuffer(self.text, np.uint8), np.frombuffer(self.offsets, np.int32)
        begun, backslashes = (
            np.diff(np.append(0, np.cumsum(marks))[offsets]) for marks in (text & 0xC0 != 0x80, text == 0x5C)
        )
        return np.where(backslashes, 0, begun).astype(np.int32)

    def places_of(self, wanted: bytes) -> NDArray[np.intp]:
        """Where in `text` these bytes stand."""
        places = self._places.get(wanted)
        if places is None:
            places = np.flatnonzero(np.isin(np.frombuffer(self.text, np.uint8), list(wanted)))
            self.keep(self._places, wanted, places, places.nbytes)
        return places

    def keep(self, table: dict[Any, Any], key: Hashable, value: V, size: int = 0) -> V:
        batch = self._batches[-1]
        if batch.size > _BATCH_SIZE:
            batch = _Batch()
            self._batches = [*[each for each in self._batches if each.size], batch]
        batch.charge(size + _ENTRY_SIZE)
        batch.tables.append(table)
        batch.keys.append(key)
        value = table.setdefault(key, value)
        check_time()
        return value

    def tokens(self, ids: bytes) -> Tokens:
        """The ids in whichever form is quicker to write into a row."""
        if len(ids) > self.words:
            return (kernel.Bitmask(kernel.pack(ids, self.words)),)
        return (ids,) if ids else ()

    def joined(self, parts: Iterable[bytes]) -> Tokens:
        """The union, in few parts. Bitmasks stay apart, as they are shared."""
        bitmasks: dict[int, bytes] = {}
        lists: dict[bytes, None] = {}
        for part in parts:
            if type(part) is bytes:
                lists[part] = None
            else:
                bitmasks[id(part)] = part
        return (*bitmasks.values(), *self.tokens(b"".join(lists)))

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
