"""Runs rows on each of ExLlamaV2's generators."""

from __future__ import annotations

import asyncio
import random
from collections.abc import AsyncGenerator, Generator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from exllamav2.generator import (
    ExLlamaV2BaseGenerator,
    ExLlamaV2DynamicGenerator,
    ExLlamaV2DynamicGeneratorAsync,
    ExLlamaV2DynamicJob,
    ExLlamaV2DynamicJobAsync,
    ExLlamaV2StreamingGenerator,
)

from lmfe_heal.errors import UsageError
from lmfe_heal.generation.engine import AsyncEngine, Engine, Message, Model, Options, Tools
from lmfe_heal.generation.row import Probe, Row
from lmfe_heal.generation.template import ChatTemplate
from lmfe_heal.generation.wrapper import AsyncWrapper, Wrapper
from lmfe_heal.integrations.exllamav2.sampling import (
    arguments_for,
    probe_options,
    randomness_for,
    skip_forced,
)
from lmfe_heal.vocabulary import Vocabulary


def wrap(generator: Any) -> Any:
    """Gives a generator `generate`, `generate_batch` and `stream`, with healing and constraints.

    For the async generator, they are async too.
    """
    if isinstance(generator, ExLlamaV2DynamicGeneratorAsync):
        return AsyncWrapper(_AsyncEngine(generator))
    if isinstance(generator, ExLlamaV2DynamicGenerator):
        return Wrapper(_DynamicEngine(generator))
    if isinstance(generator, ExLlamaV2BaseGenerator):
        return Wrapper(_StreamingEngine(generator))
    raise UsageError(f"wrap needs one of ExLlamaV2's generators, not {type(generator).__name__}")


class _Model(Model):
    def __init__(self, generator: Any, *, max_seq_len: int, draft_tokens: int) -> None:
        self._generator = generator
        self.vocabulary = Vocabulary.from_tokenizer(generator.tokenizer)
        self.context_length = min(max_seq_len, generator.cache.max_seq_len) - draft_tokens
        start_id = generator.tokenizer.bos_token_id
        self.start_token_id = generator.tokenizer.eos_token_id if start_id is None else start_id

    @cached_property
    def _template(self) -> ChatTemplate:
        return ChatTemplate(Path(self._generator.tokenizer.config.model_dir))

    @property
    def chat_template(self) -> str:
        return self._template.source

    def render_chat(
        self, messages: Sequence[Message], *, add_generation_prompt: bool, tools: Tools = None
    ) -> str:
        return self._template.render(messages, add_generation_prompt=add_generation_prompt, tools=tools)

    def randomness(self, options: Options) -> random.Random | None:
        return randomness_for(options)


class _BlockingEngine(_Model, Engine):
    def score(self, probes: Sequence[Probe], options: Options) -> None:
        for _ in self.run(probes, probe_options(options)):
            pass


class _JobModel(_Model):
    def __init__(self, generator: Any) -> None:
        super().__init__(
            generator, max_seq_len=generator.max_seq_len, draft_tokens=generator.num_draft_tokens
        )

    def _job_arguments(self, rows: Sequence[Row], options: Options) -> dict[Row, Options]:
        arguments = arguments_for(rows, options, passed_on=("min_new_tokens", "max_skips", "embeddings"))
        for row, own in zip(rows, arguments, strict=True):
            # A job ends early by the length of a draft.
            own["max_new_tokens"] = row.steps_left + self._generator.num_draft_tokens
            own["stop_conditions"] = list(self.vocabulary.eos_token_ids)
        return {row: own for row, own in zip(rows, arguments, strict=True) if not row.is_finished}

    def _after_forced(self, row: Row, arguments: Options) -> Options | None:
        """Only for a job that runs alone: in a batch its steps are shared, and a new job's prefill is not."""
        restart = skip_forced(row, arguments) if self._generator.num_remaining_jobs() == 1 else None
        return restart and restart | {"max_new_tokens": row.steps_left + self._generator.num_draft_tokens}


