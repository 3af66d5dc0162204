"""The prefix tree over a vocabulary's bytes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from lmfe_heal import kernel
from lmfe_heal.kernel import Buffer


@dataclass(frozen=True, eq=False)
class PrefixTree:
    """Four flat buffers, so that a file can hold them as they are. `kernel.twin` gives their layout."""

    text: Buffer
    offsets: Buffer
    nodes: Buffer
    tokens: Buffer

    @classmethod
    def build(cls, pieces: Sequence[bytes | None]) -> PrefixTree:
        text, offsets, suffixes = kernel.concatenate(tuple(pieces))
        return cls(text, offsets, *kernel.build_tree(text, offsets, suffixes))

    def arrays(self) -> tuple[Buffer, Buffer]:
        """`nodes` and `tokens`. Ask at each use, as a tree that lies in a file may have to replace them."""
        return self.nodes, self.tokens

    def prefixes_of(self, data: bytes) -> list[int]:
        """The tokens that are a prefix of `data`, itself included, shortest first."""
        passed, _ = kernel.descend(self.nodes, self.tokens, (data,), 0)
        return memoryview(passed).cast("i").tolist()

    def starting_with(self, data: bytes) -> Sequence[int]:
        """The tokens that begin with `data`, itself included, in the order of their bytes."""
        node = kernel.find_node(self.nodes, data)
        if node < 0:
            return ()
        fields = memoryview(self.nodes).cast("B").cast("i")
        past = fields[3 * node + 1]
        return memoryview(self.tokens).cast("B").cast("i")[fields[3 * node + 2] : fields[3 * past + 2]]
