"""Progress on stderr: a bar on a terminal, and lines in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

from lmfe_heal.cli.terminal import report

_SECONDS = 10
"""Between two lines at most, if batches are quicker, and before a rate is worth showing."""


@contextmanager
def progress(done: int, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives the function to call with each new count. A pipe has no total."""
    if not sys.stderr.isatty():
        yield _Log(done, total).show
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (BarColumn(), MofNCompleteColumn(), "records", TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, transient=True) as bar:
        task = bar.add_task("", completed=done, total=total)
        yield lambda count: bar.update(task, completed=count)


class _Log:
    """A line at the start, and after a batch if a hundredth of the work or ten seconds have gone by."""

    def __init__(self, done: int, total: int | None) -> None:
        self._total = total
        self._first = self._last = done, monotonic()
        report(self._counted(done))

    def show(self, count: int) -> None:
        now, (shown, shown_at), (first, started) = monotonic(), self._last, self._first
        is_due = count - shown >= (self._total or count) / 100 or now - shown_at >= _SECONDS
        if count == shown or not is_due:
            return
        self._last, line = (count, now), self._counted(count)
        if now - started >= _SECONDS:
            rate = (count - first) / (now - started)
            line += f", {rate * 60:,.1f} a minute"
            if self._total is not None and count < self._total:
                line += f", {timedelta(seconds=round((self._total - count) / rate))} left"
        report(line)

    def _counted(self, count: int) -> str:
        return f"{count} records" if self._total is None else f"{count} of {self._total} records"