class _DynamicEngine(_JobModel, _BlockingEngine):
    def run(self, rows: Sequence[Row], options: Options) -> Generator[None, None, None]:
        generator = self._generator
        if generator.num_remaining_jobs():
            raise UsageError("the generator has other jobs, whose results would be lost; finish them first")
        arguments = self._job_arguments(rows, options)
        row_of = {ExLlamaV2DynamicJob(**own): row for row, own in arguments.items()}
        try:
            generator.enqueue(list(row_of))
            while generator.num_remaining_jobs():
                for job in {event["job"]: None for event in generator.iterate()}:
                    row = row_of[job]
                    restart = self._after_forced(row, arguments[row])
                    if restart and not row.is_finished:
                        successor = ExLlamaV2DynamicJob(**restart)
                        successor.rng, row_of[successor] = job.rng, row_of.pop(job)
                        generator.enqueue(successor)  # First, as an idle generator defragments its cache.
                    if row.is_finished or restart:
                        generator.cancel(job)
                yield
        finally:
            for job in row_of:
                generator.cancel(job)


class _AsyncEngine(_JobModel, AsyncEngine):
    def __init__(self, generator: Any) -> None:
        super().__init__(generator.generator)
        self._async_generator = generator

    async def run(self, rows: Sequence[Row], options: Options) -> AsyncGenerator[None, None]:
        if self._async_generator.iteration_task.done():
            raise UsageError("the generator was closed, or stopped by an earlier fault")
        events: asyncio.Queue[Any] = asyncio.Queue()
        arguments = self._job_arguments(rows, options)
        running: dict[Any, Row] = {}

        def start(row: Row, own: Options) -> Any:
            handle = ExLlamaV2DynamicJobAsync(self._async_generator, **own)
            handle.queue = events  # One queue for all, so that a finished row leaves the batch at once.
            running[handle.job] = row
            return handle.job

        try:
            for row, own in arguments.items():
                start(row, own)
            while running:
                event = await events.get()
                if isinstance(event, Exception):
                    raise event
                job = event["job"]
                if job not in running:
                    continue
                row = running[job]
                restart = self._after_forced(row, arguments[row])
                if restart and not row.is_finished:
                    start(row, restart).rng = job.rng
                if event["eos"] or row.is_finished or restart:
                    del running[job]
                    await self._cancel(job)
                yield
        finally:
            for job in running:
                await self._cancel(job)

    async def score(self, probes: Sequence[Probe], options: Options) -> None:
        async for _ in self.run(probes, probe_options(options)):
            pass

    async def _cancel(self, job: Any) -> None:
        if job in self._async_generator.jobs:
            await self._async_generator.jobs[job].cancel()


class _StreamingEngine(_BlockingEngine):
    """Also serves the base generator, which takes no token ids, through a stream on its model and cache."""

    def __init__(self, generator: Any) -> None:
        drafts = getattr(generator, "draft_model", None) is not None
        super().__init__(
            generator,
            max_seq_len=generator.model.config.max_seq_len,
            draft_tokens=generator.num_speculative_tokens if drafts else 0,
        )

    def run(self, rows: Sequence[Row], options: Options) -> Generator[None, None, None]:
        stream = self._generator
        if not isinstance(stream, ExLlamaV2StreamingGenerator):
            stream = ExLlamaV2StreamingGenerator(stream.model, stream.cache, stream.tokenizer)
        own_conditions = [*stream.stop_tokens, *stream.stop_strings]
        options.setdefault("stop_conditions", own_conditions)
        stream.set_stop_conditions([])
        try:
            for row, arguments in zip(rows, arguments_for(rows, options, passed_on=["loras"]), strict=True):
                if (seed := arguments.pop("seed")) is not None:
                    random.seed(seed)  # The only generator that these two draw from.
                start: Options | None = arguments
                while not row.is_finished:
                    if start:
                        stream.begin_stream_ex(**start)
                    if stream.stream_ex()["eos"]:
                        row.end("another filter")
                    start = skip_forced(row, arguments)
                    yield
        finally:
            stream.set_stop_conditions(own_conditions)
