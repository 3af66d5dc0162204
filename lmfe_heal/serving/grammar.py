"""One request in a server's scheduler, where both vLLM and SGLang call it a grammar."""

from __future__ import annotations

import logging
from collections.abc import Collection, Sequence
from copy import copy
from typing import Any

import numpy as np

from lmfe_heal.errors import GenerationError, TokenError
from lmfe_heal.masking import Matcher
from lmfe_heal.masking.store import word_count
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.serving.constraints import Constraints
from lmfe_heal.vocabulary import table_of

_logger = logging.getLogger("lmfe_heal")


class Grammar:
    """Once built it never raises, as that would end the scheduler and all its other requests.

    A scheduler fails a request whose token is refused. So a mask that can't be made allows only the fault
    token, which `accept` then refuses.
    """

    def __init__(
        self,
        parser: Recognizer,
        constraints: Constraints,
        stop_token_ids: Collection[int] = (),
        logger: logging.Logger = _logger,
    ) -> None:
        vocabulary = constraints.vocabulary
        parser = parser.bound(vocabulary.special_tokens, vocabulary.eos_token_ids)
        matcher = Matcher(parser, vocabulary)
        matcher.fill_bitmask(np.empty(word_count(vocabulary), np.int32))  # Now it holds up no other request.
        self._matcher: Matcher | None = matcher
        self._fault_token, self._words, self._logger = constraints.fault_token, word_count(vocabulary), logger
        stops = {token for token in stop_token_ids if not table_of(vocabulary).piece(token)}
        self._own_ends = stops - {*vocabulary.eos_token_ids, *parser.markers.values()}
        """The special tokens that only this request stops on."""
        self._ends = self._own_ends.union(vocabulary.eos_token_ids)
        self.taken = 0
        self._ended_at: int | None = None
        """How many tokens came before the end token. The matcher holds only those."""
        self.fault = ""
        """Why the last token was refused."""

    @property
    def is_terminated(self) -> bool:
        return self._ended_at is not None

    def accept(self, tokens: Sequence[int]) -> bool:
        """Takes all of them or none. Any token may follow the end."""
        count = self._take(tokens)
        if count < len(tokens):
            self.rollback(count)
        return count == len(tokens)

    def count_allowed(self, tokens: Sequence[int]) -> int:
        """How many it would take, up to and with an end token."""
        ahead = self.copy()
        count = ahead._take(tokens)
        return count if ahead._ended_at is None else max(ahead._ended_at + 1 - self.taken, 0)

    def rollback(self, count: int) -> None:
        held = self.taken if self._ended_at is None else self._ended_at
        self.taken -= min(count, self.taken)
        if self.taken <= held:
            self._ended_at = None
        if self.taken < held:
            try:
                self._working().rollback(held - self.taken)
            except Exception as error:
                self._matcher = None
                self._note(error)

    def fill(self, row: Any) -> None:
        """Writes the mask into a NumPy row."""
        if self.is_terminated:
            row[:] = -1
            return
        # A tokenizer may have more tokens than its model has logits.
        whole = row if len(row) >= self._words else np.empty(self._words, np.int32)
        try:
            matcher = self._working()
            matcher.fill_bitmask(whole)
            allowed = self._own_ends if self._own_ends and matcher.can_end() else ()
        except Exception as error:
            self._note(error)
            whole[:], allowed = 0, {self._fault_token}
        if whole is not row:
            row[:] = whole[: len(row)]
        for token in allowed:
            if 0 <= token < 32 * len(row):
                row.view(np.uint32)[token // 32] |= np.uint32(1 << token % 32)

    def copy(self) -> Grammar:
        twin = copy(self)
        twin._matcher = copy(self._matcher)
        return twin

    def _take(self, tokens: Sequence[int]) -> int:
        for count, token in enumerate(tokens):
            try:
                if not self.is_terminated:
                    self._advance(token)
            except TokenError as error:
                if token != self._fault_token or not self.fault:
                    self.fault = str(error)
                return count
            except Exception as error:
                self._note(error)
                return count
            self.taken += 1
        return len(tokens)

    def _advance(self, token: int) -> None:
        matcher = self._working()
        if token in self._ends and matcher.can_end():
            self._ended_at = self.taken
        else:
            matcher.advance(token)

    def _working(self) -> Matcher:
        if self._matcher is None:
            raise GenerationError(f"a rollback failed: {self.fault}")
        return self._matcher

    def _note(self, error: Exception) -> None:
        self.fault = str(error)
        self._logger.error("A constraint has a fault, so its request fails if it gets there", exc_info=error)
