"""The unmodified engine: its own model, cache and CUDA extension."""

import pytest
import torch
from exllamav2 import ExLlamaV2, ExLlamaV2Cache, attn

from integrations.conformance import ADA, CONTEXT, Person
from integrations.exllamav2.generators import build, complete, wrapped
from lmfe_heal import RegexParser
from lmfe_heal.integrations.exllamav2 import ExLlamaV2TokenEnforcerFilter

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def model(config):
    model = ExLlamaV2(config)
    model.load()
    yield model
    model.unload()


@pytest.fixture
def generator(kind, model, tokenizer, run):
    if kind == "dynamic" and not attn.has_flash_attn_with_paged:
        pytest.skip("paged attention needs flash-attn")
    unpaged = {"paged": False, "max_batch_size": 1} if kind == "async" else {}
    return run(build(kind, model, ExLlamaV2Cache(model, max_seq_len=CONTEXT), tokenizer, **unpaged))


def test_wrap_finishes_a_batch_of_records(generator, run):
    prompts = [ADA, 'Grace was born in 1906. {"name": "Grace", "born": 19']
    results = wrapped(generator, run).generate_batch(prompts, Person, max_tokens=100)
    assert [result.value.born for result in results] == [1815, 1906]


def test_wrap_heals(generator, run):
    assert wrapped(generator, run).generate("print('Hel", max_tokens=2).completion.startswith("lo")


def test_the_filter_holds_and_is_reused(generator, run, tokenizer):
    filters = [ExLlamaV2TokenEnforcerFilter(RegexParser("red|blue"), tokenizer)]
    for prompt in ("The sky is ", "Two and two make "):
        assert run(complete(generator, prompt, filters=filters)) in ("red", "blue")
