"""A prefix tree whose arrays lie in a cache file that processes share."""

from __future__ import annotations

import mmap
import os
import weakref
from itertools import pairwise
from typing import BinaryIO

from lmfe_heal.kernel import Buffer
from lmfe_heal.vocabulary.tree import PrefixTree


class MappedTree(PrefixTree):
    """Ask for `nodes` and `tokens` at each use, and never keep them.

    We only ever replace or remove a cache file, which leaves a mapping whole. But another program may write
    into it or cut it short, and then the mapping gives wrong bytes or kills the process. So each request
    looks at the file first, and if that has changed, we build the same tree from our own copy of the pieces.
    """

    def __init__(
        self,
        text: bytes,
        offsets: bytes,
        file: BinaryIO,
        checked: os.stat_result,
        *,
        start: int,
        sizes: tuple[int, int],
    ) -> None:
        view = memoryview(mmap.mmap(file.fileno(), checked.st_size, access=mmap.ACCESS_READ))
        middle = start + sizes[0]
        arrays = view[start:middle], view[middle : middle + sizes[1]]
        self._mapping: _Mapping
        vars(self).update(text=text, offsets=offsets, _mapping=_Mapping(file, checked, arrays))

    def arrays(self) -> tuple[Buffer, Buffer]:
        return self._mapping.arrays(self.text, self.offsets)

    @property
    def nodes(self) -> Buffer:
        return self.arrays()[0]

    @property
    def tokens(self) -> Buffer:
        return self.arrays()[1]


class _Mapping:
    def __init__(self, file: BinaryIO, checked: os.stat_result, arrays: tuple[Buffer, Buffer]) -> None:
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self._checked = checked.st_size, checked.st_mtime_ns
        self._mapped = arrays
        self._rebuilt: tuple[Buffer, Buffer] | None = None

    def arrays(self, text: Buffer, offsets: Buffer) -> tuple[Buffer, Buffer]:
        if self._rebuilt is None:
            if self._is_unchanged():
                return self._mapped
            bounds = pairwise(memoryview(offsets).cast("i"))
            tree = PrefixTree.build([bytes(text[start:end]) for start, end in bounds])
            self._rebuilt = tree.nodes, tree.tokens
        return self._rebuilt

    def _is_unchanged(self) -> bool:
        try:
            status = os.fstat(self._descriptor)
        except OSError:  # A network file system has dropped the file.
            return False
        return (status.st_size, status.st_mtime_ns) == self._checked
