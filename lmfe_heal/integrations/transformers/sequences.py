"""Follows the sequences of one prompt, however a search reorders them or takes their tokens back."""

from __future__ import annotations

import copy
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lmfe_heal.errors import Error, TokenError
from lmfe_heal.generation.stops import stopped_early
from lmfe_heal.masking.matcher import Matcher

Tokens = NDArray[np.int64]


@dataclass(slots=True, eq=False, repr=False)
class Place:
    """Where some tokens lead. The end of the output, or a fault, holds for all that follows it."""

    matcher: Matcher
    before: Place | None = None
    has_ended: bool = False
    fault: Error | None = None

    def fail(self, error: Error) -> None:
        # A copy has no traceback, which would keep the call of `generate` and its cache alive.
        self.fault = self.fault or copy.copy(error)


class Sequences:
    """Knows the sequences of the last two lengths, so that a step advances a matcher by one token."""

    def __init__(self, matcher: Matcher, *, end_ids: Collection[int], pad_id: int | None) -> None:
        self._end_ids, self._pad_id = end_ids, pad_id
        self._last = np.empty(0, np.int64), Place(matcher)
        self._current: dict[bytes, Place] = {}
        self._previous: dict[bytes, Place] = {}

    def place_after(self, tokens: Tokens) -> Place:
        """`tokens` are all that follow the prompt. The array must not change afterwards."""
        if len(tokens) != len(self._last[0]):
            self._previous, self._current = self._current, {}
        key = tokens.tobytes()
        place = self._current.get(key)
        if place is None:
            before = self._previous.get(key[: -tokens.itemsize]) if key else None
            place = self._retrace(tokens) if before is None else self._after(before, int(tokens[-1]))
            self._current[key] = place
        self._last = tokens, place
        return place

    def _retrace(self, tokens: Tokens) -> Place:
        """Goes back along the last sequence to where this one leaves it."""
        known, place = self._last
        shared = min(len(known), len(tokens))
        shared = int(min(np.flatnonzero(known[:shared] != tokens[:shared])[:1], default=shared))
        for _ in range(len(known) - shared):
            assert place.before is not None
            place = place.before
        for token_id in tokens[shared:].tolist():
            place = self._after(place, token_id)
        return place

    def _after(self, before: Place, token_id: int) -> Place:
        place = Place(before.matcher, before, before.has_ended, before.fault)
        if place.has_ended or place.fault:
            return place
        is_end = token_id in self._end_ids
        try:
            place.matcher = before.matcher.copy()
            place.matcher.advance(token_id)
        except TokenError as error:
            # Padding follows a row that a stop string or a stopping criterion has ended.
            is_end = is_end or token_id == self._pad_id
            if not is_end:
                place.fail(error)
        except Error as error:
            place.fail(error)
        if is_end and not place.fault:
            place.has_ended = place.matcher.can_end()
            if not place.has_ended:
                place.fail(stopped_early("a stop string, a stopping criterion or an end token"))
        return place
