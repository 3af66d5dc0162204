"""Runs rows on ExLlamaV3's generators."""

import random
from typing import Any

from exllamav3 import AsyncGenerator, AsyncJob, Generator, Job

from lmfe_heal.errors import UsageError
from lmfe_heal.generation.engine import Options
from lmfe_heal.generation.wrapper import AsyncWrapper, Wrapper
from lmfe_heal.integrations.exllama import AsyncJobEngine, JobEngine, JobModel, healing_randomness
from lmfe_heal.integrations.exllamav3.sampling import arguments_for, is_greedy


def wrap(generator: Any) -> Any:
    """Gives a generator `generate`, `generate_batch` and `stream`, with healing and constraints.

    For the async generator, they are async too.
    """
    if isinstance(generator, AsyncGenerator):
        return AsyncWrapper(_AsyncEngine(generator))
    if isinstance(generator, Generator):
        return Wrapper(_Engine(generator))
    raise UsageError(f"wrap needs ExLlamaV3's Generator or AsyncGenerator, not {type(generator).__name__}")


class _Model(JobModel):
    _arguments_for = staticmethod(arguments_for)

    def __init__(self, generator: Any) -> None:
        super().__init__(generator)
        self._folder = generator.tokenizer.config.directory
        # A job keeps room in the cache for a draft, and for one token more.
        self.context_length = generator.max_total_tokens - generator.max_draft_tokens - 1
        # A new job would have to replay a recurrent model from its last checkpoint.
        self._may_restart = generator.recurrent_cache is None

    def randomness(self, options: Options) -> random.Random | None:
        return None if is_greedy(options) else healing_randomness(options)

    def _probe_options(self, options: Options) -> Options:
        # Without the salt, a probe would leave the prompt where any job can find it.
        return {name: options[name] for name in ("embeddings", "cache_salt") if name in options}


class _Engine(_Model, JobEngine):
    _job_type = Job


class _AsyncEngine(AsyncJobEngine, _Model):
    _job_type = AsyncJob
