"""For the tests: one way to build and to drive each of ExLlamaV2's generators."""

from contextlib import contextmanager, nullcontext

import exllamav2
from exllamav2.generator import (
    ExLlamaV2BaseGenerator,
    ExLlamaV2DynamicGenerator,
    ExLlamaV2DynamicGeneratorAsync,
    ExLlamaV2DynamicJobAsync,
    ExLlamaV2Sampler,
    ExLlamaV2StreamingGenerator,
)

from integrations import gpu
from integrations.blocking import Blocking
from integrations.exllamav2 import harness
from lmfe_heal.integrations.exllamav2 import wrap


@contextmanager
def on_gpu(folder):
    """The model in a folder, a cache and the tokenizer."""
    with harness.on_cpu() if gpu.IS_REHEARSAL else nullcontext():
        config = exllamav2.ExLlamaV2Config(folder)
        model = exllamav2.ExLlamaV2(config)
        cache = exllamav2.ExLlamaV2Cache(model, max_seq_len=gpu.CACHE_TOKENS, lazy=True)
        model.load_autosplit(cache)
        yield model, cache, exllamav2.ExLlamaV2Tokenizer(config)


async def build(kind, model, cache, tokenizer, **options):
    """A coroutine, as the async generator needs a running loop."""
    generator_type = {
        "dynamic": ExLlamaV2DynamicGenerator,
        "unpaged": ExLlamaV2DynamicGenerator,
        "async": ExLlamaV2DynamicGeneratorAsync,
        "streaming": ExLlamaV2StreamingGenerator,
        "base": ExLlamaV2BaseGenerator,
    }[kind]
    if kind == "unpaged":
        options |= {"paged": False, "max_batch_size": 1}
    return generator_type(model, cache, tokenizer, **options)


async def complete(generator, prompt, *, settings=None, max_tokens=200, **options):
    """The completion by the engine's own interface, with no stop condition but its default."""
    settings, tokenizer = (
        settings or ExLlamaV2Sampler.Settings.greedy(),
        getattr(generator, "tokenizer", None),
    )
    if isinstance(generator, ExLlamaV2DynamicGeneratorAsync):
        ids = generator.generator.tokenizer.encode(prompt)
        job = ExLlamaV2DynamicJobAsync(generator, ids, max_tokens, gen_settings=settings, **options)
        return "".join([event.get("text", "") async for event in job])
    if isinstance(generator, ExLlamaV2DynamicGenerator):
        return generator.generate(prompt, max_tokens, gen_settings=settings, completion_only=True, **options)
    if isinstance(generator, ExLlamaV2StreamingGenerator):
        generator.begin_stream_ex(tokenizer.encode(prompt), settings, **options)
        text = ""
        for _ in range(max_tokens):
            event = generator.stream_ex()
            text += event["chunk"]
            if event["eos"]:
                break
        return text
    return generator.generate_simple(prompt, settings, max_tokens, completion_only=True, **options)


def wrapped(generator, run):
    return Blocking(wrap(generator), run)
