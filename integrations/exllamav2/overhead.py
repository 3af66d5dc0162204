"""This engine's part in `python -m perf.engines exllamav2`: its real jobs and sampler, on the CPU harness."""

from contextlib import contextmanager

from huggingface_hub import snapshot_download

from integrations.exllamav2 import harness
from integrations.timing import Stopwatch
from lmfe_heal import JsonSchemaParser, Vocabulary
from tests.support.sources import SMOLLM2


def contestants(schema, prompt, max_tokens):
    harness.make_importable()
    from exllamav2 import ExLlamaV2Config, ExLlamaV2Tokenizer
    from exllamav2.generator import ExLlamaV2DynamicGenerator, ExLlamaV2Sampler

    from lmfe_heal.integrations.exllamav2 import ExLlamaV2TokenEnforcerFilter

    config = ExLlamaV2Config(snapshot_download(SMOLLM2, allow_patterns=["*.json", "*.safetensors"]))
    model, tokenizer = harness.stand_in.Model(config), ExLlamaV2Tokenizer(config)
    with harness.on_cpu():
        generator = ExLlamaV2DynamicGenerator(
            model, harness.stand_in.Cache(model, max_seq_len=2048), tokenizer
        )
    Vocabulary.from_tokenizer(tokenizer)  # Read once for each tokenizer, as every contestant's is.
    in_model = Stopwatch(model, "forward_chunk")

    def generate(*filters):
        model.predict.cache_clear()
        options = {"gen_settings": ExLlamaV2Sampler.Settings.greedy(), "return_last_results": True}
        with harness.on_cpu():
            _, last = generator.generate(prompt, max_tokens, filters=list(filters), **options)
        return last["new_tokens"], in_model.take()

    return {
        "bare": generate,
        "lmfe-heal": lambda: generate(ExLlamaV2TokenEnforcerFilter(JsonSchemaParser(schema), tokenizer)),
    }


@contextmanager
def contestants_on_gpu(folder):
    """For `perf.gpu`: the bare engine, as a function of prompts and a number of steps, and `wrap`."""
    harness.make_importable()
    from exllamav2 import attn
    from exllamav2.generator import ExLlamaV2DynamicGenerator, ExLlamaV2Sampler

    from integrations.exllamav2.generators import on_gpu
    from lmfe_heal.integrations.exllamav2 import wrap

    with on_gpu(folder) as parts:
        unpaged = {} if attn.has_flash_attn_with_paged else {"paged": False, "max_batch_size": 1}
        generator, greedy = ExLlamaV2DynamicGenerator(*parts, **unpaged), ExLlamaV2Sampler.Settings.greedy()
        yield lambda prompts, steps: generator.generate(prompts, steps, gen_settings=greedy), wrap(generator)
