"""The kernel in plain Python: the definition of each loop, its oracle, and the fallback.

Every array is of native int32.

- `text` holds all pieces end to end, and piece `t` is `text[offsets[t]:offsets[t + 1]]`.
- `suffixes` are pairs (token, n), each standing for the last n bytes of that token.
- `nodes` are triples (depth * 256 + byte, past, first) in depth-first order, then one closing triple.
  `past` is the node after the subtree. A node's own tokens are `tokens[first:]`, up to the next
  node's `first`, so a subtree's tokens are one range too. Node 0 is the root.

A tree that holds an index out of range raises `IndexError`, or gives a wrong answer, but does no harm.
"""

import os
from array import array
from collections.abc import Callable
from itertools import accumulate
from mmap import mmap
from typing import Any, Protocol, TypeVar

import numpy as np

Buffer = bytes | bytearray | memoryview | mmap
T = TypeVar("T")


class Bitmask(bytes):
    """A set of tokens as bits, where plain bytes would be an array of ids."""

    __slots__ = ()


class Automaton(Protocol):
    """A state as the kernel sees it. `parsers.engine.dfa.DfaState` explains the members."""

    @property
    def followers(self) -> bytes | None: ...
    @property
    def counts(self) -> bool: ...
    def row(self) -> tuple[bytes, Any]: ...


def _ints(buffer: Buffer) -> memoryview:
    return memoryview(buffer).cast("B").cast("i")


def concatenate(pieces: tuple[bytes | None, ...]) -> tuple[bytes, bytes, bytes]:
    """Gives `text`, `offsets`, and the `suffixes` that stand for all whole pieces."""
    texts = [piece or b"" for piece in pieces]
    whole = [field for token, piece in enumerate(texts) if piece for field in (token, len(piece))]
    offsets = array("i", accumulate(map(len, texts), initial=0))
    return b"".join(texts), offsets.tobytes(), array("i", whole).tobytes()


