"""The step of a matcher whose budget may be tight, and the bound that tells when it can't be."""

from __future__ import annotations

import math
import sys

import numpy as np

from lmfe_heal.errors import BudgetError, DeadEndError
from lmfe_heal.kernel import Bitmask
from lmfe_heal.masking.budget.planner import Planner
from lmfe_heal.masking.budget.spelling import TOO_LONG, Witness, traits_of
from lmfe_heal.masking.steps import FinishedStep, StateStep, Step
from lmfe_heal.parsers.engine.protocol import ending_too_long
from lmfe_heal.parsers.engine.tokens import Tokens
from lmfe_heal.vocabulary import Vocabulary


def free_steps(step: Step, left: int, vocabulary: Vocabulary) -> int:
    """How many tokens may follow with no check, whichever they are."""
    plain, traits = step.unrestricted(), traits_of(vocabulary)
    if plain is None:
        return sys.maxsize
    needed = plain.state.most_needed(0) if traits.spells_ascii else math.inf
    if needed >= left:
        return 0
    growth = plain.state.most_needed(traits.most_openers) - needed
    return int((left - needed) // (1 + growth))


class BudgetStep(Step):
    """Allows the tokens of `inner` after which the output can be finished in the tokens `left`.

    It holds a witness that fits, and always allows the witness's next token. So there is no dead end, even
    where a later estimate comes out higher than an earlier one.
    """

    __slots__ = ("inner", "left", "witness")

    def __init__(self, inner: Step, left: int, witness: Witness) -> None:
        super().__init__(inner.masks)
        self.inner = inner
        self.left = left
        self.witness = witness

    @classmethod
    def first(cls, inner: Step, left: int, vocabulary: Vocabulary) -> BudgetStep:
        plain = inner.unrestricted()
        assert plain is not None
        planner = Planner.of(inner.masks)
        witness = planner.witness(inner, vocabulary)
        if witness.cost == math.inf:
            if planner.ending(plain.state, vocabulary) is TOO_LONG:
                raise ending_too_long()
            raise DeadEndError(expected="the rest of a whole output")
        if witness.cost > left:
            raise BudgetError(max_tokens=left, needed=int(witness.cost))
        return cls(inner, left, witness)

    def is_narrowed(self, vocabulary: Vocabulary) -> bool:
        return Planner.of(self.masks).outlook(self.inner, vocabulary)[-1][0] > self.left

    def find_tokens(self, vocabulary: Vocabulary) -> Tokens:
        outlook = Planner.of(self.masks).outlook(self.inner, vocabulary)
        tokens = tuple([part for need, parts in outlook if need <= self.left for part in parts])
        if self.witness.cost:
            tokens += (np.int32(self.witness.token).tobytes(),)
        if not tokens:
            raise DeadEndError(expected=self.expected())
        return tokens

    def after(self, token_id: int, vocabulary: Vocabulary) -> Step | None:
        following = self.inner.after(token_id, vocabulary)
        if following is None:
            return None
        if token_id in vocabulary.eos_token_ids:
            return FinishedStep(self.masks)
        if not self.left or not any(_holds(part, token_id) for part in self.tokens(vocabulary)):
            return None
        witness = Planner.of(self.masks).witness(following, vocabulary)
        if token_id == self.witness.token and self.witness.cost <= witness.cost:
            witness = self.witness.rest
        if witness.cost >= self.left:
            raise BudgetError(max_tokens=self.left, needed=int(min(witness.cost + 1, sys.maxsize)))
        return BudgetStep(following, self.left - 1, witness)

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
    witness, tokens = step.masks.tables.run(BudgetStep.first, step, sys.maxsize, vocabulary).witness, []
    while witness.cost:
        tokens.append(witness.token)
        witness = witness.rest
    return tokens


def _holds(part: bytes, token: int) -> bool:
    if isinstance(part, Bitmask):
        return bool(memoryview(part).cast("I")[token >> 5] >> (token & 31) & 1)
    return token in np.frombuffer(part, np.int32)
