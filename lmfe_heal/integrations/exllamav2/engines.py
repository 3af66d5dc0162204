"""Runs rows on each of ExLlamaV2's generators."""

import random
from collections.abc import Generator, Sequence
from typing import Any

from exllamav2 import generator as generators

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
    if isinstance(generator, generators.ExLlamaV2DynamicGeneratorAsync):
        return AsyncWrapper(_AsyncEngine(generator))
    if isinstance(generator, generators.ExLlamaV2DynamicGenerator):
        return Wrapper(_DynamicEngine(generator))
    if isinstance(generator, generators.ExLlamaV2BaseGenerator):
        return Wrapper(_StreamingEngine(generator))
    raise UsageError(f"wrap needs one of ExLlamaV2's generators, not {type(generator).__name__}")


class _Model(FolderModel):
    randomness = staticmethod(randomness_for)

    def __init__(self, generator: Any) -> None:
        super().__init__(generator)
        self._folder = generator.tokenizer.config.model_dir


class _JobModel(_Model, JobModel):
    _probe_options = staticmethod(probe_options)

    def __init__(self, generator: Any) -> None:
        super().__init__(generator)
        self._spare_tokens = generator.num_draft_tokens
        self.context_length = min(generator.max_seq_len, generator.cache.max_seq_len) - self._spare_tokens

    def _arguments_for(self, rows: Sequence[Row], options: Options) -> list[Options]:
        if options.get("post_sampling_hooks") or getattr(
            options.get("gen_settings"), "post_sampling_hooks", ()
        ):
            raise UsageError("post_sampling_hooks can't be used here: only the streaming generator runs them")
        passed_on = ("min_new_tokens", "max_skips", "embeddings")
        return arguments_for(rows, options, passed_on, self._generator.model.config)


class _DynamicEngine(_JobModel, JobEngine):
    _job_type = generators.ExLlamaV2DynamicJob


class _AsyncEngine(AsyncJobEngine, _JobModel):
    _job_type = generators.ExLlamaV2DynamicJobAsync


class _StreamingEngine(_Model, Engine):
    """Also serves the base generator, which takes no token ids, through a stream on its model and cache."""

    def __init__(self, generator: Any) -> None:
        super().__init__(generator)
        self.context_length = min(generator.model.config.max_seq_len, generator.cache.max_seq_len)
        if getattr(generator, "draft_model", None) is not None:
            self.context_length -= generator.num_speculative_tokens

    def run(self, rows: Sequence[Row], options: Options) -> Generator[None, None, None]:
        stream = self._generator
        if not isinstance(stream, generators.ExLlamaV2StreamingGenerator):
            stream = generators.ExLlamaV2StreamingGenerator(stream.model, stream.cache, stream.tokenizer)
        own_conditions = [*stream.stop_tokens, *stream.stop_strings]
        options.setdefault("stop_conditions", own_conditions)
        stream.set_stop_conditions([])
        try:
            by_row = arguments_for(rows, options, ["loras"], stream.model.config)
            for row, arguments in zip(rows, by_row, strict=True):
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
