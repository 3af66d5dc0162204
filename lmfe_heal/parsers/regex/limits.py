"""What one pattern may cost."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from time import perf_counter
from typing import ParamSpec, TypeVar

from lmfe_heal.errors import LimitError
from lmfe_heal.parsers.limits import DEFAULT_LIMITS, past_limit
from lmfe_heal.parsers.metering import running

P = ParamSpec("P")
T = TypeVar("T")

# Programs may set these, for the parsers that are given no `limits`.
MAX_PATTERN_LENGTH = DEFAULT_LIMITS.max_pattern_length
MAX_PATTERN_DEPTH = DEFAULT_LIMITS.max_pattern_depth
MAX_PATTERN_WORK = DEFAULT_LIMITS.max_pattern_work


def check_length(source: str) -> None:
    limits = running.job.limits
    most = MAX_PATTERN_LENGTH if limits is DEFAULT_LIMITS else limits.max_pattern_length
    if len(source) > most:
        raise past_limit(f"a pattern has {len(source)} characters", "max_pattern_length", most)


def depth_limit() -> int:
    limits = running.job.limits
    return MAX_PATTERN_DEPTH if limits is DEFAULT_LIMITS else limits.max_pattern_depth


def _work_limit() -> int:
    limits = running.job.limits
    return MAX_PATTERN_WORK if limits is DEFAULT_LIMITS else limits.max_pattern_work


def spend(work: float) -> None:
    """A unit is about the cost of making one term."""
    job = running.job
    left = job.pattern_work
    if left is not None:
        if left < work:
            raise _too_complex()
        job.pattern_work = left - work
    if perf_counter() > job.review_at:
        job.review()


def metered(question: Callable[P, T]) -> Callable[P, T]:
    """Gives a call `max_pattern_work` to spend. The metered calls inside it share that."""

    @wraps(question)
    def ask(*args: P.args, **kwargs: P.kwargs) -> T:
        job = running.job
        if job.pattern_work is not None:
            return question(*args, **kwargs)
        try:
            job.pattern_work = _work_limit()
            return question(*args, **kwargs)
        except RecursionError:  # Hundreds of optional lookarounds in a row nest that deep.
            raise _too_complex() from None
        finally:
            job.pattern_work = None

    return ask


def _too_complex() -> LimitError:
    what = "a pattern has too many states for its repeat counts or lookarounds"
    return past_limit(what, "max_pattern_work", _work_limit())
