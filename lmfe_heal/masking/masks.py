"""A state's mask: what its lexer allows, and then what each frame allows of the tokens that reach it."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any
from weakref import WeakKeyDictionary

from lmfe_heal import kernel
from lmfe_heal.caching import Cache
from lmfe_heal.masking.store import Store
from lmfe_heal.masking.token_tree import TokenTree
from lmfe_heal.parsers.engine import tokens as protocol
from lmfe_heal.parsers.engine.protocol import Frame, LexerState
from lmfe_heal.parsers.engine.state import Choice, State
from lmfe_heal.parsers.engine.tables import Tables
from lmfe_heal.parsers.engine.tokens import NO_EXITS, Exits, Split, Tokens
from lmfe_heal.parsers.metering import check_time
from lmfe_heal.vocabulary import Vocabulary


class Lookahead:
    """Sends the tokens that leave a lexeme through the frames. This one keeps each set of them apart."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.own: dict[Hashable, Split] = {}

    def tokens(self, state: State, tree: protocol.TokenTree) -> Tokens:
        """Exactly the tokens of a tree that the state accepts."""
        parts: list[bytes] = []
        for lexer, below in state.readings():
            inside, exits = lexer.split(tree)
            parts += inside
            while exits:
                frame, below = below
                inside, exits = self.after(frame, exits)
                parts += inside
        return tuple(parts)

    def after(self, frame: Frame, exits: Exits) -> Split:
        known = self.own.get((frame, exits))
        return known or self.own.setdefault((frame, exits), self._follow(frame, exits, False)[0])

    def _follow(self, first: Frame, exits: Exits, is_common: bool) -> tuple[Split, bool]:
        """With `is_common`, also finds out whether that holds for all frames with this one's signature."""
        parts: list[bytes] = []
        leaving: list[tuple[Hashable, protocol.TokenTree]] = []
        alternatives = self.tables.alternatives
        # One token may pass as many lexemes as it has bytes, which is too deep for recursion.
        pending = [(first, label, tree) for label, tree in exits]
        seen = set(pending)
        for frame, label, tree in pending:
            is_common = is_common and not frame.tells_apart(label, tree)
            for lexer, frames in alternatives(frame, label):
                inside, onward = lexer.split(tree)
                parts += inside
                for inner in frames[:0:-1]:
                    if onward:
                        inside, onward = self.after(inner, onward)
                        parts += inside
                if not frames:
                    leaving += onward
                    continue
                for exit in onward:
                    if (step := (frames[0], *exit)) not in seen:
                        check_time()
                        seen.add(step)
                        pending.append(step)
        return (tuple(parts), frozenset(leaving) if leaving else NO_EXITS), is_common


class Masks(Lookahead, Cache):
    """What is known of one parser on one vocabulary, which it must not keep alive.

    The kernel looks in its dicts, and calls `split` or `look_ahead` for what is missing.
    """

    __slots__ = ("common", "offsets", "own", "tables", "text")  # As for `Tables`.

    def __init__(self, tables: Tables, vocabulary: Vocabulary) -> None:
        super().__init__(tables)
        tree = _trees.get(vocabulary)
        if tree is None:
            tree = TokenTree(Store(vocabulary), vocabulary._tree.read, is_whole=True)
            tree = _trees.setdefault(vocabulary, tree)
        self.tree, self.store = tree, tree.store
        self.text, self.offsets = tree.store.text, tree.store.offsets
        self.common = tree.splits
        """What holds for all parsers."""
        self.planner: Any = None
        tables.clear_too(self)

    def clear(self) -> None:
        self.own, self.planner = {}, None

    def allowed(self, state: State) -> Tokens:
        tokens: Tokens = kernel.allowed(self, state)
        return tokens

    def split(self, lexer: LexerState) -> Split:
        if isinstance(lexer, Choice):
            split = (
                self.store.joined([part for each in lexer.readings for part in self.allowed(each)]),
                NO_EXITS,
            )
        else:
            split = lexer.split(self.tree)
        if lexer.signature is not None and not lexer.tells_apart(self.tree):
            return self._keep(lexer.signature, split, lexer.is_lasting)
        return self._keep(lexer, split, False) if lexer.is_shared and lexer.signature is None else split

    def after(self, frame: Frame, exits: Exits) -> Split:
        key = frame.signature, exits
        known: Split | None = self.common.get(key) or self.own.get(key) or self.own.get((frame, exits))
        return known or self.look_ahead(frame, exits)

    def look_ahead(self, frame: Frame, exits: Exits) -> Split:
        (parts, leaving), is_common = self._follow(frame, exits, frame.signature is not None)
        split = parts if len(parts) < 2 else self.store.joined(parts), leaving
        if is_common:
            is_lasting = frame.is_lasting and all([getattr(label, "is_lasting", True) for label, _ in exits])
            return self._keep((frame.signature, exits), split, is_lasting)
        return self._keep((frame, exits), split, False) if frame.is_shared else split

    def _keep(self, key: Hashable, split: Split, is_lasting: bool) -> Split:
        size, exits = sum([len(part) for part in split[0] if type(part) is bytes]), split[1]
        if is_lasting:  # Equal exits become one object, which is quicker to look up.
            exits = self.common.get(exits) or self.store.keep(self.common, exits, exits)
            return self.store.keep(self.common, key, (split[0], exits), size)
        return self.tables.keep(self.own, key, (split[0], self.common.get(exits, exits)), size)


_trees: WeakKeyDictionary[Vocabulary, TokenTree] = WeakKeyDictionary()
