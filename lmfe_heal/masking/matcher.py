"""The allowed tokens of one sequence, step by step."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy import ndarray

from lmfe_heal import caching
from lmfe_heal.errors import TokenError, UsageError
from lmfe_heal.kernel import fill
from lmfe_heal.masking.budget.steps import BudgetStep, free_steps
from lmfe_heal.masking.forcing import forced_tokens
from lmfe_heal.masking.history import History, entries, thinned
from lmfe_heal.masking.steps import Step, first_step, word_count
from lmfe_heal.parsers.metering import within
from lmfe_heal.parsers.places import place_of
from lmfe_heal.parsers.public.base import AnyParser, recognizer_of
from lmfe_heal.vocabulary import Vocabulary


class Matcher:
    """Follows one sequence through a parser. It is cheap: make one for each sequence.

    With `max_tokens`, it allows only tokens after which the output can still be finished in the tokens
    left. The end token is not counted. A budget that is too small raises `BudgetError`.
    """

    __slots__ = (
        "_free",
        "_generation",
        "_history",
        "_origin",
        "_step",
        "_then_left",
        "_vocabulary",
        "_words",
    )

    _free: int
    _then_left: int

    def __init__(self, parser: AnyParser, vocabulary: Vocabulary, *, max_tokens: int | None = None) -> None:
        parser = recognizer_of(parser)
        if not isinstance(vocabulary, Vocabulary):
            raise UsageError(
                f"expected a Vocabulary, such as Vocabulary.load(source), not {type(vocabulary).__name__}"
            )
        self._begin(first_step(parser, vocabulary), vocabulary)
        if max_tokens is not None:
            self._limit(max_tokens)

    @classmethod
    def _starting_at(cls, step: Step, vocabulary: Vocabulary) -> Matcher:
        matcher = cls.__new__(cls)
        matcher._begin(step, vocabulary)
        return matcher

    def _begin(self, step: Step, vocabulary: Vocabulary) -> None:
        self._step = step
        self._origin: tuple[Step, int | None] = step, None
        """The first step, and the budget."""
        self._history: History = None
        self._generation = caching.generation
        self._vocabulary = vocabulary
        self._words = word_count(vocabulary)

    def _limit(self, max_tokens: int) -> None:
        if isinstance(max_tokens, bool) or not isinstance(max_tokens, SupportsIndex) or int(max_tokens) < 0:
            raise UsageError(f"max_tokens must be a whole number, zero or more, not {max_tokens!r}")
        self._origin = self._step, operator.index(max_tokens)
        within(self._step.limits, self._plan, operator.index(max_tokens))

    def _plan(self, left: int) -> None:
        # A class of its own does the counting, so that a matcher with no budget pays nothing for it.
        free = free_steps(self._step, left, self._vocabulary) if type(self) is Matcher else 0
        if free:
            self.__class__ = _CountingMatcher
            self._free, self._then_left = free, left - free
        else:
            self._step = BudgetStep.first(self._step, left, self._vocabulary)

    def fill_bitmask(self, row: Any) -> None:
        """Writes the allowed tokens into an int32 NumPy or torch row: token t is bit t % 32 of word t // 32.

        Words past the vocabulary are cleared.
        """
        step = self._step
        tokens = step.tokens
        if tokens is None:
            tokens = step.tokens = within(step.limits, step.find_tokens, self._vocabulary)
        try:
            if type(row) is ndarray or not hasattr(row, "is_cpu"):
                fill(row, self._words, tokens)
            else:
                host = row.cpu().contiguous()
                fill(host.numpy(), self._words, tokens)
                if host is not row:
                    row.copy_(host)
        except (TypeError, ValueError) as error:
            raise UsageError(f"can't write the bitmask: {error}") from None

    def allowed_tokens(self) -> list[int]:
        """The allowed ids, ascending."""
        row = np.empty(self._words, np.int32)
        self.fill_bitmask(row)
        bits = np.unpackbits(row.astype("<i4", copy=False).view(np.uint8), bitorder="little")
        ids: list[int] = np.flatnonzero(bits.view(np.bool_)).tolist()
        return ids

    def advance(self, token_id: SupportsIndex) -> None:
        """Takes a token. One that is not allowed raises `TokenError` and changes nothing."""
        if type(token_id) is not int:
            token_id = _integer(token_id)
        step = self._step
        following = step.moves.get(token_id) or self._new_move(step, token_id)
        self._history = (step, token_id, self._history)
        self._step = following

    def _new_move(self, step: Step, token_id: int) -> Step:
        following = within(step.limits, step.find_move, token_id, self._vocabulary)
        if following is None:
            expected = within(step.limits, step.expected)
            raise TokenError(token_id, piece=self._vocabulary._piece(token_id), expected=expected)
        step.moves[token_id] = following
        if self._generation != caching.generation:
            self._history, self._generation = thinned(self._history), caching.generation
        return following

    def forced_tokens(self) -> list[int]:
        """The tokens that must come next, as the tokenizer would split their text. It does not advance.

        A last token that could still merge with what follows is held back, and so is the end token.
        """
        return within(self._step.limits, forced_tokens, self._step, self._vocabulary)

    def fill_draft_bitmasks(self, draft: Iterable[SupportsIndex], bitmask: Any) -> int:
        """Fills row i with the mask after the first i draft tokens, and gives how many of them are allowed.

        `bitmask` has a row more than there are tokens. The rows after a token that is not allowed repeat the
        last true one, so that none is empty. It does not advance.
        """
        tokens = list(draft)
        if getattr(bitmask, "ndim", None) != 2 or len(bitmask) != len(tokens) + 1:
            found = tuple(bitmask.shape) if hasattr(bitmask, "shape") else type(bitmask).__name__
            raise UsageError(
                f"{len(tokens)} draft tokens need a bitmask of {len(tokens) + 1} rows, not {found}"
            )
        ahead = self.copy()
        ahead.fill_bitmask(bitmask[0])
        for count, token in enumerate(tokens):
            try:
                ahead.advance(token)
            except TokenError:
                for row in bitmask[count + 1 :]:
                    ahead.fill_bitmask(row)
                return count
            ahead.fill_bitmask(bitmask[count + 1])
        return len(tokens)

    def _is_narrowed(self) -> bool:
        """Whether a budget takes tokens out of the present mask."""
        step = self._step
        return isinstance(step, BudgetStep) and within(step.limits, step.is_narrowed, self._vocabulary)

    def _without_budget(self) -> Matcher:
        step = self._step
        return Matcher._starting_at(step.inner if isinstance(step, BudgetStep) else step, self._vocabulary)

    def _place(self) -> str:
        """Where in the schema the output stands, such as `$.people[*].name`."""
        plain = self._step.unrestricted()
        return "" if plain is None else place_of(plain.state)

    def can_end(self) -> bool:
        """Whether the output so far is whole, so that an end token is allowed."""
        return self._step.can_end()

    def copy(self) -> Matcher:
        """An independent matcher at the same place, with the same tokens to roll back."""
        twin = self._starting_at(self._step, self._vocabulary)
        twin._origin, twin._history, twin._generation = self._origin, self._history, self._generation
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Matcher:
        return self.copy()

    def rollback(self, count: int) -> None:
        """Takes back the last `count` tokens."""
        if _integer(count) < 0:
            raise UsageError(f"can't roll back {count} tokens")
        step: Step | None = self._step
        history = self._history
        for taken in range(count):
            if history is None:
                raise UsageError(f"can't roll back {count} tokens: the matcher has taken {taken}")
            step, _, history = history
        self._step, self._history = step or self._replayed(history), history

    def _replayed(self, history: History) -> Step:
        """The step after these tokens, where it has not been kept."""
        first, max_tokens = self._origin
        again = Matcher._starting_at(first, self._vocabulary)
        if max_tokens is not None:
            again._limit(max_tokens)
        for _, token_id in reversed(entries(history)):
            again.advance(token_id)
        return again._step


class _CountingMatcher(Matcher):
    """Takes `_free` plain steps, and then sees whether the budget that is `_then_left` is still ample."""

    __slots__ = ()

    def advance(self, token_id: SupportsIndex) -> None:
        # A call to `Matcher.advance` would add a fifth to a step whose move is known.
        if type(token_id) is not int:
            token_id = _integer(token_id)
        step = self._step
        following = step.moves.get(token_id) or self._new_move(step, token_id)
        if self._free > 1:
            self._free -= 1
        else:
            following = within(step.limits, self._review, following)
        self._history = (step, token_id, self._history)
        self._step = following

    def _review(self, step: Step) -> Step:
        left, free = self._then_left, 1
        if not isinstance(step, BudgetStep) and not (free := free_steps(step, left, self._vocabulary)):
            step, free = BudgetStep.first(step, left, self._vocabulary), 1
        self._free, self._then_left = free, left - free
        return step

    def copy(self) -> Matcher:
        twin = super().copy()
        twin._free, twin._then_left = self._free, self._then_left
        return twin

    __copy__ = copy

    def rollback(self, count: int) -> None:
        super().rollback(count)
        self._free, self._then_left = 1, self._then_left + self._free + _integer(count) - 1


def _integer(number: SupportsIndex) -> int:
    try:
        return operator.index(number)
    except TypeError:
        raise UsageError(f"expected an integer, not {number!r:.60}") from None
