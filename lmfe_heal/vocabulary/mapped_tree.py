"""A prefix tree whose arrays lie in a cache file that processes share."""

from __future__ import annotations

import mmap
import os
import weakref
from collections.abc import Callable
from itertools import pairwise
from typing import Any, BinaryIO, TypeVar

from lmfe_heal import kernel
from lmfe_heal.vocabulary.tree import PrefixTree

T = TypeVar("T")


class MappedTree(PrefixTree):
    """Trusts what it reads only if the file is unchanged afterwards.

    We only ever replace or remove a cache file, which leaves a mapping whole. But another program may write
    into it or cut it short, even during a read. The kernel survives that, and we then build the same tree
    from our own copy of the pieces and read again.
    """

    def __init__(
        self,
        text: bytes,
        offsets: bytes,
        file: BinaryIO,
        checked: tuple[int, int, int],
        *,
        start: int,
        sizes: tuple[int, int],
    ) -> None:
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self._checked = checked
        self._rebuilt: PrefixTree | None = None
        size = checked[0]
        if kernel.IS_NATIVE:
            self._whole = memoryview(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ))
        else:  # Python alone can't survive a file that is cut short, so it takes a copy.
            file.seek(0)
            self._whole = memoryview(file.read(size))
        middle = start + sizes[0]
        super().__init__(text, offsets, self._whole[start:middle], self._whole[middle : middle + sizes[1]])

    def read(self, loop: Callable[..., T], *arguments: Any) -> T:
        if self._rebuilt is None:
            try:
                result = kernel.shielded(self._whole, loop, self._arrays + arguments)
            except IndexError:
                pass
            except Exception:
                if self._is_unchanged():
                    raise
            else:
                if self._is_unchanged():
                    return result
            bounds = pairwise(memoryview(self.offsets).cast("i"))
            self._rebuilt = PrefixTree.build([self.text[start:end] for start, end in bounds])
        return self._rebuilt.read(loop, *arguments)

    def _is_unchanged(self) -> bool:
        try:
            return kernel.stamp(self._descriptor) == self._checked
        except OSError:  # A network file system has dropped the file.
            return False
