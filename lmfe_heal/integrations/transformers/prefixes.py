"""Follows the sequences of one prompt, however a search reorders them or takes their tokens back."""

from __future__ import annotations

import copy
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from lmfe_heal.errors import Error, TokenError
from lmfe_heal.generation.stops import stopped_early
from lmfe_heal.masking.matcher import Matcher

_ID_SIZE = 8


@dataclass(slots=True, eq=False, repr=False)
class Prefix:
    """The first tokens of an output. Its end, or a fault, holds for all that follows it."""

    matcher: Matcher
    before: Prefix | None = None
    has_ended: bool = False
    fault: Error | None = None

    def fail(self, error: Error) -> None:
        # A copy has no traceback, which would keep the call of `generate` and its cache alive.
        self.fault = self.fault or copy.copy(error)


class PrefixCache:
    """Knows the sequences of the last two lengths, so that a step advances a matcher by one token."""

    def __init__(self, matcher: Matcher, *, end_ids: Collection[int], pad_id: int | None) -> None:
        self._end_ids, self._pad_id = end_ids, pad_id
        self._last = b"", Prefix(matcher)
        self._current: dict[bytes, Prefix] = {}
        self._previous: dict[bytes, Prefix] = {}

    def get(self, key: bytes) -> Prefix:
        """`key` is all the tokens that follow the prompt, as int64."""
        if len(key) != len(self._last[0]):
            self._previous, self._current = self._current, {}
        prefix = self._current.get(key)
        if prefix is None:
            before = self._previous.get(key[:-_ID_SIZE]) if key else None
            prefix = self._after(before, memoryview(key).cast("q")[-1]) if before else self._retrace(key)
            self._current[key] = prefix
        self._last = key, prefix
        return prefix

    def _retrace(self, key: bytes) -> Prefix:
        """Goes back along the last sequence to where this one leaves it."""
        last_key, prefix = self._last
        known, tokens = np.frombuffer(last_key, np.int64), np.frombuffer(key, np.int64)
        shared = min(len(known), len(tokens))
        shared = int(min(np.flatnonzero(known[:shared] != tokens[:shared])[:1], default=shared))
        for _ in range(len(known) - shared):
            assert prefix.before is not None
            prefix = prefix.before
        for token_id in tokens[shared:].tolist():
            prefix = self._after(prefix, token_id)
        return prefix

    def _after(self, before: Prefix, token_id: int) -> Prefix:
        prefix = Prefix(before.matcher, before, before.has_ended, before.fault)
        if prefix.has_ended or prefix.fault:
            return prefix
        is_end = token_id in self._end_ids
        try:
            prefix.matcher = before.matcher.copy()
            prefix.matcher.advance(token_id)
        except TokenError as error:
            # Padding follows a row that a stop string or a stopping criterion has ended.
            is_end = is_end or token_id == self._pad_id
            if not is_end:
                prefix.fail(error)
        except Error as error:
            prefix.fail(error)
        if is_end and not prefix.fault:
            prefix.has_ended = prefix.matcher.can_end()
            if not prefix.has_ended:
                prefix.fail(stopped_early("a stop string, a stopping criterion or an end token"))
        return prefix
