"""The allowed tokens of one sequence, step by step."""

from __future__ import annotations

import operator
from typing import Any, SupportsIndex

import numpy as np
from numpy import ndarray

from lmfe_heal.errors import TokenError, UsageError
from lmfe_heal.kernel import fill
from lmfe_heal.masking.steps import Step, first_step, word_count
from lmfe_heal.parsers.protocol import Parser, nesting_error
from lmfe_heal.vocabulary import Vocabulary

_History = tuple[Step, "_History"] | None


class Matcher:
    """Follows one sequence through a parser. It is cheap: make one for each sequence."""

    __slots__ = ("_history", "_step", "_vocabulary", "_words")

    def __init__(self, parser: Parser, vocabulary: Vocabulary) -> None:
        if not isinstance(parser, Parser):
            raise UsageError(
                f"expected a parser, such as JsonSchemaParser(schema), not {type(parser).__name__}"
            )
        if not isinstance(vocabulary, Vocabulary):
            raise UsageError(
                f"expected a Vocabulary, such as Vocabulary.load(source), not {type(vocabulary).__name__}"
            )
        self._begin(first_step(parser, vocabulary), vocabulary)

    @classmethod
    def _starting_at(cls, step: Step, vocabulary: Vocabulary) -> Matcher:
        matcher = cls.__new__(cls)
        matcher._begin(step, vocabulary)
        return matcher

    def _begin(self, step: Step, vocabulary: Vocabulary) -> None:
        self._step = step
        self._history: _History = None
        self._vocabulary = vocabulary
        self._words = word_count(vocabulary)

    def fill_bitmask(self, row: Any) -> None:
        """Writes the allowed tokens into an int32 NumPy or torch row: token t is bit t % 32 of word t // 32.

        Words past the vocabulary are cleared.
        """
        step = self._step
        tokens = step.tokens
        if tokens is None:
            try:
                tokens = step.tokens = step.find_tokens(self._vocabulary)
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
        following = step.moves.get(token_id)
        if following is None:
            try:
                following = step.find_move(token_id, self._vocabulary)
            except RecursionError:
                raise nesting_error() from None
            if following is None:
                raise TokenError(token_id, piece=self._vocabulary._piece(token_id), expected=step.expected())
            step.moves[token_id] = following
        self._history = (step, self._history)
        self._step = following

    def can_end(self) -> bool:
        """Whether the output so far is whole, so that an end token is allowed."""
        return self._step.can_end()

    def copy(self) -> Matcher:
        """An independent matcher at the same place, with the same tokens to roll back."""
        twin = self._starting_at(self._step, self._vocabulary)
        twin._history = self._history
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Matcher:
        return self.copy()

    def rollback(self, count: int) -> None:
        """Takes back the last `count` tokens."""
        if _integer(count) < 0:
            raise UsageError(f"can't roll back {count} tokens")
        step, history = self._step, self._history
        for taken in range(count):
            if history is None:
                raise UsageError(f"can't roll back {count} tokens: the matcher has taken {taken}")
            step, history = history
        self._step, self._history = step, history


def _integer(number: SupportsIndex) -> int:
    try:
        return operator.index(number)
    except TypeError:
        raise UsageError(f"expected an integer, not {number!r:.60}") from None
