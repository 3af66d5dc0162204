"""For the tests: one way to build and to drive each of ExLlamaV3's generators."""

from contextlib import contextmanager, nullcontext

import exllamav3
from exllamav3 import AsyncGenerator, AsyncJob, Generator, GreedySampler, Job

from integrations import gpu
from integrations.blocking import Blocking
from integrations.exllamav3 import harness
from lmfe_heal.integrations.exllamav3 import wrap


@contextmanager
def on_gpu(folder):
    """The model in a folder, a cache and the tokenizer."""
    with harness.on_cpu() if gpu.IS_REHEARSAL else nullcontext():
        config = exllamav3.Config.from_directory(folder)
        model = exllamav3.Model.from_config(config)
        cache = exllamav3.Cache(model, max_num_tokens=gpu.CACHE_TOKENS)
        model.load()
        yield model, cache, exllamav3.Tokenizer.from_config(config)


async def build(kind, model, cache, tokenizer, **options):
    """A coroutine, as the async generator needs a running loop."""
    return {"sync": Generator, "async": AsyncGenerator}[kind](model, cache, tokenizer, **options)


async def complete(generator, prompt, **options):
    """The completion by the engine's own interface, with no stop condition."""
    options = {"max_new_tokens": 100, "sampler": GreedySampler()} | options
    if isinstance(generator, Generator):
        generator.enqueue(job := Job(generator.tokenizer.encode(prompt), **options))
        while generator.num_remaining_jobs():
            generator.iterate()
        return job.full_completion
    job = AsyncJob(generator, generator.generator.tokenizer.encode(prompt), **options)
    return "".join([event.get("text", "") async for event in job])


def wrapped(generator, run):
    return Blocking(wrap(generator), run)
