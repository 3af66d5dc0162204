"""Runs rows on each of ExLlamaV2's generators."""

import random
from collections.abc import Generator, Sequence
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
from lmfe_heal.generation.engine import Engine, Options
from lmfe_heal.generation.row import Probe, Row
from lmfe_heal.generation.wrapper import AsyncWrapper, Wrapper
from lmfe_heal.integrations.exllama import AsyncJobEngine, FolderModel, JobEngine, JobModel, skip_forced
from lmfe_heal.integrations.exllamav2.sampling import arguments_for, probe_options, randomness_for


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


class _Model(FolderModel):
    def __init__(self, generator: Any, *, max_seq_len: int, draft_tokens: int) -> None:
        context_length = min(max_seq_len, generator.cache.max_seq_len) - draft_tokens
        super().__init__(
            generator, folder=generator.tokenizer.config.model_dir, context_length=context_length
        )

    def randomness(self, options: Options) -> random.Random | None:
        return randomness_for(options)


class _JobModel(_Model, JobModel):
    def __init__(self, generator: Any) -> None:
        self._spare_tokens = generator.num_draft_tokens
        super().__init__(generator, max_seq_len=generator.max_seq_len, draft_tokens=self._spare_tokens)

    def _arguments_for(self, rows: Sequence[Row], options: Options) -> list[Options]:
        return arguments_for(rows, options, passed_on=("min_new_tokens", "max_skips", "embeddings"))

    def _probe_options(self, options: Options) -> Options:
        return probe_options(options)


class _DynamicEngine(_JobModel, JobEngine):
    _job_type = ExLlamaV2DynamicJob


class _AsyncEngine(_JobModel, AsyncJobEngine):
    _job_type = ExLlamaV2DynamicJobAsync

    def __init__(self, generator: Any) -> None:
        super().__init__(generator.generator)
        self._async_generator = generator


class _StreamingEngine(_Model, Engine):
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

    def score(self, probes: Sequence[Probe], options: Options) -> None:
        for _ in self.run(probes, probe_options(options)):
            pass
