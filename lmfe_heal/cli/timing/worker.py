"""Runs jobs in a fresh process with one thread. Only so can native code that hangs or aborts be survived."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from lmfe_heal.errors import Error

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
_SET_UP_SECONDS = 300.0
_GRACE_SECONDS = 0.5


class JobError(Error):
    """A job raised, killed its process, or ran out of time."""

    def __init__(self, reason: str, *, timed_out: bool = False) -> None:
        super().__init__(reason)
        self.timed_out = timed_out


class Worker:
    """A process that calls `set_up()` once, and the function that this returns for each job.

    A process that died, or could not be interrupted, is replaced at the next job. Our disk cache is `cache`,
    or else an empty folder, so that the user's own is neither read nor changed.
    """

    def __init__(self, set_up: Callable[[], Callable[..., Any]], *, cache: Path | None = None) -> None:
        self._set_up = set_up
        self._scratch = tempfile.TemporaryDirectory(prefix="lmfe-heal-")
        self._cache = str(cache or self._scratch.name)
        self._process: multiprocessing.process.BaseProcess | None = None

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._scratch.cleanup()

    def start(self) -> None:
        if self._process is not None:
            return
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(self._cache, far_end), daemon=True)
        self._process.start()
        far_end.close()
        try:
            # As an argument of the process, a large one would block for ever if the process died early.
            self._ask(self._set_up, _SET_UP_SECONDS)
        except JobError:
            self._stop()
            raise

    def run(self, *job: Any, timeout: float) -> Any:
        self.start()
        return self._ask((job, timeout), timeout + _GRACE_SECONDS)

    def _ask(self, message: Any, timeout: float) -> Any:
        try:
            self._pipe.send(message)
            if not self._pipe.poll(timeout):
                self._stop()
                raise JobError("no answer in time, so the process was ended", timed_out=True)
            failure, result = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise JobError(f"the process died with exit code {self._stop()}") from None
        if failure:
            raise failure
        return result

    def _stop(self) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        self._pipe.close()  # An idle process ends by itself at this, and releases what it holds.
        process.join(_GRACE_SECONDS)
        process.kill()
        process.join()
        return process.exitcode


def in_new_process(function: Callable[..., Any], *job: Any, timeout: float, cache: Path | None = None) -> Any:
    with Worker(partial(_as_it_is, function), cache=cache) as worker:
        return worker.run(*job, timeout=timeout)


def _as_it_is(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def _serve(cache: str, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles it, and ends this process.
    os.environ.update(_ONE_THREAD, LMFE_HEAL_CACHE_DIR=cache)
    os.dup2(2, 1)  # Some peers print, and stdout is for results.
    try:
        handle = pipe.recv()()
    except Exception as error:
        pipe.send((_describe(error), None))
        return
    pipe.send((None, None))
    with suppress(EOFError, ConnectionError):  # The parent is done with us.
        while True:
            pipe.send(_attempt(handle, *pipe.recv()))


def _attempt(handle: Callable[..., Any], job: tuple[Any, ...], timeout: float) -> tuple[JobError | None, Any]:
    try:
        with _alarm(timeout):
            return None, handle(*job)
    except (Exception, _OutOfTime) as error:
        return _describe(error), None


class _OutOfTime(BaseException):
    """Not an Exception, which an engine might swallow."""


@contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    """Interrupts Python code, which saves the seconds that a new process would spend on imports."""
    if sys.platform == "win32":
        yield
        return

    def ring(*_: object) -> None:
        raise _OutOfTime(f"no answer in {seconds:g} s")

    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _describe(error: BaseException) -> JobError:
    if isinstance(error, Error | _OutOfTime):
        return JobError(str(error), timed_out=isinstance(error, _OutOfTime))
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return JobError(f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}: {error}")