def build_tree(text: bytes, offsets: bytes, suffixes: Buffer) -> tuple[bytes, bytes]:
    """Gives the `nodes` and `tokens` of the tree over `suffixes`."""
    ends, pairs = _ints(offsets)[1:], _ints(suffixes)
    entries = sorted(
        (bytes(text[ends[token] - size : ends[token]]), token)
        for token, size in zip(pairs[::2], pairs[1::2], strict=True)
    )
    nodes = array("i", [0, 0, 0])
    path, previous = [0], b""
    for index, (word, _) in enumerate(entries):
        while not word.startswith(previous):
            previous = previous[:-1]
            nodes[3 * path.pop() + 1] = len(nodes) // 3
        for depth in range(len(previous), len(word)):
            path.append(len(nodes) // 3)
            nodes.extend(((depth + 1) * 256 + word[depth], 0, index))
        previous = word
    for node in path:
        nodes[3 * node + 1] = len(nodes) // 3
    nodes.extend((0, 0, len(entries)))
    return nodes.tobytes(), array("i", [token for _, token in entries]).tobytes()


def _past(fields: memoryview, node: int) -> int:
    past = fields[3 * node + 1]
    if not node < past < len(fields) // 3:
        raise IndexError("the prefix tree holds an index out of range")
    return past


def _child(fields: memoryview, parent: int, byte: int) -> int:
    node, past = parent + 1, _past(fields, parent)
    while node < past and fields[3 * node] & 255 != byte:
        node = _past(fields, node)
    return node if node < past else -1


def tokens_below(nodes: Buffer, tokens: Buffer, word: bytes) -> bytes:
    """The tokens that begin with `word`."""
    fields, node = _ints(nodes), 0
    for byte in word:
        node = _child(fields, node, byte)
        if node < 0:
            return b""
    return _ints(tokens)[fields[3 * node + 2] : fields[3 * _past(fields, node) + 2]].tobytes()


def descend(
    nodes: Buffer, tokens: Buffer, words: tuple[bytes, ...], start: int
) -> tuple[bytes, list[tuple[int, int]]]:
    """Follows each of the sorted `words` from its byte `start`.

    Gives the tokens passed on the way, and (index, node) for each word that longer tokens go on from.
    """
    fields, ids = _ints(nodes), _ints(tokens)
    passed, visited, overrun = array("i"), set(), []
    for index, word in enumerate(words):
        node = 0
        for byte in word[start:]:
            node = _child(fields, node, byte)
            if node < 0:
                break
            if node not in visited:
                visited.add(node)
                passed.extend(ids[fields[3 * node + 2] : fields[3 * node + 5]])
        if node >= 0 and fields[3 * node + 1] > node + 1:
            overrun.append((index, node))
    return passed.tobytes(), overrun


def _suffixes(fields: memoryview, ids: memoryview, first: int, past: int, depth: int) -> bytes:
    pairs = array("i")
    for node in range(first, past):
        for token in ids[fields[3 * node + 2] : fields[3 * node + 5]]:
            pairs.extend((token, (fields[3 * node] >> 8) - depth))
    return pairs.tobytes()


def suffixes_below(nodes: Buffer, tokens: Buffer, node: int) -> bytes:
    """What is left of each token that goes on past `node`."""
    fields = _ints(nodes)
    return _suffixes(fields, _ints(tokens), node + 1, _past(fields, node), fields[3 * node] >> 8)


def walk(
    nodes: Buffer, tokens: Buffer, start: Automaton, counted: bool
) -> tuple[bytes, bytes, list[tuple[Any, int, bytes, bytes]], list[Any], bytes]:
    """Runs an automaton over the whole tree.

    Gives the tokens that it reads to their end; as suffixes, those of them after which it may end;
    and the exits: (state, count, bytes read, suffixes left) wherever a follower of that state comes
    next, except before a token's first byte. If `counted`, it also gives a list of states and, for each
    token read to its end, the pair (index into that list, count).
    """
    fields, ids = _ints(nodes), _ints(tokens)
    inside, closers, ends = array("i"), bytearray(), array("i")
    exits: list[tuple[Any, int, bytes, bytes]] = []
    numbers: dict[Automaton, int] = {}
    path = [(start, 0, b"")]
    node, past = 1, _past(fields, 0)
    while node < past:
        depth, byte = divmod(fields[3 * node], 256)
        del path[depth:]
        state, count, head = path[-1]
        if head and state.followers is not None and state.followers[byte]:
            rest = _suffixes(fields, ids, node, _past(fields, node), depth - 1)
            if exits and exits[-1][2] == head:
                rest = exits.pop()[3] + rest
            exits.append((state, count, head, rest))
        classes, targets = state.row()
        target = targets[classes[byte]]
        if target is None:
            node = _past(fields, node)
            continue
        count += target.counts
        path.append((target, count, head + bytes((byte,))))
        own = ids[fields[3 * node + 2] : fields[3 * node + 5]]
        inside.extend(own)
        if target.followers is not None:
            closers += _suffixes(fields, ids, node, node + 1, 0)
        if counted:
            ends.extend((numbers.setdefault(target, len(numbers)), count) * len(own))
        node += 1
    return inside.tobytes(), bytes(closers), exits, list(numbers), ends.tobytes()


def shielded(mapping: Buffer, loop: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    """Gives `loop(*arguments)`.

    In C, if the file behind the whole of a `mapping` is cut short meanwhile, the mapping turns to zeros and
    this raises `IndexError`, where the process would have been killed. Python can't do that.
    """
    return loop(*arguments)


def stamp(descriptor: int) -> tuple[int, int, int]:
    """Changes when the file does. A writer can set the time of modification back, but not that of change."""
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def pack(ids: Buffer, words: int) -> bytes:
    """The bitmask of `ids`, that many words long."""
    bits = np.zeros(32 * words, np.bool_)
    bits[np.frombuffer(ids, np.int32)] = True
    return np.packbits(bits, bitorder="little").view("<u4").astype(np.uint32).tobytes()


def fill(row: Any, words: int, parts: tuple[bytes, ...]) -> None:
    """Overwrites `row`, of `words` words or more, with the union of `parts`: bitmasks and arrays of ids."""
    view = memoryview(row)
    flat = view.c_contiguous and view.shape and view.shape[-1] * 4 == view.nbytes
    if view.readonly or not flat or view.itemsize != 4 or view.format.lstrip("@=<") not in "iIlL":
        raise TypeError("the row must be a writable, contiguous row of int32")
    if view.nbytes < 4 * words:
        raise ValueError(f"the row must have {words} words or more")
    ids = b"".join(part for part in parts if not isinstance(part, Bitmask))
    target = np.frombuffer(view, np.uint32)
    target[:] = 0
    for bitmask in (pack(ids, words), *(part for part in parts if isinstance(part, Bitmask))):
        target[:words] |= np.frombuffer(bitmask, np.uint32)
