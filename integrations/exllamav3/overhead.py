"""This engine's part in `python -m perf.engines exllamav3`: its real jobs and sampler, on the CPU harness."""

from contextlib import contextmanager

from huggingface_hub import snapshot_download

from integrations.exllamav3 import harness
from integrations.timing import Stopwatch
from lmfe_heal import Vocabulary
from tests.support.sources import SMOLLM2


def contestants(schema, prompt, max_tokens):
    harness.make_importable()
    from exllamav3 import Config, Generator, GreedySampler, LLGuidanceFilter, Tokenizer

    from lmfe_heal.integrations.exllamav3 import ExLlamaV3TokenEnforcerFilter

    config = Config.from_directory(snapshot_download(SMOLLM2, allow_patterns=["*.json", "*.safetensors"]))
    model, tokenizer = harness.stand_in.Model(config), Tokenizer.from_config(config)
    generator = Generator(model, harness.stand_in.Cache(model, 2048), tokenizer)
    vocabulary, in_model = Vocabulary.from_tokenizer(tokenizer), Stopwatch(model, "forward")
    LLGuidanceFilter(tokenizer, regex="a")  # It reads the vocabulary once too.

    def generate(*filters):
        model.predict.cache_clear()
        with harness.on_cpu():
            options = {"sampler": GreedySampler(), "filters": list(filters), "return_last_results": True}
            _, last = generator.generate(prompt, max_tokens, **options)
        return last["new_tokens"], in_model.take()

    return {
        "bare": generate,
        "lmfe-heal": lambda: generate(ExLlamaV3TokenEnforcerFilter(schema, vocabulary)),
        "llguidance": lambda: generate(
            LLGuidanceFilter(tokenizer, eos_after_completed=True, json_schema=schema)
        ),
    }


@contextmanager
def contestants_on_gpu(folder):
    """For `perf.gpu`: the bare engine, as a function of prompts and a number of steps, and `wrap`."""
    harness.make_importable()
    from exllamav3 import Generator, GreedySampler

    from integrations.exllamav3.generators import on_gpu
    from lmfe_heal.integrations.exllamav3 import wrap

    with on_gpu(folder) as parts:
        generator = Generator(*parts)
        yield (
            lambda prompts, steps: generator.generate(prompts, steps, sampler=GreedySampler()),
            wrap(generator),
        )
