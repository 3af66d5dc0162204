"""The mask cache: a tree is walked once for each lexeme state, and so is what the walk leaves over."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

from lmfe_heal import kernel
from lmfe_heal.caching import charge
from lmfe_heal.masking.lengths import Exit, Lengths
from lmfe_heal.masking.overruns import Followed, Overruns
from lmfe_heal.masking.store import Store
from lmfe_heal.parsers import tokens as protocol
from lmfe_heal.parsers.lexeme import Lexeme
from lmfe_heal.parsers.regex.limits import metered
from lmfe_heal.parsers.tokens import Tokens

T = TypeVar("T")

_walk = metered(kernel.walk)  # One walk may reach exponentially many states of a pattern.


class TokenTree:
    """See `parsers.tokens.TokenTree`."""

    __slots__ = ("__weakref__", "_below", "_lengths", "_overruns", "_read", "_splits", "_store", "groups")

    def __init__(self, store: Store, read: Callable[..., Any]) -> None:
        """`read` is as `PrefixTree.read`."""
        self._store = store
        self._read = read
        self._splits: dict[Hashable, Split] = {}
        self._lengths: dict[Lexeme, Lengths] = {}
        self._overruns: dict[Hashable, Overruns] = {}
        self._below: dict[int, TokenTree] = {}
        self.groups: dict[Hashable, Tokens] = {}
        """What `budget.groups` has found."""

    def forget(self) -> None:
        self._splits, self._lengths, self._overruns, self._below, self.groups = {}, {}, {}, {}, {}
        self._store.residuals = {}

    def everything(self) -> Tokens:
        return self._store.tokens(self._read(lambda _, tokens: bytes(tokens)))

    def split(self, lexeme: Lexeme) -> Split:
        split = self._splits.get(lexeme)
        if split is None:
            ids, closers, exits, _, _ = self._read(_walk, lexeme, False)
            split = Split(self._store, self._store.tokens(ids), closers, exits)
            if lexeme.followers is not None:
                split.add_whole_tree(lexeme, self)
            self._store.keep(self._splits, lexeme, split, split.size())
        return split

    def split_within(self, lexeme: Lexeme, least: int, most: int | None) -> Split:
        lengths = self._lengths.get(lexeme)
        if lengths is None:
            lengths = Lengths(self._store, *self._read(_walk, lexeme, True))
            self._store.keep(self._lengths, lexeme, lengths, lengths.size)
        key = (lexeme, lengths.summary(least, most))
        split = self._splits.get(key)
        if split is None:
            split = Split(self._store, *lengths.within(least, most))
            self._store.keep(self._splits, key, split, split.size())
        return split

    def split_anywhere(
        self, lexeme: Lexeme, least: int, most: int | None, followers: bytes
    ) -> tuple[Tokens, TokenTree | None]:
        split = self.split_within(lexeme, least, most) if least or most is not None else self.split(lexeme)
        return split.inside, self.overrun(lexeme, least, most, followers, split)

    def overrun(
        self, lexeme: Lexeme, least: int, most: int | None, followers: bytes, settled: Split | None
    ) -> TokenTree | None:
        """The second half of `split_anywhere`, less the tokens inside `settled`."""
        if 1 not in followers:
            return None
        overruns = self._overruns.get((lexeme, followers))
        if overruns is None:
            overruns = Overruns(self._read(_walk, Followed(lexeme, followers, {}), False)[2])
            self._store.keep(self._overruns, (lexeme, followers), overruns, overruns.size)
        key = (*overruns.clipped(least, most), settled)
        rest = overruns.trees.get(key, False)
        if rest is False:
            suffixes = overruns.within(*key[:2], settled.inside if settled else (), self._store.words)
            rest = _residual(self._store, suffixes) if suffixes else None
            self._store.keep(overruns.trees, key, rest)
        return cast("TokenTree | None", rest)

    def along(
        self, words: tuple[bytes, ...], start: int
    ) -> tuple[Tokens, list[tuple[int, protocol.TokenTree]]]:
        ids, overrun = self._read(kernel.descend, words, start)
        rests = (
            [(index, self._below.get(node) or self._descend(node)) for index, node in overrun]
            if overrun
            else []
        )
        charge(len(ids))
        return (ids,) if ids else (), rests  # type: ignore[return-value]

    def _descend(self, node: int) -> TokenTree:
        suffixes = self._read(kernel.suffixes_below, node)
        return self._store.keep(self._below, node, _residual(self._store, suffixes))


def _residual(store: Store, suffixes: bytes) -> TokenTree:
    """Many walks leave the same suffixes. They get one tree, and so share all that is cached on it."""
    tree: TokenTree | None = store.residuals.get(suffixes)
    if tree is None:
        nodes, ids = kernel.build_tree(store.text, store.offsets, suffixes)
        size = len(nodes) + len(ids) + len(suffixes)
        tree = store.keep(
            store.residuals,
            suffixes,
            TokenTree(store, lambda loop, *arguments: loop(nodes, ids, *arguments)),
            size,
        )
    return tree


class _Heads(Mapping[bytes, tuple[Tokens, "TokenTree | None"]]):
    """Builds the tree of a head only when it is asked for."""

    def __init__(self, store: Store, closers: bytes, exits: list[Exit]) -> None:
        self._store = store
        self.ids: dict[bytes, bytes] = {}
        self.suffixes: dict[bytes, bytes] = {}
        for token, head in store.spell(closers):
            self.ids[head] = self.ids.get(head, b"") + array("i", [token]).tobytes()
            self.suffixes[head] = b""
        for _, _, head, suffixes in exits:
            self.suffixes[head] = self.suffixes.get(head, b"") + suffixes
        charge(500 * len(self.suffixes))

    def __getitem__(self, head: bytes) -> tuple[Tokens, TokenTree | None]:
        suffixes = self.suffixes[head]
        return (self.ids[head],) if head in self.ids else (), _residual(
            self._store, suffixes
        ) if suffixes else None

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.suffixes)

    def __len__(self) -> int:
        return len(self.suffixes)


class Split:
    """See `parsers.tokens.Split`."""

    __slots__ = ("_all_exits", "_answers", "_closers", "_heads", "_store", "_unread", "exits", "inside")

    def __init__(self, store: Store, inside: Tokens, closers: bytes, exits: list[Exit]) -> None:
        groups: dict[Hashable, list[bytes]] = {}
        for lexeme, _, _, suffixes in exits:
            groups.setdefault(lexeme.label, []).append(suffixes)
        self.inside = inside
        self.exits = tuple([(label, _residual(store, b"".join(parts))) for label, parts in groups.items()])
        self._store = store
        self._closers = closers
        self._unread: Sequence[tuple[Lexeme, bytes, TokenTree]] = ()
        self._all_exits = exits
        self._heads: _Heads | None = None
        self._answers: dict[Hashable, Any] = {}

    def add_whole_tree(self, lexeme: Lexeme, tree: TokenTree) -> None:
        """For a lexeme that may end where it stands: every token is left over, and needs no new tree."""
        self.exits += ((lexeme.label, tree),)
        self._unread = [(lexeme, b"", tree)]

    def size(self) -> int:
        return (
            sum(map(len, self.inside))
            + len(self._closers)
            + sum([200 + len(exit[3]) for exit in self._all_exits])
        )

    def heads(self) -> _Heads:
        if self._heads is None:
            self._heads = _Heads(self._store, self._closers, self._all_exits)
        return self._heads

    def exits_by_head(self) -> Iterable[tuple[Lexeme, bytes, TokenTree]]:
        exits = [(lexeme, head, _residual(self._store, rest)) for lexeme, _, head, rest in self._all_exits]
        return [*exits, *self._unread]

    def without(self, heads: frozenset[bytes]) -> Split:
        split: Split | None = self._answers.get(heads)
        if split is None:
            closers = b"".join([self.heads().ids.get(head, b"") for head in heads])
            exits = [exit for exit in self._all_exits if exit[2] not in heads]
            split = Split(self._store, self._store.without(self.inside, closers), b"", exits)
            self._store.keep(self._answers, heads, split, split.size())
        return split

    def study(self, examine: Callable[[Iterable[tuple[bytes, Iterable[bytes]]]], T]) -> T:
        answer: T | None = self._answers.get(examine)
        if answer is None:
            spell, heads = self._store.spell, self.heads().suffixes.items()
            answer = examine((head, [rest for _, rest in spell(suffixes)]) for head, suffixes in heads)
            self._answers[examine] = answer
        return answer
