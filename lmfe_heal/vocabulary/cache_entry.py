"""One vocabulary as a file that can be mapped into memory.

The file is a checksum of all that follows, five sizes, and five parts: the tree's nodes and tokens, the
pieces' offsets and text, and a JSON summary. The arrays come first, which keeps them aligned.
"""

from __future__ import annotations

import json
import struct
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from lmfe_heal.kernel import Buffer, stamp
from lmfe_heal.vocabulary.mapped_tree import MappedTree
from lmfe_heal.vocabulary.pieces import PieceTable
from lmfe_heal.vocabulary.settings import MAX_TOKEN_ID
from lmfe_heal.vocabulary.tree import PrefixTree

FORMAT = f"lmfe-heal vocabulary 2 {sys.byteorder}".encode()
"""Count this up when the file's layout, the tree's layout or what any reader gives changes."""

_CHECKSUM = struct.Struct("<Q")
_SIZES = struct.Struct("<5Q")
_HEADER_SIZE = _CHECKSUM.size + _SIZES.size
_NODE_SIZE = 12
_CHUNK_SIZE = 2**16


class Summary(NamedTuple):
    source: str
    head: tuple[int, str] | None
    """For a GGUF file, whose key covers only its start: the size and the digest of its metadata."""
    special_tokens: dict[str, int]
    eos_token_ids: Sequence[int]
    lists_every_id: bool
    has_encoder: bool


def serialise(path: Path, summary: Summary, tree: PrefixTree) -> list[Buffer]:
    parts = [*tree.arrays(), tree.offsets, tree.text, json.dumps(summary).encode()]
    body = [_SIZES.pack(*map(len, parts)), *parts]
    return [_CHECKSUM.pack(_checksum(path, body)), *body]


def read(path: Path) -> tuple[Summary, PieceTable] | None:
    """None if the file is missing, or is in any way not what was written under this name."""
    with suppress(OSError, ValueError, TypeError, AttributeError, RecursionError, struct.error):
        if path.is_file():
            with path.open("rb") as file:
                return _read(path, file)
    return None


def _read(path: Path, file: BinaryIO) -> tuple[Summary, PieceTable] | None:
    file_size, _, _ = checked = stamp(file.fileno())
    [checksum] = _CHECKSUM.unpack(file.read(_CHECKSUM.size))
    sizes = _SIZES.unpack(packed_sizes := file.read(_SIZES.size))
    if _HEADER_SIZE + sum(sizes) != file_size:
        return None
    nodes_size, *other_sizes = sizes
    # Checked by reading: to touch a mapping while someone truncates its file would kill the process.
    so_far = _checksum(path, chain([packed_sizes], _chunks(file, nodes_size)))
    tokens, offsets, text, facts = parts = list(map(file.read, other_sizes))
    for part in parts:
        so_far = zlib.crc32(part, so_far)
    if so_far != checksum or nodes_size % _NODE_SIZE:
        return None
    summary = Summary(*json.loads(facts))
    if not (_indexes_fit(tokens, offsets, text) and _is_well_formed(summary)):
        return None
    tree = MappedTree(text, offsets, file, checked, start=_HEADER_SIZE, sizes=(nodes_size, len(tokens)))
    return summary, PieceTable(text, offsets, tree=tree)


def _indexes_fit(tokens: bytes, offsets: bytes, text: bytes) -> bool:
    """Anyone can write a checksum. The nodes are many, so the kernel checks those as it meets them."""
    bounds = np.frombuffer(offsets, np.uint32)
    ascends = len(bounds) > 0 and bounds[-1] == len(text) and not (bounds[1:] < bounds[:-1]).any()
    return bool(ascends and np.frombuffer(tokens, np.uint32).max(initial=0) < len(bounds) - 1)


def _is_well_formed(summary: Summary) -> bool:
    head_size, _ = (0, "") if summary.head is None else summary.head
    ids = [*summary.special_tokens.values(), *summary.eos_token_ids]
    return (
        isinstance(summary.source, str)
        and type(head_size) is int
        and 0 <= head_size < 2**32
        and all(type(token) is int and 0 <= token <= MAX_TOKEN_ID for token in ids)
    )


def _chunks(file: BinaryIO, size: int) -> Iterator[bytes]:
    return (file.read(min(_CHUNK_SIZE, size - done)) for done in range(0, size, _CHUNK_SIZE))


def _checksum(path: Path, parts: Iterable[Buffer]) -> int:
    """It covers the name, so that a whole entry copied over another is found out too."""
    checksum = zlib.crc32(FORMAT + path.name.encode())
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum
