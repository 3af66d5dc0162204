"""Sorts a state's tokens into groups that lead to equivalent states.

No state needs code for this. Its own `split` runs on a finer tree, which gives a set for each DFA
state that tokens end in. Tokens that are in just the same sets have gone the same way.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from lmfe_heal import kernel
from lmfe_heal.masking.masks import Lookahead, Masks
from lmfe_heal.masking.store import Ids, ids_in
from lmfe_heal.masking.token_tree import DfaSplit, TokenTree
from lmfe_heal.parsers.engine.dfa import DfaState
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.engine.tokens import Exits, Split, Tokens

T = TypeVar("T")

Row = NDArray[np.uint32]
"""A bitmask of tokens."""

_SCANNED = 12
_LONGEST_COUNTED = 1024


def bits_of(tokens: Tokens, words: int) -> Row:
    row = np.empty(words, np.int32)
    kernel.fill(row, words, tokens)
    return row.view(np.uint32)


def holds(row: Row, token: int) -> bool:
    return bool(row.data[token >> 5] >> (token & 31) & 1)


def _among(ids: Ids, row: Row) -> Ids:
    found: Ids = ids[(row[ids >> 5] >> (ids & 31).astype(np.uint32)) & 1 == 1]
    return found


def members_of(tokens: Tokens, row: Row) -> list[int]:
    """Those of a few tokens that are in the row."""
    ids = np.frombuffer(b"".join(_as_lists(tokens, len(row))), np.int32)
    return sorted(set(_among(ids, row).tolist()))


def _as_lists(tokens: Tokens, words: int) -> Tokens:
    return tuple([ids_in((p,), words).tobytes() if isinstance(p, kernel.Bitmask) else p for p in tokens])


def landmark_tokens(state: State, masks: Masks) -> tuple[Tokens, Tokens]:
    """Those that begin a landmark or are one, and those that go on after it."""
    words = state.lexer.landmarks()
    inside, overrun = masks.tree.along(words, 0) if words else ((), [])
    return inside, tuple([part for _, rest in overrun for part in rest.everything()])


class Group(NamedTuple):
    ids: Ids
    tokens: Tokens
    is_mixed: bool
    """Whether what the tokens spell may matter too, as in a key, so that they are only nearly alike."""
    enters_text: bool
    """Whether they reach into a later text, whose price may depend on which others have been written."""
    spread: int = 0
    """If they are not alike: a bound on the bytes by which the endings after them differ."""

    def samples(self, allowed: Row) -> list[int]:
        """Its first allowed token, and its last too if it is mixed."""
        found: dict[int, None] = {}
        for ids in (self.ids, self.ids[::-1])[: 1 + self.is_mixed]:
            token = next((token for token in ids[:_SCANNED].tolist() if holds(allowed, token)), None)
            if token is not None:
                found[token] = None
            elif ids.size > _SCANNED:
                found.update(dict.fromkeys(_among(ids, allowed)[:1].tolist()))
        return list(found)


def _cut(ids: Ids, keys: NDArray[np.integer]) -> list[Ids]:
    """The ids that share each key. NumPy sorts 16-bit keys by radix, which is several times quicker."""
    if not ids.size:
        return []
    order = np.argsort(keys.astype(np.uint16) if keys.max() < 1 << 16 else keys, kind="stable")
    ordered, keys = ids[order], keys[order]
    edges = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), ids.size]
    return [ordered[start:stop] for start, stop in zip(edges, edges[1:], strict=False)]  # noqa: RUF007


def _singly(tokens: Tokens) -> Tokens:
    return tuple([part[start : start + 4] for part in tokens for start in range(0, len(part), 4)])


class Grouping:
    """The groups of a state's tokens. They may hold more tokens than it allows."""

    def __init__(self, state: State, masks: Masks) -> None:
        self.entered: dict[TokenTree, bool] = {}
        """The trees that were read in a text that matters, and whether the model may invent that text."""
        self.unlike: dict[bytes, int] = {}
        """The sets whose tokens lead to different states, each with its spread."""
        self.whole = masks.tree
        self.ignores_room = state.lexer.likeness() is not None
        self._fine: dict[TokenTree, FineTree] = {}
        self._parts = Lookahead(masks.tables).tokens(state, self.fine(masks.tree))
        self._fine.clear()  # They refer back to it.

    def fine(self, tree: Any) -> FineTree:
        return self._fine.get(tree) or self._fine.setdefault(tree, FineTree(tree, self))

    def groups_of(self, allowed: Row) -> list[Group]:
        """Those with an allowed token. One that the state does not account for is a group of its own."""
        store = self.whole.store
        entered = [(tree.everything(), tree is not self.whole, kept) for tree, kept in self.entered.items()]
        entering = tuple({part for parts, is_later, _ in entered for part in parts if is_later})
        mixed = tuple({part for parts, _, is_kept in entered for part in parts if is_kept})
        key = Grouping, frozenset(self._parts), entering, mixed, frozenset(self.unlike.items())
        known: tuple[list[Group], Row] | None = self.whole.splits.get(key)
        if known is None:
            groups = self._sorted(bits_of(mixed, store.words), bits_of(entering, store.words))
            size = sum([2 * group.ids.nbytes + 400 for group in groups]) + 4 * store.words
            known = store.keep(self.whole.splits, key, (groups, ~bits_of(self._parts, store.words)), size)
        groups, others = known
        if (alone := allowed & others).any():
            ids = ids_in((kernel.Bitmask(alone),), store.words).reshape(-1, 1)
            groups = groups + [Group(one, (one.tobytes(),), False, True) for one in ids]
        return [group for group in groups if group.samples(allowed)]

    def _sorted(self, mixed: Row, entering: Row) -> list[Group]:
        store, groups = self.whole.store, []
        unlike, widest = bits_of(tuple(self.unlike), store.words), max(self.unlike.values(), default=0)
        for ids in _cut(*_numbered(_as_lists(tuple(set(self._parts)), store.words), 32 * store.words)):
            is_mixed, enters_text = holds(mixed, int(ids[0])), holds(entering, int(ids[0]))
            spread = widest if holds(unlike, int(ids[0])) else 0
            groups.append(Group(ids, store.tokens(ids.tobytes()), is_mixed, enters_text, spread))
        return groups


