"""Matcher steps that keep to a mode's branches until the pending bytes are written."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from lmfe_heal.healing.branches import Branch, Ids, as_ids
from lmfe_heal.kernel import fill
from lmfe_heal.masking.steps import StateStep, Step, first_step, step_for, word_count
from lmfe_heal.parsers.protocol import State
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.parsers.states import ANY_TEXT, PendingState
from lmfe_heal.parsers.tokens import Tokens
from lmfe_heal.vocabulary import Vocabulary


def plain_step(pending: bytes, then: State, parser: Recognizer | None, vocabulary: Vocabulary) -> StateStep:
    """Allows the pending bytes in any tokens, and then what the parser accepts."""
    state = PendingState(pending, then) if pending else then
    if parser is None:
        return step_for(state, vocabulary)
    # Joining the parser's own graph gives the output the masks that earlier outputs have found.
    graph = first_step(parser, vocabulary).graph
    return graph.steps.get(state) or StateStep(state, graph)


class BranchStep(Step):
    """Narrows a plain step to a branch, without the ways on which the parser accepts no leaf."""

    __slots__ = ("_leaves", "branch", "plain")

    def __init__(self, plain: StateStep, branch: Branch) -> None:
        super().__init__()
        self.plain = plain
        self.branch = branch
        self._leaves: Ids | None = None

    def leaves(self, vocabulary: Vocabulary) -> Ids:
        """The branch's leaves whose bytes past the prompt's end suit the parser."""
        if self._leaves is None:
            leaves, state = self.branch.leaves, self.plain.state
            assert isinstance(state, PendingState)
            if leaves.size and state.then is not ANY_TEXT:
                row = np.empty(word_count(vocabulary), np.int32)
                fill(row, len(row), state.tokens(self.plain.graph.tree, self.plain.graph.memo))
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
        state = self.plain.state.feed(vocabulary._piece(token) or b"")
        assert state is not None
        return BranchStep(StateStep(state, self.plain.graph), self.branch.inner[token])

    def find_tokens(self, vocabulary: Vocabulary) -> Tokens:
        parts = self.leaves(vocabulary), as_ids(list(self.inner(vocabulary)))
        return tuple(ids.tobytes() for ids in parts if ids.size)

    def find_move(self, token_id: int, vocabulary: Vocabulary) -> Step | None:
        if token_id in self.branch.inner:
            step = self._enter(token_id, vocabulary)
            return step if step.is_alive(vocabulary) else None
        if vocabulary._piece(token_id) is None or token_id not in self.branch.leaves:
            return None
        return self.plain.find_move(token_id, vocabulary)

    def unrestricted(self) -> StateStep:
        return self.plain

    def position(self) -> Hashable:
        assert isinstance(self.plain.state, PendingState)
        return self.branch, self.plain.state.then

    def can_end(self) -> bool:
        return False

    def expected(self) -> str:
        assert isinstance(self.plain.state, PendingState)
        return (
            f"a token that this healing mode allows for the pending bytes {self.plain.state.pending[:80]!r}"
        )
