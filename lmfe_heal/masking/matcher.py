"""The allowed tokens of one sequence, step by step."""

from __future__ import annotations

import operator
from array import array
from collections import deque
from collections.abc import Iterable
from copy import copy
from typing import Any, SupportsIndex

from numpy import ndarray

from lmfe_heal.errors import TokenError, UsageError
from lmfe_heal.kernel import advance, allowed, fill
from lmfe_heal.masking.budget.spelling import FINISHED, UNSPELLABLE, Witness
from lmfe_heal.masking.budget.steps import BudgetStep, free_steps
from lmfe_heal.masking.forcing import forced_tokens
from lmfe_heal.masking.masks import Masks
from lmfe_heal.masking.steps import FinishedStep, StateStep, Step, masks_for
from lmfe_heal.masking.store import ids_in
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.engine.tokens import Tokens
from lmfe_heal.parsers.metering import lift_time_limit, nesting_error
from lmfe_heal.parsers.public.base import AnyParser, recognizer_of
from lmfe_heal.vocabulary import Vocabulary

_POSITIONS_KEPT = 64
"""A position can be as large as the schema. An earlier one is found by taking the tokens again."""

_Position = State | Step
"""A plain state, which the kernel runs, or a step that narrows one."""

_Earlier = tuple[int, Any, Any]
"""The tokens from before a matcher was copied: their count, and the original's `_taken` and `_earlier`.

So copies share them. An array only grows at its end, and the count says how much of it is meant.
"""


class Matcher:
    """Follows one sequence through a parser. It is cheap: make one for each sequence.

    With `max_tokens`, it allows only tokens after which the output can still be finished in the tokens
    left. The end token is not counted. A budget that is too small raises `BudgetError`.
    """

    __slots__ = (
        "_at",
        "_earlier",
        "_first",
        "_free_until",
        "_masks",
        "_max_tokens",
        "_recent",
        "_taken",
        "_tokens",
        "_vocabulary",
        "_words",
    )

    def __init__(self, parser: AnyParser, vocabulary: Vocabulary, *, max_tokens: int | None = None) -> None:
        recognizer = recognizer_of(parser)
        if not isinstance(vocabulary, Vocabulary):
            raise UsageError(
                f"expected a Vocabulary, such as Vocabulary.load(source), not {type(vocabulary).__name__}"
            )
        recognizer = recognizer.bound(vocabulary.special_tokens, vocabulary.eos_token_ids)
        self._begin(recognizer.start(), masks_for(recognizer, vocabulary), vocabulary, max_tokens)

    def _begin(self, first: _Position, masks: Masks, vocabulary: Vocabulary, max_tokens: int | None) -> None:
        self._at = self._first = first
        self._masks, self._vocabulary, self._words = masks, vocabulary, masks.store.words
        self._tokens: Tokens | None = None
        self._taken = array("i")
        self._earlier: _Earlier = (0, None, None)
        self._recent: deque[_Position] | None = None
        """The positions before the last tokens. Kept from the first rollback on: most matchers see none,
        and all that a server's sequences hold is work for the garbage collector."""
        self._max_tokens = self._free_until = None if max_tokens is None else _checked_budget(max_tokens)
        """Up to the second count of tokens the budget is known to be ample."""
        if max_tokens is not None:
            self._at = masks.tables.run(self._reviewed, first, 0)

    def _reviewed(self, at: _Position, taken: int, known: Witness = UNSPELLABLE) -> _Position:
        assert self._max_tokens is not None
        left, free = self._max_tokens - taken, 0
        if not isinstance(at, BudgetStep) and not (
            free := free_steps(self._step(at), left, self._vocabulary)
        ):
            if taken:
                lift_time_limit()  # The budget has been accepted.
            at = BudgetStep.first(self._step(at), left, self._vocabulary, known)
        self._free_until = taken + free
        return at

    def _step(self, at: _Position) -> Step:
        return at if isinstance(at, Step) else StateStep(at, self._masks)

    def fill_bitmask(self, row: Any) -> None:
        """Writes the allowed tokens into an int32 NumPy or torch row: token t is bit t % 32 of word t // 32.

        Words past the vocabulary are cleared.
        """
        tokens = self._tokens
        if tokens is None:
            try:
                tokens = self._tokens = allowed(self._masks, self._at) or self._find_tokens()
            except RecursionError:
                raise nesting_error() from None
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

    def _find_tokens(self) -> Tokens:
        """For what the kernel leaves: a step, or a dead end."""
        return self._masks.tables.run(self._step(self._at).tokens, self._vocabulary)

    def allowed_tokens(self) -> list[int]:
        """The allowed ids, ascending."""
        ids: list[int] = ids_in(self._tokens or self._find_tokens(), self._words).tolist()
        return ids

    def advance(self, token_id: SupportsIndex) -> None:
        """Takes a token. One that is not allowed raises `TokenError` and changes nothing."""
        if type(token_id) is not int:
            token_id = _integer(token_id)
        at = self._at
        try:
            following = advance(self._masks, at, token_id) or self._find_following(token_id)
        except RecursionError:
            raise nesting_error() from None
        if self._free_until is not None and (taken := self._count() + 1) >= self._free_until:
            following = self._masks.tables.run(self._reviewed, following, taken)
        self._taken.append(token_id)
        if self._recent is not None:
            self._recent.append(at)
        if following is not at:
            self._tokens = None
            self._at = following

    def _count(self) -> int:
        return self._earlier[0] + len(self._taken)

    def _all_tokens(self) -> array[int]:
        parts, (start, taken, earlier) = [], (self._count(), self._taken, self._earlier)
        while earlier is not None:
            parts.append(taken[: start - earlier[0]])
            start, taken, earlier = earlier
        return array("i", b"".join(reversed(parts)))

    def _find_following(self, token_id: int) -> _Position:
        """For what the kernel leaves: a step, several readings, a special token, or a refusal."""
        masks, at = self._masks, self._at
        key = (*at, token_id) if isinstance(at, State) and at.is_common() else None
        if known := masks.own.get(key):
            return known  # type: ignore[return-value]
        step = self._step(at)
        following = masks.tables.run(step.after, token_id, self._vocabulary)
        if following is None:
            expected = masks.tables.run(step.expected)
            raise TokenError(token_id, piece=self._vocabulary._piece(token_id), expected=expected)
        position = _position(following)
        return (
            masks.tables.keep(masks.own, key, position) if key and isinstance(position, State) else position
        )

    def forced_tokens(self) -> list[int]:
        """The tokens that must come next, as the tokenizer would split their text. It does not advance.

        A last token that could still merge with what follows is held back, and so is the end token.
        """
        return self._masks.tables.run(forced_tokens, step_of(self), self._vocabulary)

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

    def can_end(self) -> bool:
        """Whether the output so far is whole, so that an end token is allowed."""
        at = self._at
        if isinstance(at, State) and at.lexer.label is None and at.continuation is not None:
            return False
        return self._masks.tables.run(at.can_end)

    def copy(self) -> Matcher:
        """An independent matcher at the same place, with the same tokens to roll back."""
        twin = object.__new__(type(self))
        for name in Matcher.__slots__:
            setattr(twin, name, getattr(self, name))
        twin._taken, twin._recent = array("i"), copy(self._recent)
        if self._taken:
            twin._earlier = self._count(), self._taken, self._earlier
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Matcher:
        return self.copy()

    def rollback(self, count: int) -> None:
        """Takes back the last `count` tokens."""
        count, taken = _integer(count), self._count()
        if count < 0:
            raise UsageError(f"can't roll back {count} tokens")
        if count > taken:
            raise UsageError(f"can't roll back {count} tokens: the matcher has taken {taken}")
        tokens = self._all_tokens()
        kept = tokens[: taken - count]
        if count > len(self._recent or ()):
            self._replay(kept, tokens[taken - count :])
        elif self._recent:
            for _ in range(count):
                self._at = self._recent.pop()
        self._taken, self._earlier = kept, (0, None, None)
        self._tokens, self._free_until = None, self._max_tokens and 0

    def _replay(self, kept: array[int], undone: array[int]) -> None:
        """It leaves the budget out on the way, as that might now judge a token otherwise."""
        again = matcher_at(self._step(self._first), self._vocabulary)
        again._recent = deque(maxlen=_POSITIONS_KEPT)
        for token_id in kept:
            again.advance(token_id)
        at = again._at
        if self._max_tokens is not None:
            known = self._at.witness if isinstance(self._at, BudgetStep) else UNSPELLABLE
            if isinstance(self._at, FinishedStep):
                known = FINISHED
            known = known.after(*[token for token in undone if token not in self._vocabulary.eos_token_ids])
            at = self._masks.tables.run(self._reviewed, at, len(kept), known)
            again._recent.clear()
        self._at, self._recent = at, again._recent


