"""The mask cache: a tree is walked once for each DFA state, and so is what the walk leaves over."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np

from lmfe_heal import kernel
from lmfe_heal.lazy import cached_property
from lmfe_heal.masking.lengths import Exit, Lengths
from lmfe_heal.masking.store import Store
from lmfe_heal.masking.texts import Texts
from lmfe_heal.parsers.engine import tokens as protocol
from lmfe_heal.parsers.engine.dfa import DfaState, RegisterState, Row, TrippedError, byte_table
from lmfe_heal.parsers.engine.tokens import NO_EXITS, Exits, Split, Tokens
from lmfe_heal.parsers.regex.limits import metered

T = TypeVar("T")

_walk = metered(kernel.walk)  # One walk may reach exponentially many states of a pattern.
_NO_BYTE = bytes(256)


class TokenTree:
    """See `parsers.engine.tokens.TokenTree`."""

    __slots__ = ("_below", "_initials", "_is_whole", "_lengths", "_read", "_views", "splits", "store")

    def __init__(
        self, store: Store, read: Callable[..., Any], *, is_whole: bool = False, initials: bytes | None = None
    ) -> None:
        """`read` is as `PrefixTree.read`. With `initials`, it is a view of the tokens that start so."""
        self.store = store
        self.splits: dict[Hashable, Any] = {}
        self._read = read
        self._is_whole = is_whole
        self._initials = initials
        self._lengths: dict[DfaState, Lengths] = {}
        self._below: dict[int, TokenTree] = {}
        self._views: dict[bytes | None, TokenTree | None] = {}

    def everything(self) -> Tokens:
        if self._is_whole:
            whole_words, other_bits = divmod(self.store.size, 32)
            last_word = array("I", [(1 << other_bits) - 1] if other_bits else [])
            return (kernel.Bitmask(b"\xff" * 4 * whole_words + last_word.tobytes()),)
        return self.text_tokens()

    def text_tokens(self) -> Tokens:
        return self.store.tokens(self._read(lambda _, tokens: bytes(tokens)))

    def special(self, name: str | None) -> Tokens:
        ids = (
            ()
            if not self._is_whole
            else self.store.end_ids
            if name is None
            else [self.store.special_ids[name]]
        )
        return (array("i", ids).tobytes(),) if ids else ()

    def starting_with(self, initials: bytes | None) -> TokenTree | None:
        if initials not in self._views:
            own = self._initials or self._read(_initials)
            common = (int.from_bytes(own, "big") & int.from_bytes(initials or _NO_BYTE, "big")).to_bytes(
                256, "big"
            )
            view = (
                self
                if common == own
                else TokenTree(self.store, self._read, is_whole=self._is_whole, initials=common)
            )
            return self.store.keep(self._views, initials, view if self._is_whole or 1 in common else None)
        return self._views.get(initials) or None

    def lacking(self, unwanted: bytes) -> TokenTree:
        found: TokenTree | None = self.splits.get((TokenTree, unwanted))
        if found is None:
            store = self.store
            text, ends = np.frombuffer(store.text, np.uint8), np.frombuffer(store.offsets, np.int32)[1:]
            places = store.places_of(unwanted)
            pairs = np.frombuffer(self._read(kernel.suffixes_below, 0), np.int32).reshape(-1, 2)
            past = ends[pairs[:, 0]]
            first = past - pairs[:, 1]
            is_kept = np.searchsorted(places, first) == np.searchsorted(places, past)
            if self._initials is not None:
                is_kept &= np.frombuffer(self._initials, np.bool_)[text[first]]
            found = store.keep(self.splits, (TokenTree, unwanted), _residual(store, pairs[is_kept].tobytes()))
        return found

    def walk(self, start: DfaState, counted: bool) -> tuple[bytes, bytes, list[Exit], list[DfaState], bytes]:
        """As `kernel.walk`."""
        gate = start if self._initials is None else _Gate(start, self._initials)
        ids, closers, exits, states, ends = self._read(_walk, gate, counted)
        if start.may_end_anywhere:  # Then nearly every node is an exit, and no one asks for their heads.
            groups: dict[tuple[DfaState, int], list[bytes]] = {}
            for state, length, _, suffixes in exits:
                groups.setdefault((state, length), []).append(suffixes)
            closers, exits = b"", [(*end, b"", b"".join(parts)) for end, parts in groups.items()]
        return ids, closers, exits, states, ends

    @property
    def longest(self) -> int:
        return self.store.longest

    def trips(self, probe: DfaState) -> bool:
        key = TrippedError, probe
        found: bool | None = self.splits.get(key)
        if found is None:
            try:
                self.walk(probe, False)
                found = False
            except TrippedError:
                found = True
            self.store.keep(self.splits, key, found)
        return found

    def split(self, start: DfaState, least: int = 0, most: int | None = None) -> DfaSplit:
        if isinstance(start, RegisterState):
            start, most = start.stand_in(self, least, most)
        key: Hashable = start
        if least or most is not None:
            lengths = self._lengths.get(start)
            if lengths is None:
                lengths = Lengths(self.store, *self.walk(start, True))
                self.store.keep(self._lengths, start, lengths, lengths.size)
            key = start, lengths.summary(least, most)
        split: DfaSplit | None = self.splits.get(key)
        if split is None:
            if key is start:
                ids, closers, exits, _, _ = self.walk(start, False)
                inside = self.store.tokens(ids)
            else:
                assert lengths is not None
                inside, ids, closers, exits = lengths.within(least, most)
            at_once = self.starting_with(start.followers) if start.label is not None and not least else None
            split = DfaSplit.of(
                self.store, inside, exits, [(start.label, at_once)] if at_once else [], start.may_end_anywhere
            )
            split.closers, split.ids = closers, ids if closers and not self._is_whole else b""
            split = self.store.keep(self.splits, key, split, split.size())
        return split

    heads = split

    def along(
        self, words: tuple[bytes, ...], start: int
    ) -> tuple[Tokens, list[tuple[bytes, protocol.TokenTree]]]:
        if self._initials is not None:
            words = tuple([word for word in words if self._initials[word[start]]])
        ids, overrun = self._read(kernel.descend, words, start)
        rests = [(words[index], self._below.get(node) or self._descend(node)) for index, node in overrun]
        return (ids,) if ids else (), rests  # type: ignore[return-value]

    def among(
        self, words: tuple[bytes, ...], start: int, name: Hashable, spread: Callable[[], int]
    ) -> tuple[Tokens, list[tuple[bytes, protocol.TokenTree]]]:
        if name is None:
            return self.along(words, start)
        found: tuple[Tokens, list[tuple[bytes, protocol.TokenTree]]] | None = self.splits.get(name)
        if found is None:
            ids, overrun = self.along(words, start)
            tokens = self.store.tokens(b"".join(ids))
            size = sum(map(len, tokens)) + 150 * len(overrun)
            found = self.store.keep(self.splits, name, (tokens, overrun), size)
        return found

    def _descend(self, node: int) -> TokenTree:
        return self.store.keep(
            self._below, node, _residual(self.store, self._read(kernel.suffixes_below, node))
        )

    def texts(self, tokens: Tokens, least: int = 1, most: int | None = None) -> Texts | None:
        key = Texts, tokens, self._is_whole and (least, most)
        texts: Texts | None = self.splits.get(key)
        if texts is None:
            suffixes = None if self._is_whole else self._read(kernel.suffixes_below, 0)
            texts = Texts(self.store, tokens, least, most, suffixes)
            self.store.keep(self.splits, key, texts, sum(map(len, tokens)) + 150 * len(texts.ids))
        return texts if texts.ids else None

    def search(self, loop: Callable[..., tuple[bytes, bytes]], *arguments: Any) -> Split:
        ids, suffixes = self._read(loop, self._initials, *arguments)
        return self.store.tokens(ids), frozenset(
            [(True, _residual(self.store, suffixes))]
        ) if suffixes else NO_EXITS


def _initials(nodes: kernel.Buffer, tokens: kernel.Buffer) -> bytes:
    fields, node, found = memoryview(nodes).cast("B").cast("i"), 1, list[int]()
    while node < fields[1] and len(found) < 256:
        found.append(fields[3 * node] & 255)
        node = fields[3 * node + 1]
    return byte_table(found)


class _Gate(DfaState):
    """A state that rejects all but some first bytes. Class 255 is free for that: no text has that byte."""

    __slots__ = ("_classes", "_targets")

    def __init__(self, start: DfaState, initials: bytes) -> None:
        classes, self._targets = start.row()
        blocked = initials.translate(b"\xff" + bytes(255))
        self._classes = (int.from_bytes(classes, "big") | int.from_bytes(blocked, "big")).to_bytes(256, "big")

    def row(self) -> Row:
        return self._classes, self

    def __getitem__(self, byte_class: int) -> DfaState | None:
        return None if byte_class == 255 else self._targets[byte_class]


def _residual(store: Store, suffixes: bytes) -> TokenTree:
    """Many walks leave the same suffixes. They get one tree, and so share all that is cached on it."""
    tree: TokenTree | None = store.residuals.get(suffixes)
    if tree is None:
        nodes, ids = kernel.build_tree(store.text, store.offsets, suffixes)
        tree = TokenTree(store, lambda loop, *arguments: loop(nodes, ids, *arguments))
        tree = store.keep(store.residuals, suffixes, tree, len(nodes) + len(ids) + len(suffixes))
    return tree


def _by_label(
    store: Store, exits: list[Exit], allowed: Tokens | None = None
) -> list[tuple[Hashable, TokenTree]]:
    """Given the tokens that are `allowed` anyway, it leaves those out, and takes each suffix once. A repeat
    would otherwise split them again at each of their bytes."""
    groups: dict[Hashable, list[bytes]] = {}
    for state, _, _, suffixes in exits:
        groups.setdefault(state.label, []).append(suffixes)
    joined = {label: b"".join(parts) for label, parts in groups.items()}
    if allowed is not None and joined:
        row = np.empty(store.words, np.int32)
        kernel.fill(row, store.words, allowed)
        for label, suffixes in joined.items():
            pairs = np.frombuffer(suffixes, np.int32).reshape(-1, 2)
            is_new = (row[pairs[:, 0] >> 5] >> (pairs[:, 0] & 31)) & 1 == 0
            # `np.unique` takes many times as long.
            ordered = np.sort(pairs[is_new].view(np.int64), axis=None)
            joined[label] = ordered[np.diff(ordered, prepend=-1) != 0].tobytes()
    return [(label, _residual(store, suffixes)) for label, suffixes in joined.items() if suffixes]


class DfaSplit(tuple[Tokens, Exits]):
    """A `Split` that is also its `Heads`."""

    _store: Store
    _exits: list[Exit]
    _at_once: list[tuple[Hashable, TokenTree]]
    """The exit before the first byte."""
    closers = b""
    """As suffixes, the tokens that end just where the lexeme may."""
    ids = b""
    """The tokens inside, where one may be there several times: a residual tree has it under each suffix."""

    @classmethod
    def of(
        cls,
        store: Store,
        inside: Tokens,
        exits: list[Exit],
        at_once: list[tuple[Hashable, TokenTree]],
        overlaps: bool,
    ) -> DfaSplit:
        split = cls((inside, frozenset(_by_label(store, exits, inside if overlaps else None) + at_once)))
        split._store, split._exits, split._at_once = store, exits, at_once
        return split

    def size(self) -> int:
        own = sum(map(len, self[0])) + len(self.closers) + len(self.ids)
        return own + sum([200 + len(exit[3]) for exit in self._exits])

    def every_exit(self) -> list[tuple[Hashable, TokenTree]]:
        """With those of the tokens that are inside too."""
        return self._answer(None, lambda: _by_label(self._store, self._exits, ()) + self._at_once)

    @cached_property
    def _answers(self) -> dict[Hashable, Any]:
        return {}

    def _answer(self, question: Hashable, work_out: Callable[[], T], size: int = 0) -> T:
        answer: T | None = self._answers.get(question)
        return self._store.keep(self._answers, question, work_out(), size) if answer is None else answer

    @cached_property
    def _by_head(self) -> dict[bytes, tuple[bytes, bytes]]:
        """The ids that are just the head, and the suffixes after it."""
        heads: dict[bytes, tuple[bytes, bytes]] = {}
        closers = [
            (head, array("i", [token]).tobytes(), b"") for token, head in self._store.spell(self.closers)
        ]
        for head, ids, suffixes in closers + [(head, b"", suffixes) for _, _, head, suffixes in self._exits]:
            earlier = heads.get(head, (b"", b""))
            heads[head] = earlier[0] + ids, earlier[1] + suffixes
        return heads

    def after(self, head: bytes) -> tuple[Tokens, TokenTree | None]:
        ids, suffixes = self._by_head[head]
        return (ids,) if ids else (), _residual(self._store, suffixes) if suffixes else None

    def each_exit(self) -> Iterable[tuple[Hashable, bytes, TokenTree]]:
        exits = [(state.label, head, _residual(self._store, rest)) for state, _, head, rest in self._exits]
        return exits + [(label, b"", rest) for label, rest in self._at_once]

    def without(self, heads: frozenset[bytes]) -> Split:
        if not heads:
            return self
        return self._answers.get(heads) or self._answer(
            heads, lambda: self._without(heads), sum(map(len, self[0]))
        )

    def _without(self, heads: frozenset[bytes]) -> Split:
        closers = b"".join([self._by_head[head][0] for head in heads])
        if self.ids:
            others = Counter(array("i", self.ids)) - Counter(array("i", closers))
            closers = array("i", [token for token in array("i", closers) if token not in others]).tobytes()
        exits = _by_label(self._store, [exit for exit in self._exits if exit[2] not in heads])
        return self._store.without(self[0], closers), frozenset(exits)

    def study(self, examine: Callable[[Iterable[tuple[bytes, Iterable[bytes]]]], T]) -> T:
        answer: T | None = self._answers.get(examine)
        if answer is None:
            spell, heads = self._store.spell, self._by_head.items()
            found = examine((head, [rest for _, rest in spell(suffixes)]) for head, (_, suffixes) in heads)
            answer = self._store.keep(self._answers, examine, found, 800 * len(heads))
        return answer
