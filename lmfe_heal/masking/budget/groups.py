"""Sorts a state's tokens into groups that lead to equivalent states.

No state needs code for this. Its own `split` runs on a finer tree, which gives a set for each DFA
state that tokens end in. Tokens that are in just the same sets have gone the same way.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, TypeVar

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
    """The groups of the `allowed` tokens. One that the state does not account for is a group of its own."""

    def __init__(self, state: State, masks: Masks, allowed: Ids) -> None:
        self.keeps_text = False
        """Whether what the tokens spell may matter too, as in a key, so that a group is only nearly alike."""
        self._fine: dict[TokenTree, FineTree] = {}
        fine = self.fine(masks.tree)
        parts = Lookahead(masks.tables).tokens(state, fine)
        if words := state.lexer.landmarks():
            parts += fine.along(words, 0)[0]
        words_in_mask = masks.store.words
        parts = tuple(
            [ids_in((p,), words_in_mask).tobytes() if isinstance(p, kernel.Bitmask) else p for p in parts]
        )
        self.groups = _cut(allowed, _numbered(parts, allowed, 32 * words_in_mask))
        self._fine.clear()  # They refer back to it.

    def fine(self, tree: Any) -> FineTree:
        return self._fine.get(tree) or self._fine.setdefault(tree, FineTree(tree, self))


def _numbered(parts: Tokens, allowed: Ids, size: int) -> NDArray[np.integer]:
    """A number for each allowed token, the same for those that are in the same parts."""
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
    found = numbers[allowed]
    alone = np.flatnonzero(found < 0)
    found[alone] = count + np.arange(alone.size)
    return found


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

    def split(self, start: DfaState, least: int = 0, most: int | None = None) -> Split:
        # A token that stays in the lexeme may be left over too: it may end in what follows as well.
        return self.refined(start, least, most, self.tree.split(start, least, most).every_exit())

    def refined(
        self, start: DfaState, least: int, most: int | None, exits: Iterable[tuple[Hashable, Any]]
    ) -> Split:
        groups = self._by_end(start, bool(least) or most is not None)
        return groups, frozenset([(label, self.grouping.fine(rest)) for label, rest in exits])

    def heads(self, start: DfaState, least: int = 0, most: int | None = None) -> _FineHeads:
        self.grouping.keeps_text = True
        refine = partial(self.refined, start, least, most)
        return _FineHeads(self.tree.split(start, least, most), refine, self.grouping)

    def along(self, words: tuple[bytes, ...], start: int) -> tuple[Tokens, list[tuple[bytes, Any]]]:
        tokens, overrun = self.tree.along(words, start)
        return _singly(tokens), [(word, self.grouping.fine(rest)) for word, rest in overrun]

    def search(self, loop: Callable[..., tuple[bytes, bytes]], *arguments: Any) -> Split:
        raise NotImplementedError("a parser that needs this refuses a budget")

    def _by_end(self, start: DfaState, by_length: bool) -> Tokens:
        """The tokens that the DFA reads to their end, by the state there and perhaps the length added."""
        tree, key = self.tree, (FineTree, start, by_length)
        groups: Tokens | None = tree.splits.get(key)
        if groups is None:
            ids, _, _, _, ends = tree.walk(start, True)
            states, lengths = np.frombuffer(ends, np.int32).reshape(-1, 2).T
            keys = states * (lengths.max(initial=0) + 1) + lengths if by_length else states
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
