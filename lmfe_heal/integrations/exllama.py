"""What the adapters for ExLlamaV2 and ExLlamaV3 share: both engines run each row as a job in a queue."""

import asyncio
import random
from abc import abstractmethod
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from pathlib import Path
from typing import Any

import torch

from lmfe_heal.chat.template import ChatTemplate, TemplateChat
from lmfe_heal.errors import UsageError
from lmfe_heal.generation.engine import AsyncEngine, Engine, Options
from lmfe_heal.generation.row import Probe, Row
from lmfe_heal.generation.threaded import SharedBatch
from lmfe_heal.vocabulary import Vocabulary


class FolderModel(TemplateChat):
    """A model whose chat template is in its folder."""

    _folder: str

    def __init__(self, generator: Any) -> None:
        self._generator = generator
        self.vocabulary = Vocabulary.from_tokenizer(generator.tokenizer)
        start_id = generator.tokenizer.bos_token_id
        self.start_token_id = generator.tokenizer.eos_token_id if start_id is None else start_id

    def _load_template(self) -> ChatTemplate:
        return ChatTemplate(Path(self._folder))


class JobModel(FolderModel):
    """Each engine says how a row becomes a job."""

    _job_type: Callable[..., Any]
    _spare_tokens = 0
    """How many tokens before its limit a job ends."""
    _may_restart = True

    @abstractmethod
    def _arguments_for(self, rows: Sequence[Row], options: Options) -> list[Options]:
        """For each row, the keywords of its job, less the limit and the stop conditions."""

    @abstractmethod
    def _probe_options(self, options: Options) -> Options:
        """The options that change the model's own logits."""

    def _job_arguments(self, rows: Sequence[Row], options: Options) -> dict[Row, Options]:
        arguments = zip(rows, self._arguments_for(rows, options), strict=True)
        return {row: own | self._limits(row) for row, own in arguments if not row.is_finished}

    def _limits(self, row: Row) -> Options:
        end_ids = list(self.vocabulary.eos_token_ids)
        return {"max_new_tokens": row.steps_left + self._spare_tokens, "stop_conditions": end_ids}

    def _after_forced(self, row: Row, arguments: Options) -> Options | None:
        """Only for a job that runs alone: in a batch its steps are shared, and a new job's prefill is not."""
        is_alone = self._may_restart and self._generator.num_remaining_jobs() == 1
        restart = skip_forced(row, arguments) if is_alone else None
        return restart and restart | self._limits(row)


class JobEngine(JobModel, Engine):
    def run(self, rows: Sequence[Row], options: Options) -> Generator[None, None, None]:
        if self._generator.num_remaining_jobs():
            raise UsageError("the generator has other jobs, whose results would be lost; finish them first")
        batch = JobBatch(self)
        try:
            batch.add(rows, options)
            while self._generator.num_remaining_jobs():
                batch.iterate()
                yield
        finally:
            batch.cancel()

    def score(self, probes: Sequence[Probe], options: Options) -> None:
        for group in (probes[:1], probes[1:]):  # The others then find the prompt in the cache.
            for _ in self.run(group, self._probe_options(options)):
                pass


class JobBatch(SharedBatch):
    """The jobs of a blocking generator, each with its row and its keywords."""

    def __init__(self, engine: JobEngine) -> None:
        self._engine, self._generator = engine, engine._generator
        self._jobs: dict[Any, tuple[Row, Options]] = {}

    def add(self, rows: Sequence[Row], options: Options) -> bool:
        for row, arguments in self._engine._job_arguments(rows, options).items():
            self._enqueue(row, arguments)
        return True

    def probe_options(self, options: Options) -> Options:
        return self._engine._probe_options(options)

    def step(self) -> None:
        """After a fault each row takes a token alone, so that only those fail that cause it."""
        try:
            self.iterate()
            return
        except Exception:
            jobs = self.cancel()
        for job, (row, arguments) in jobs.items():
            try:
                length = len(row.ids)
                self._resume(job, row, arguments)
                while self._jobs and len(row.ids) == length:
                    self.iterate()
            except Exception as fault:
                row.fail(fault)
            self.cancel()
        for job, (row, arguments) in jobs.items():
            self._resume(job, row, arguments)

    def iterate(self) -> None:
        for job, event in {event["job"]: event for event in self._generator.iterate()}.items():
            row, arguments = self._jobs[job]
            if "error" in event:
                row.fail(event["error"])
            elif event["eos"]:
                row.end()
            elif self._engine._after_forced(row, arguments):
                self._resume(job, row, arguments)  # First, as an idle generator defragments its cache.
                self._drop(job)
        for job in [job for job, (row, _) in self._jobs.items() if row.is_finished]:
            self._drop(job)

    def cancel(self) -> dict[Any, tuple[Row, Options]]:
        """Gives the jobs that there were."""
        jobs, self._jobs = self._jobs, {}
        for job in self._generator.active_jobs:
            _disown_unwritten_cache(job)
        for job in jobs:
            self._generator.cancel(job)
        return jobs

    def _enqueue(self, row: Row, arguments: Options) -> Any:
        job = self._engine._job_type(**arguments)
        self._jobs[job] = row, arguments
        self._generator.enqueue(job)
        return job

    def _resume(self, job: Any, row: Row, arguments: Options) -> None:
        """Starts a successor on all that the row has by now."""
        if not row.is_finished:
            now = {"input_ids": torch.tensor([row.ids]), **self._engine._limits(row)}
            self._enqueue(row, arguments | now).rng = job.rng

    def _drop(self, job: Any) -> None:
        del self._jobs[job]
        self._generator.cancel(job)


