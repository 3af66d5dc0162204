"""For the tests: one way to build and to drive each of ExLlamaV3's generators."""

from exllamav3 import AsyncGenerator, AsyncJob, Generator, GreedySampler, Job

from integrations.blocking import Blocking
from lmfe_heal.integrations.exllamav3 import wrap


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