def _numbered(parts: Tokens, size: int) -> tuple[Ids, NDArray[np.integer]]:
    """The tokens, and a number for each, the same for those that are in the same parts."""
    ids = np.frombuffer(b"".join(parts), np.int32).astype(np.intp)
    part_of = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part) // 4 for part in parts])
    numbers = np.full(size, -1, np.int32)
    numbers[ids] = part_of
    # A token has the number of its last part. Each earlier one splits it off from those that lack it.
    count, earlier = len(parts), np.flatnonzero(numbers[ids] != part_of)
    for members in _cut(ids[earlier].astype(np.int32), part_of[earlier]):
        distinct, renumbered = np.unique(numbers[members], return_inverse=True)
        numbers[members] = count + renumbered
        count += distinct.size
    found = np.flatnonzero(numbers >= 0)
    return found.astype(np.int32), numbers[found]


class FineTree:
    """A `TokenTree` whose sets are groups. They may hold more tokens than are allowed."""

    def __init__(self, tree: TokenTree, grouping: Grouping) -> None:
        self.tree = tree
        self.grouping = grouping

    def everything(self) -> Tokens:
        return self.tree.text_tokens()

    def special(self, name: str | None) -> Tokens:
        return self.tree.special(name)

    def starting_with(self, initials: bytes | None) -> FineTree | None:
        view = self.tree.starting_with(initials)
        return None if view is None else self.grouping.fine(view)

    def lacking(self, unwanted: bytes) -> FineTree:
        return self.grouping.fine(self.tree.lacking(unwanted))

    def split(self, start: DfaState, least: int = 0, most: int | None = None) -> Split:
        # A token that stays in the lexeme may be left over too: it may end in what follows as well.
        return self.refined(start, least, most, self.tree.split(start, least, most).every_exit())

    def refined(
        self, start: DfaState, least: int, most: int | None, exits: Iterable[tuple[Hashable, Any]]
    ) -> Split:
        is_coarse = most is None or (self.grouping.ignores_room and self.tree is self.grouping.whole)
        groups = self._by_end(start, min(least, _LONGEST_COUNTED) if is_coarse else _LONGEST_COUNTED)
        return groups, frozenset([(label, self.grouping.fine(rest)) for label, rest in exits])

    def heads(self, start: DfaState, least: int = 0, most: int | None = None) -> _FineHeads:
        self.grouping.entered[self.tree] = True
        refine = partial(self.refined, start, least, most)
        return _FineHeads(self.tree.split(start, least, most), refine, self.grouping)

    def along(self, words: tuple[bytes, ...], start: int) -> tuple[Tokens, list[tuple[bytes, Any]]]:
        self.grouping.entered.setdefault(self.tree, False)
        tokens, overrun = self.tree.along(words, start)
        return _singly(tokens), [(word, self.grouping.fine(rest)) for word, rest in overrun]

    def among(
        self, words: tuple[bytes, ...], start: int, name: Hashable, spread: Callable[[], int]
    ) -> tuple[Tokens, list[tuple[bytes, Any]]]:
        tokens, overrun = self.tree.among(words, start, name, spread)
        for part in tokens:
            self.grouping.unlike[part] = max(spread(), self.grouping.unlike.get(part, 0))
        return tokens, [(word, self.grouping.fine(rest)) for word, rest in overrun]

    def texts(self, tokens: Tokens, least: int = 1, most: int | None = None) -> None:
        return None

    def search(self, loop: Callable[..., tuple[bytes, bytes]], *arguments: Any) -> Split:
        raise NotImplementedError("a parser that needs this refuses a budget")

    def _by_end(self, start: DfaState, counted: int) -> Tokens:
        """The tokens that the DFA reads to their end, by their state and by length up to `counted`."""
        tree, key = self.tree, (FineTree, start, counted)
        groups: Tokens | None = tree.splits.get(key)
        if groups is None:
            ids, _, _, reached, ends = tree.walk(start, True)
            states, lengths = np.frombuffer(ends, np.int32).reshape(-1, 2).T
            alike: dict[Hashable, int] = {}
            numbers = np.array(
                [alike.setdefault(state.completion_key(), len(alike)) for state in reached], int
            )
            lengths = np.minimum(lengths, counted)
            keys = numbers[states] * (lengths.max(initial=0) + 1) + lengths
            groups = tuple([group.tobytes() for group in _cut(np.frombuffer(ids, np.int32), keys)])
            tree.store.keep(tree.splits, key, groups, len(ids) + 40 * len(groups))
        return groups


class _FineHeads:
    def __init__(self, heads: DfaSplit, refine: Callable[[Exits], Split], grouping: Grouping) -> None:
        self._heads = heads
        self._refine = refine
        self._fine = grouping.fine

    def after(self, head: bytes) -> tuple[Tokens, FineTree | None]:
        closers, rest = self._heads.after(head)
        return closers, None if rest is None else self._fine(rest)

    def each_exit(self) -> Iterable[tuple[Hashable, bytes, FineTree]]:
        return [(label, head, self._fine(rest)) for label, head, rest in self._heads.each_exit()]

    def without(self, heads: frozenset[bytes]) -> Split:
        return self._refine(self._heads.without(heads)[1])

    def study(self, examine: Callable[[Iterable[tuple[bytes, Iterable[bytes]]]], T]) -> T:
        return self._heads.study(examine)
