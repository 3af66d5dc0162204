"""The prefix tree over a vocabulary's bytes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from lmfe_heal import kernel
from lmfe_heal.kernel import Buffer

T = TypeVar("T")


class PrefixTree:
    """Four flat buffers, so that a file can hold them as they are. `kernel.twin` gives their layout."""

    def __init__(self, text: bytes, offsets: bytes, nodes: Buffer, tokens: Buffer) -> None:
        self.text = text
        self.offsets = offsets
        self._arrays = nodes, tokens

    @classmethod
    def build(cls, pieces: Sequence[bytes | None]) -> PrefixTree:
        text, offsets, suffixes = kernel.concatenate(tuple(pieces))
        return cls(text, offsets, *kernel.build_tree(text, offsets, suffixes))

    def read(self, loop: Callable[..., T], *arguments: Any) -> T:
        """Gives `loop(nodes, tokens, *arguments)`. The loop may be run twice, and must keep neither array."""
        return loop(*self._arrays, *arguments)

    def arrays(self) -> tuple[bytes, bytes]:
        """`nodes` and `tokens` to keep. A tree that lies in a file has to copy them."""
        return self.read(lambda nodes, tokens: (bytes(nodes), bytes(tokens)))

    def prefixes_of(self, data: bytes) -> list[int]:
        """The tokens that are a prefix of `data`, itself included, shortest first."""
        passed, _ = self.read(kernel.descend, (data,), 0)
        return memoryview(passed).cast("i").tolist()

    def starting_with(self, data: bytes) -> Sequence[int]:
        """The tokens that begin with `data`, itself included, in the order of their bytes."""
        return memoryview(self.read(kernel.tokens_below, data)).cast("i")
