"""The unmodified engine: its own model, cache, fused sampler and CUDA extension."""

import re

import pytest
import torch
from exllamav3 import Cache, Model

from integrations.conformance import CONTEXT
from integrations.conformance_real import test_the_same_prompts_and_schemas_give_valid_healed_output  # noqa: F401
from integrations.exllamav3.generators import build, complete, wrapped
from lmfe_heal.errors import GenerationError
from lmfe_heal.integrations.exllamav3 import ExLlamaV3TokenEnforcerFilter

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def model_and_cache(config):
    model = Model.from_config(config)
    cache = Cache(model, max_num_tokens=CONTEXT)
    model.load()
    yield model, cache
    model.unload()


@pytest.fixture
def generator(kind, model_and_cache, tokenizer, run):
    return run(build(kind, *model_and_cache, tokenizer))


@pytest.fixture
def real(generator, run):
    return wrapped(generator, run)


@pytest.mark.parametrize("heal", ["auto", "exact"])
def test_wrap_heals(real, heal):
    assert real.generate("print('Hel", max_tokens=2, heal=heal).completion.startswith("lo")


@pytest.mark.parametrize(
    "options", [{}, {"temperature": 5.0}, {"top_k": 5, "top_p": 0.9}, {"rep_p": 1.2, "min_p": 0.1}], ids=str
)
def test_no_kernel_escapes_the_mask(real, options):
    pattern = re.compile("(red|blue),[0-9]{3}")
    for result in real.generate_batch(["a", "b c"], pattern, max_tokens=20, **options):
        assert pattern.fullmatch(result.value)


def test_banning_all_that_is_allowed_is_a_fault(real, smollm2):
    with pytest.raises(GenerationError, match="ban"):
        real.generate("n=", re.compile("7"), heal=0, logit_bias={smollm2.pieces.index(b"7"): -torch.inf})


def test_the_filter_holds_and_is_reused(generator, run, tokenizer):
    filters = [ExLlamaV3TokenEnforcerFilter(re.compile("red|blue"), tokenizer)]
    for prompt in ("The sky is ", "Two and two make "):
        assert run(complete(generator, prompt, filters=filters)) in ("red", "blue")
