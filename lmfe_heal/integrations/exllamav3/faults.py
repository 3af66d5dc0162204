"""Ends one job with an error. What a filter raises would stop `AsyncGenerator` for good, for every job."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import Any

from exllamav3 import AsyncGenerator


class Ending:
    """Stands in for one job's `receive_sample`, which is where the engine ends a job and reports on it."""

    def __init__(self, job: Any) -> None:
        self._job, self._receive = job, job.receive_sample
        self.error: Exception | None = None

    @classmethod
    def of(cls, job: Any) -> Ending:
        if not isinstance(job.receive_sample, cls):
            job.receive_sample = cls(job)
        ending: Ending = job.receive_sample
        return ending

    def fail(self, error: Exception) -> None:
        """Outside the async generator's own loop this raises too, as the user's may not look for errors."""
        self.error = self.error or error
        if not _is_in_async_generator():
            raise error

    def __call__(self, *arguments: Any) -> Any:
        job, results = self._job, arguments[5]
        if self.error:
            job.max_new_tokens = 0  # So the engine frees the job as it does any other.
        count = len(results)
        has_ended, *rest = self._receive(*arguments)
        if self.error and has_ended:
            event = {"job": job, "serial": job.serial_number, "stage": "error", "eos": True}
            results[count:] = [event | {"error": self.error, "identifier": job.identifier}]
        return has_ended, *rest


def _is_in_async_generator() -> bool:
    with suppress(RuntimeError):  # No event loop.
        coroutine = (task := asyncio.current_task()) and task.get_coro()
        return getattr(coroutine, "cr_code", None) is AsyncGenerator._run_iteration.__code__
    return False