class AsyncJobEngine(JobModel, AsyncEngine):
    def __init__(self, generator: Any) -> None:
        super().__init__(generator.generator)
        self._async_generator = generator

    async def run(self, rows: Sequence[Row], options: Options) -> AsyncGenerator[None, None]:
        iteration = self._async_generator.iteration_task
        if iteration.done():
            raise _closed_error()
        events: asyncio.Queue[tuple[Any, Any]] = asyncio.Queue()
        arguments = self._job_arguments(rows, options)
        running: dict[Any, Row] = {}

        def start(row: Row, own: Options) -> Any:
            handle = self._job_type(self._async_generator, **own)
            handle.queue = _Relay(handle.job, events)
            running[handle.job] = row
            return handle.job

        def on_close(_: object) -> None:
            events.put_nowait((None, None))

        iteration.add_done_callback(on_close)
        try:
            for row, own in arguments.items():
                start(row, own)
            while running:
                job, event = await events.get()
                if isinstance(event, Exception) and iteration.done():
                    raise event
                if job is None:
                    raise _closed_error()
                if job not in running:
                    continue
                row = running[job]
                if isinstance(event, Exception):
                    row.fail(event)
                restart = self._after_forced(row, arguments[row])
                if restart and not row.is_finished:
                    start(row, restart).rng = job.rng
                if row.is_finished or restart or not isinstance(event, dict) or event["eos"]:
                    del running[job]
                    await self._cancel(job)
                yield
        finally:
            iteration.remove_done_callback(on_close)
            for job in running:
                await self._cancel(job)

    async def score(self, probes: Sequence[Probe], options: Options) -> None:
        for group in (probes[:1], probes[1:]):
            async for _ in self.run(group, self._probe_options(options)):
                pass

    async def _cancel(self, job: Any) -> None:
        if job in self._async_generator.jobs:
            await self._async_generator.jobs[job].cancel()


class _Relay(asyncio.Queue[Any]):
    """Sends a job's events to the queue of its whole batch, so that a finished row leaves at once."""

    def __init__(self, job: Any, events: asyncio.Queue[tuple[Any, Any]]) -> None:
        super().__init__()
        self._job, self._events = job, events

    def put_nowait(self, item: Any) -> None:
        self._events.put_nowait((self._job, item))


def skip_forced(row: Row, arguments: Options) -> Options | None:
    """The arguments that start a row again after its forced tokens, if that saves a forward pass.

    The engine reads them into its cache in a pass of their own, so skipping one token would save nothing.
    """
    if row.skippable < 2:
        return None
    row.skip(row.skippable)
    return arguments | {"input_ids": torch.tensor([row.ids])}


def row_seed(options: Options, index: int) -> int | None:
    return None if options.get("seed") is None else options["seed"] + index


def healing_randomness(options: Options) -> random.Random:
    # The bare seed would repeat the number that the sampler draws for the first token.
    seed = options.get("seed")
    return random.Random(random.random() if seed is None else f"healing {seed}")


def _disown_unwritten_cache(job: Any) -> None:
    """A page lists a token before the model reads it. After an interrupt, a later prompt would reuse it."""
    for sequence in job.sequences if job.is_prefill_done() else ():
        for index, page in enumerate(sequence.allocated_pages or ()):
            written = sequence.kv_position - index * page.sequence.shape[-1]
            page.kv_position = min(page.kv_position, max(written, 0))


def _closed_error() -> UsageError:
    return UsageError("the generator was closed, or stopped by an earlier fault")