def matcher_at(step: Step, vocabulary: Vocabulary, max_tokens: int | None = None) -> Matcher:
    matcher = object.__new__(Matcher)
    matcher._begin(_position(step), step.masks, vocabulary, max_tokens)
    return matcher


def step_of(matcher: Matcher) -> Step:
    return matcher._step(matcher._at)


def without_budget(matcher: Matcher) -> Matcher:
    step = step_of(matcher)
    return matcher_at(step.inner if isinstance(step, BudgetStep) else step, matcher._vocabulary)


def is_narrowed(matcher: Matcher) -> bool:
    """Whether a budget takes tokens out of the present mask."""
    step = step_of(matcher)
    return isinstance(step, BudgetStep) and step.masks.tables.run(step.is_narrowed, matcher._vocabulary)


def path_of(matcher: Matcher) -> str:
    """Where in the schema the output stands, such as `$.people[*].name`."""
    plain = step_of(matcher).unrestricted()
    return "" if plain is None else plain.state.describe()


def _position(step: Step) -> _Position:
    return step.state if isinstance(step, StateStep) else step


def _checked_budget(max_tokens: int) -> int:
    if isinstance(max_tokens, bool) or not isinstance(max_tokens, SupportsIndex) or int(max_tokens) < 0:
        raise UsageError(f"max_tokens must be a whole number, zero or more, not {max_tokens!r}")
    return operator.index(max_tokens)


def _integer(number: SupportsIndex) -> int:
    try:
        return operator.index(number)
    except TypeError:
        raise UsageError(f"expected an integer, not {number!r:.60}") from None
