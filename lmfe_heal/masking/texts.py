"""Some tokens of a tree by their bytes, for the few masks that a state must correct token by token."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np

from lmfe_heal.masking.store import Store, ids_in
from lmfe_heal.parsers.engine.tokens import Tokens

T = TypeVar("T")


class Texts:
    """See `parsers.engine.tokens.Texts`. `suffixes` are a residual tree's, and None for a whole one."""

    def __init__(
        self, store: Store, tokens: Tokens, least: int, most: int | None, suffixes: bytes | None
    ) -> None:
        ids = ids_in(tokens, store.words)
        if suffixes is None:
            sizes = np.diff(np.frombuffer(store.offsets, np.int32))[ids]
            is_wanted = sizes >= least
            if most is not None:
                is_wanted &= store.characters[ids] <= most
            pairs = np.stack([ids, sizes], axis=1)[is_wanted]
        else:
            pairs = np.frombuffer(suffixes, np.int32).reshape(-1, 2)
            pairs = pairs[np.isin(pairs[:, 0], ids)]
        self._store = store
        self._answers: dict[Hashable, Any] = {}
        self.ids: dict[bytes, bytes] = {}
        self._others: dict[int, list[bytes]] = {}
        """The texts of each token that is there several times."""
        repeated = set(np.flatnonzero(np.bincount(pairs[:, 0]) > 1).tolist())
        for token, text in store.spell(pairs.tobytes()):
            self.ids[text] = self.ids.get(text, b"") + array("i", [token]).tobytes()
            if token in repeated:
                self._others.setdefault(token, []).append(text)

    def study(self, examine: Callable[..., T], *arguments: Hashable) -> T:
        answer: T | None = self._answers.get((examine, arguments))
        if answer is None:
            found = examine(self.ids, *arguments)
            answer = self._store.keep(self._answers, (examine, arguments), found, 200 * len(self.ids))
        return answer

    def without(self, tokens: Tokens, texts: Iterable[bytes], stays: Callable[[bytes], bool]) -> Tokens:
        ids = b"".join(map(self.ids.__getitem__, texts))
        if others := self._others:
            ids = array("i", [i for i in array("i", ids) if not any(map(stays, others.get(i, ())))]).tobytes()
        return self._store.without(tokens, ids)
