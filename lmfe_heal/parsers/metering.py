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
    """One call from the user. Most are over in microseconds, so it starts with the class's own values."""

    limits = DEFAULT_LIMITS
    meter: Meter | None = None
    review_at = inf
    cpu_time = seconds_spent = 0.0
    pattern_work: float | None = None
    """What is left for the question that a pattern is being asked, if it is."""
    proof: Any = None
    """The proof of a schema that is under way. It ends with the call, wherever that is interrupted."""

    def review(self) -> None:
        earlier, self.cpu_time = self.cpu_time, thread_time()
        self.seconds_spent += min(self.cpu_time - earlier, _LONGEST_COUNTED) if earlier else _REVIEW_EVERY
        if self.seconds_spent > self.limits.max_step_seconds:
            what = "the constraint takes too long to work out"
            raise past_limit(what, "max_step_seconds", self.limits.max_step_seconds)
        self.review_at = perf_counter() + _REVIEW_EVERY


class _Running(threading.local):
    def __init__(self) -> None:
        self.job = Job()


running = _Running()


class Meter:
    """What begins jobs: it has their limits, and is charged for what they keep."""

    running = running

    def __init__(self, limits: Limits) -> None:
        self.limits = limits

    def new_job(self) -> Job | None:
        """None inside a call that has the same limits, so that a parser's parts share its time."""
        outer = running.job
        if outer.limits is self.limits and outer.review_at < inf:
            return None
        if caching.charged > caching.CAPACITY or caching.chores:
            caching.make_room()
        job = Job()
        job.limits, job.meter, job.review_at = self.limits, self, perf_counter() + _REVIEW_EVERY
        return job

    def run(self, action: Callable[..., T], *arguments: Any) -> T:
        """Runs one call from the user."""
        outer, job = running.job, self.new_job()
        if job is None:
            return action(*arguments)
        try:
            running.job = job
            result = action(*arguments)
            running.job = outer  # An interrupt may land on either of the two, but not on both.
            return result
        except RecursionError:
            raise nesting_error() from None
        finally:
            running.job = outer

    def charge(self, size: int) -> None:
        """It keeps nothing, unless a subclass does."""


def within(limits: Limits, action: Callable[..., T], *arguments: Any) -> T:
    """Runs a call that belongs to no parser yet."""
    return Meter(limits).run(action, *arguments)


def check_time() -> None:
    """Belongs in each loop or recursion that may take more than a pass over the input."""
    job = running.job
    if perf_counter() > job.review_at:
        job.review()


def charge(size: int) -> None:
    """For what a parser's cache may come to hold, if it grows with the schema or the output."""
    meter = running.job.meter
    if meter is not None:
        meter.charge(size)


def allow_for_text(size: int) -> None:
    """Reading a long text is many steps in one call, so each 16 KiB of it gets the time of another."""
    job = running.job
    job.seconds_spent -= job.limits.max_step_seconds * (size >> 14)


def lift_time_limit() -> None:
    """For the rest of a call that has to keep a promise, and whose work has a bound of its own."""
    running.job.seconds_spent = -inf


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
    most = sys.getrecursionlimit()
    return LimitError(f"{what} is nested too deeply", limit="sys.getrecursionlimit()", value=most)
