"""The step of a matcher whose budget may be tight, and the bound that tells when it can't be."""

from __future__ import annotations

import math
import sys

from lmfe_heal.errors import BudgetError, DeadEndError, LimitError
from lmfe_heal.kernel import Bitmask
from lmfe_heal.masking.budget.groups import bits_of, holds
from lmfe_heal.masking.budget.planner import Planner
from lmfe_heal.masking.budget.spelling import UNSPELLABLE, Witness, traits_of
from lmfe_heal.masking.steps import FinishedStep, StateStep, Step
from lmfe_heal.parsers.engine.protocol import ending_too_long
from lmfe_heal.parsers.engine.tokens import Tokens
from lmfe_heal.parsers.metering import lift_time_limit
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
    def first(
        cls, inner: Step, left: int, vocabulary: Vocabulary, known: Witness = UNSPELLABLE
    ) -> BudgetStep:
        """`known` serves if the planner finds no ending that fits."""
        plain = inner.unrestricted()
        assert plain is not None
        planner = Planner.of(inner.masks, vocabulary)
        witness = planner.witness(inner, vocabulary)
        witness = known if known.cost <= left < witness.cost else witness
        if witness.cost == math.inf:
            if planner.endings.of(plain.state).size == math.inf:
                raise ending_too_long()
            raise DeadEndError(expected="the rest of a whole output")
        if witness.cost > left:
            raise BudgetError(max_tokens=left, needed=int(witness.cost))
        return cls(inner, left, witness)

    def is_narrowed(self, vocabulary: Vocabulary) -> bool:
        mine, inner = (
            bits_of(step.tokens(vocabulary), self.masks.store.words) for step in (self, self.inner)
        )
        return bool((mine != inner).any())

    def find_tokens(self, vocabulary: Vocabulary) -> Tokens:
        tokens, words = self.inner.tokens(vocabulary), self.masks.store.words
        try:
            dear = Planner.of(self.masks, vocabulary).too_dear(self.inner, self.left, vocabulary)
        except LimitError:  # The budget was accepted, so the output goes on by the way that is known to fit.
            lift_time_limit()
            dear = ~bits_of(self.masks.tree.special(None), words)
        if not dear.any():
            return tokens
        row = bits_of(tokens, words) & ~dear
        if self.witness.cost:
            row[self.witness.run[0] >> 5] |= 1 << (self.witness.run[0] & 31)
        elif not row.any():
            raise DeadEndError(expected=self.expected())
        return (Bitmask(row),)

    def after(self, token_id: int, vocabulary: Vocabulary) -> Step | None:
        following = self.inner.after(token_id, vocabulary)
        if following is None:
            return None
        if token_id in vocabulary.eos_token_ids:
            return FinishedStep(self.masks)
        is_planned = self.witness.run[:1] == (token_id,)
        if not (is_planned or (self.left and self._allows(token_id, vocabulary))):
            return None
        witness = self.witness.without_first() if is_planned else UNSPELLABLE
        if not is_planned:
            lift_time_limit()  # The mask has promised an ending.
        try:
            found = Planner.of(self.masks, vocabulary).witness(following, vocabulary)
            witness = found if found.cost < witness.cost else witness
        except LimitError:
            if not is_planned:
                raise
        if witness.cost >= self.left:
            raise BudgetError(max_tokens=self.left, needed=int(min(witness.cost + 1, sys.maxsize)))
        return BudgetStep(following, self.left - 1, witness)

    def _allows(self, token: int, vocabulary: Vocabulary) -> bool:
        return holds(bits_of(self.tokens(vocabulary), self.masks.store.words), token)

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
        tokens.append(witness.run[0])
        witness = witness.without_first()
    return tokens
