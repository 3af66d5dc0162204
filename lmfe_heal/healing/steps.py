"""Matcher steps that keep to a mode's branches until the pending bytes are written."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from lmfe_heal.healing.branches import Branch, Ids, as_ids
from lmfe_heal.kernel import fill
from lmfe_heal.masking.steps import StateStep, Step, masks_for
from lmfe_heal.parsers.engine.pending import is_unconstrained, preceded
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.engine.tokens import Tokens
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.vocabulary import Vocabulary, table_of


def plain_step(pending: bytes, then: State, parser: Recognizer | None, vocabulary: Vocabulary) -> StateStep:
    """Allows the pending bytes in any tokens, and then what the parser accepts."""
    return StateStep(preceded(pending, then), masks_for(parser, vocabulary))


class BranchStep(Step):
    """Narrows a plain step to a branch, without the ways on which the parser accepts no leaf."""

    __slots__ = ("_leaves", "branch", "pending", "plain")

    def __init__(self, plain: StateStep, pending: bytes, branch: Branch) -> None:
        super().__init__(plain.masks)
        self.pending = pending
        self.plain = plain
        self.branch = branch
        self._leaves: Ids | None = None

    def leaves(self, vocabulary: Vocabulary) -> Ids:
        """The branch's leaves whose bytes past the prompt's end suit the parser."""
        if self._leaves is None:
            leaves = self.branch.leaves
            if leaves.size and not is_unconstrained(self.plain.state):
                row = np.empty(self.masks.store.words, np.int32)
                fill(row, len(row), self.masks.allowed(self.plain.state))
                leaves = leaves[(row[leaves >> 5] >> (leaves & 31)) & 1 == 1]
            self._leaves = leaves
        return self._leaves

    def inner(self, vocabulary: Vocabulary) -> dict[int, BranchStep]:
        """The tokens that write a part of the pending bytes and lead to some leaf."""
        steps = {token: self._enter(token, vocabulary) for token in self.branch.inner}
        return {token: step for token, step in steps.items() if step.is_alive(vocabulary)}

    def is_alive(self, vocabulary: Vocabulary) -> bool:
        unexplored, seen = [self], {self.branch}
        while unexplored:
            step = unexplored.pop()
            if step.leaves(vocabulary).size:
                return True
            for token, branch in step.branch.inner.items():
                if branch not in seen:
                    seen.add(branch)
                    unexplored.append(step._enter(token, vocabulary))
        return False

    def _enter(self, token: int, vocabulary: Vocabulary) -> BranchStep:
        piece = table_of(vocabulary).piece(token) or b""
        state = self.plain.state.feed(piece)
        assert state is not None
        return BranchStep(StateStep(state, self.masks), self.pending[len(piece) :], self.branch.inner[token])

    def find_tokens(self, vocabulary: Vocabulary) -> Tokens:
        parts = self.leaves(vocabulary), as_ids(list(self.inner(vocabulary)))
        return tuple(ids.tobytes() for ids in parts if ids.size)

    def after(self, token_id: int, vocabulary: Vocabulary) -> Step | None:
        if token_id in self.branch.inner:
            step = self._enter(token_id, vocabulary)
            return step if step.is_alive(vocabulary) else None
        if table_of(vocabulary).piece(token_id) is None or token_id not in self.branch.leaves:
            return None
        return self.plain.after(token_id, vocabulary)

    def unrestricted(self) -> StateStep:
        return self.plain

    def restriction(self) -> Hashable:
        return self.branch

    def can_end(self) -> bool:
        return False

    def expected(self) -> str:
        return f"a token that this healing mode allows for the pending bytes {self.pending[:80]!r}"
