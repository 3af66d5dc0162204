"""The step of a matcher whose budget may be tight, and the bound that tells when it can't be."""

from __future__ import annotations

import math
import sys

import numpy as np

from lmfe_heal.errors import BudgetError, DeadEndError
from lmfe_heal.kernel import Bitmask
from lmfe_heal.masking.budget.planner import Planner
from lmfe_heal.masking.budget.spelling import TOO_LONG, Witness, traits_of
from lmfe_heal.masking.steps import StateStep, Step, _Ended
from lmfe_heal.parsers.endings import ending_too_long, most_needed
from lmfe_heal.parsers.tokens import Tokens
from lmfe_heal.vocabulary import Vocabulary


def free_steps(step: Step, left: int, vocabulary: Vocabulary) -> int:
    """How many tokens may follow with no check, whichever they are."""
    plain, traits = step.unrestricted(), traits_of(vocabulary)
    if plain is None:
        return sys.maxsize
    needed = most_needed(plain.state, 0) if traits.spells_ascii else math.inf
    if needed >= left:
        return 0
    growth = most_needed(plain.state, traits.most_openers) - needed
    return int((left - needed) // (1 + growth))


class BudgetStep(Step):
    """Allows the tokens of `inner` after which the output can be finished in the tokens `left`.

    It holds a witness that fits, and always allows the witness's next token. So there is no dead end, even
    where a later estimate comes out higher than an earlier one.
    """

    __slots__ = ("_planner", "_witness", "inner", "left")

    def __init__(self, inner: Step, left: int, witness: Witness, planner: Planner) -> None:
        super().__init__()
        self.inner = inner
        self.left = left
        self._witness = witness
        self._planner = planner

    @classmethod
    def first(cls, inner: Step, left: int, vocabulary: Vocabulary) -> BudgetStep:
        plain = inner.unrestricted()
        assert plain is not None
        planner = Planner.of(plain)
        witness = planner.witness(inner, vocabulary)
        if witness.cost == math.inf:
            if planner.ending(plain.state, vocabulary) is TOO_LONG:
                raise ending_too_long()
            raise DeadEndError(expected="the rest of a whole output")
        if witness.cost > left:
            raise BudgetError(max_tokens=left, needed=int(witness.cost))
        return cls(inner, left, witness, planner)

    def is_narrowed(self, vocabulary: Vocabulary) -> bool:
        return self._planner.outlook(self.inner, vocabulary)[-1][0] > self.left

    def find_tokens(self, vocabulary: Vocabulary) -> Tokens:
        outlook = self._planner.outlook(self.inner, vocabulary)
        tokens = tuple([part for need, parts in outlook if need <= self.left for part in parts])
        if self._witness.cost:
            tokens += (np.int32(self._witness.token).tobytes(),)
        if not tokens:
            raise DeadEndError(expected=self.expected())
        return tokens

    def find_move(self, token_id: int, vocabulary: Vocabulary) -> Step | None:
        inner = self.inner
        following = inner.moves.get(token_id) or inner.find_move(token_id, vocabulary)
        if following is None:
            return None
        inner.moves[token_id] = following
        if token_id in vocabulary.eos_token_ids:
            return _Ended()
        if self.tokens is None and self.left:
            self.tokens = self.find_tokens(vocabulary)
        if not self.left or not any(_holds(part, token_id) for part in self.tokens or ()):
            return None
        witness = self._planner.witness(following, vocabulary)
        if token_id == self._witness.token and self._witness.cost <= witness.cost:
            witness = self._witness.rest
        if witness.cost >= self.left:
            raise BudgetError(max_tokens=self.left, needed=int(min(witness.cost + 1, sys.maxsize)))
        self.moves = {}  # It belongs to no graph that could empty it, so it keeps its last move alone.
        return BudgetStep(following, self.left - 1, witness, self._planner)

    def can_end(self) -> bool:
        return self.inner.can_end()

    def expected(self) -> str:
        if not self.left:
            return "an end token, as max_tokens is used up"
        return f"{self.inner.expected()}, with room to finish the output in the {self.left} tokens left"

    def unrestricted(self) -> StateStep | None:
        return self.inner.unrestricted()


def shortest_tokens(step: Step, vocabulary: Vocabulary) -> list[int]:
    """The tokens that a budget would count on to finish the output."""
    witness, tokens = BudgetStep.first(step, sys.maxsize, vocabulary)._witness, []
    while witness.cost:
        tokens.append(witness.token)
        witness = witness.rest
    return tokens


def _holds(part: bytes, token: int) -> bool:
    if isinstance(part, Bitmask):
        return bool(memoryview(part).cast("I")[token >> 5] >> (token & 31) & 1)
    return token in np.frombuffer(part, np.int32)
