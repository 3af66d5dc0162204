"""What one pattern may cost."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from lmfe_heal.errors import LimitError

P = ParamSpec("P")
T = TypeVar("T")

MAX_PATTERN_LENGTH = 50_000
MAX_PATTERN_DEPTH = 100
MAX_PATTERN_WORK = 80_000
"""For building a pattern, or for one question about it. A unit is about the cost of making one term."""


class _Meter(threading.local):
    left: float | None = None


_meter = _Meter()


def spend(work: float) -> None:
    left = _meter.left
    if left is not None:
        if left < work:
            raise _too_complex()
        _meter.left = left - work


def metered(question: Callable[P, T]) -> Callable[P, T]:
    """Gives a call `MAX_PATTERN_WORK` to spend. The metered calls inside it share that."""

    @wraps(question)
    def ask(*args: P.args, **kwargs: P.kwargs) -> T:
        if _meter.left is not None:
            return question(*args, **kwargs)
        try:
            _meter.left = MAX_PATTERN_WORK
            return question(*args, **kwargs)
        except RecursionError:  # Hundreds of optional lookarounds in a row nest that deep.
            raise _too_complex() from None
        finally:
            _meter.left = None

    return ask


def _too_complex() -> LimitError:
    return LimitError(
        "a pattern has too many states; lower its repeat counts or drop a lookaround",
        limit="MAX_PATTERN_WORK",
        value=MAX_PATTERN_WORK,
    )
