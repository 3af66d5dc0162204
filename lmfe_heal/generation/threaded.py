"""Makes a blocking engine awaitable, by running it on a thread of its own."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing, suppress
from typing import Any, cast

from lmfe_heal.errors import GenerationError
from lmfe_heal.generation.engine import AsyncEngine, Engine, Options
from lmfe_heal.generation.row import Probe, Row
from lmfe_heal.generation.wrapper import AsyncWrapper


class SharedBatch(ABC):
    """Rows of several calls that go through the model together, and come and go between any two steps."""

    @abstractmethod
    def add(self, rows: Sequence[Row], options: Options) -> bool:
        """Takes the rows, or says that only `Engine.run` can follow these options."""

    @abstractmethod
    def step(self) -> None:
        """Runs the model once. A fault goes to its rows, and another thread may fail a row at any time."""

    def probe_options(self, options: Options) -> Options | None:
        """The options with which probes join as rows, if `Engine.score` can't run beside the batch."""
        return None


def threaded(engine: Engine, batch: SharedBatch | None = None) -> AsyncWrapper:
    """Concurrent calls share `batch`. Those that it does not take wait for their turn."""
    return AsyncWrapper(cast(AsyncEngine, ThreadedEngine(engine, batch)))


class ThreadedEngine:
    """An `AsyncEngine`. It runs the blocking one, and leaves to it every question about the model."""

    def __init__(self, engine: Engine, batch: SharedBatch | None = None) -> None:
        self._engine, self._batch = engine, batch
        self._thread = ThreadPoolExecutor(1, "lmfe-heal engine")
        self._batched: list[_Call] = []
        self._waiting: list[_Call] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    async def run(self, rows: Sequence[Row], options: Options) -> AsyncGenerator[None, None]:
        call = _Call(rows, options)
        start = self._thread.submit(self._start, call)
        try:
            while not call.is_over:
                await call.news()
                yield
            if call.fault:
                raise call.fault
        finally:
            start.cancel()
            call.abandon()

    async def score(self, probes: Sequence[Probe], options: Options) -> None:
        def score() -> None:
            with self._engine.turn:
                self._engine.score(probes, options)

        if not self._batch or (own := self._batch.probe_options(options)) is None:
            await asyncio.wrap_future(self._thread.submit(score))
            return
        for group in (probes[:1], probes[1:]):  # The others then find the prompt in the cache.
            async with aclosing(self.run(group, dict(own))) as steps:
                async for _ in steps:
                    pass

    def _start(self, call: "_Call") -> None:
        try:
            if self._batch and self._batch.add(call.rows, call.options):
                if not self._batched:
                    self._thread.submit(self._step, self._batch)
                self._batched.append(call)
            else:
                self._waiting.append(call)
                self._thread.submit(self._run_waiting)
        except Exception as fault:
            call.end(fault)

    def _run_waiting(self) -> None:
        """An engine that batches takes the first call along with those that ask for the same."""
        if not self._waiting:
            return
        first, *others = self._waiting
        alike = [call for call in others if self._batch and call.is_like(first)]
        self._waiting = [call for call in others if call not in alike]
        self._run_together([first, *alike])

    def _run_together(self, calls: list["_Call"]) -> None:
        rows = [row for call in calls for row in call.rows if not row.is_finished]
        try:
            with self._engine.turn, closing(self._engine.run(rows, dict(calls[0].options))) as steps:
                for _ in steps:
                    pass
        except Exception as fault:
            for call in calls:
                if len(calls) == 1:
                    call.end(fault)
                else:  # So that only the call fails that causes it.
                    self._run_together([call])
        else:
            for call in calls:
                call.end()

    def _step(self, batch: SharedBatch) -> None:
        """Each step queues the next, behind the calls that have come meanwhile."""
        try:
            with self._engine.turn:
                batch.step()
        except Exception as fault:  # Or its calls would wait forever.
            for call in self._batched:
                call.end(fault)
        for call in self._batched:
            if all(row.is_finished for row in call.rows):
                call.end()
        self._batched = [call for call in self._batched if not call.is_over]
        if self._batched:
            self._thread.submit(self._step, batch)


class _Call:
    """One `run`, between the event loop that awaits it and the engine's thread."""

    def __init__(self, rows: Sequence[Row], options: Options) -> None:
        self.rows, self.options = rows, options
        self.is_over = False
        self.fault: Exception | None = None
        self._loop, self._has_news = asyncio.get_running_loop(), asyncio.Event()
        for row in rows:
            if row.on_token:  # A stream follows it.
                row.on_token = self._waking_after(row.on_token)

    def is_like(self, other: "_Call") -> bool:
        """A row's seed depends on its place in its call. Only plain values can be compared."""
        values = (*self.options.values(), *other.options.values())
        is_plain = all(isinstance(value, str | int | float | None) for value in values)
        return is_plain and self.options.get("seed") is None and self.options == other.options

    async def news(self) -> None:
        await self._has_news.wait()
        self._has_news.clear()

    def end(self, fault: Exception | None = None) -> None:
        self.fault, self.is_over = self.fault or fault, True
        self._wake()

    def abandon(self) -> None:
        """The engine drops a failed row at its next step."""
        rows, self.rows = self.rows, ()
        for row in rows:
            if self.is_over and not self.fault:
                row.on_token = None  # It holds the row, which would then wait for the collector.
            else:
                row.fail(GenerationError("the call was cancelled"))

    def _waking_after(self, on_token: Callable[[], None]) -> Callable[[], None]:
        def both() -> None:
            on_token()
            self._wake()

        return both

    def _wake(self) -> None:
        with suppress(RuntimeError):  # The loop is closed, so nobody waits.
            self._loop.call_soon_threadsafe(self._has_news.set)
