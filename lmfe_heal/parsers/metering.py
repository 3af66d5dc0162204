"""Holds a call to its parser's limits, however deep in the shared states it goes."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from math import inf
from time import perf_counter, thread_time
from typing import Any, TypeVar

from lmfe_heal import caching
from lmfe_heal.errors import LimitError
from lmfe_heal.parsers.limits import DEFAULT_LIMITS, Limits, past_limit

T = TypeVar("T")

_REVIEW_EVERY = 0.01
"""Seconds. The thread's own clock is a system call, so the wall clock says when to read it."""

_LONGEST_COUNTED = 0.1
"""Of one stretch between checks. A longer one is an import, a collection or a plain pass over the input."""


class Job:
    """One call from the user."""

    __slots__ = ("cpu_time", "limits", "pattern_work", "proof", "review_at", "seconds_left")

    def __init__(self, limits: Limits, review_at: float) -> None:
        self.limits = limits
        self.review_at = review_at
        self.cpu_time = 0.0
        self.seconds_left = limits.max_step_seconds
        self.pattern_work: float | None = None
        """What is left for the question that a pattern is being asked, if it is."""
        self.proof: Any = None
        """The proof of a schema that is under way. It ends with the call, wherever that is interrupted."""

    def review(self) -> None:
        earlier, self.cpu_time = self.cpu_time, thread_time()
        self.seconds_left -= min(self.cpu_time - earlier, _LONGEST_COUNTED) if earlier else _REVIEW_EVERY
        if self.seconds_left < 0:
            what = "the constraint takes too long to work out"
            raise past_limit(what, "max_step_seconds", self.limits.max_step_seconds)
        self.review_at = perf_counter() + _REVIEW_EVERY


class _Running(threading.local):
    def __init__(self) -> None:
        self.job = Job(DEFAULT_LIMITS, inf)


running = _Running()


def within(limits: Limits, action: Callable[..., T], *arguments: Any) -> T:
    """Runs one call. Those inside it that have the same limits, such as a parser's parts, share its time."""
    outer = running.job
    if outer.review_at < inf and outer.limits is limits:
        return action(*arguments)
    if caching.charged > caching.CAPACITY:
        caching.empty_all()
    try:
        running.job = Job(limits, perf_counter() + _REVIEW_EVERY)
        result = action(*arguments)
        running.job = outer  # An interrupt may land on either of the two, but not on both.
        return result
    except RecursionError:
        raise nesting_error() from None
    finally:
        running.job = outer


def check_time() -> None:
    """Belongs in each loop or recursion that may take more than a pass over the input."""
    job = running.job
    if perf_counter() > job.review_at:
        job.review()


def allow_for_text(size: int) -> None:
    """Reading a long text is many steps in one call, so each 16 KiB of it gets the time of another."""
    job = running.job
    job.seconds_left += job.limits.max_step_seconds * (size >> 14)


def check_alternatives(count: int) -> None:
    limit = running.job.limits.max_alternatives
    if count > limit:
        raise past_limit("there are too many alternatives at once", "max_alternatives", limit)


def search_limit() -> int:
    return running.job.limits.max_search


def check_search(steps: int) -> None:
    check_time()
    if steps > search_limit():
        raise past_limit("the schema's conditions take too long to reconcile", "max_search", search_limit())


def nesting_error(what: str = "the schema") -> LimitError:
    return LimitError(
        f"{what} is nested too deeply", limit="sys.getrecursionlimit()", value=sys.getrecursionlimit()
    )
