"""`lmfe-heal serve` on an engine, with SmolLM2 loaded as the command loads it.

An engine's tests import these, and supply the fixture `served`: the command's --model and --engine. They
cover what depends on the engine. The rest of `conformance_openai` takes longer, and runs on transformers.
"""

# ruff: noqa: F811

from importlib import import_module

import pytest

from integrations.conformance_openai import (  # noqa: F401
    chat,
    client,
    complete,
    pytestmark,
    test_a_stream_adds_up_to_the_plain_reply,
)
from integrations.serving import NAME, running
from lmfe_heal.cli import models


@pytest.fixture(scope="module")
def base_url(served):
    model, engine = served[0], models.EngineName(served[1])
    wrapper = models.load_async(model, engine, batch_size=4, cache_tokens=2048)
    with running(wrapper, sampler_names=models.SAMPLER_NAMES.get(engine)) as url:
        yield url


@pytest.fixture
def model_name():
    return NAME


def test_a_prompt_is_healed(complete):
    assert complete(prompt="The United States of Ame", max_tokens=1).choices[0].text == "rica"


@pytest.mark.parametrize("setting", [{"top_k": 1}, {"top_p": 0.01}, {"min_p": 0.99}], ids=str)
def test_each_cut_off_reaches_the_sampler(complete, setting):
    reply = complete(prompt="One, two", max_tokens=1, temperature=2, seed=1, extra_body=setting | {"heal": 0})
    assert reply.choices[0].text == ","


@pytest.mark.parametrize(
    "penalty", [{}, {"presence_penalty": -2}, {"frequency_penalty": -2}, {"repetition_penalty": 0.2}], ids=str
)
def test_the_bias_and_each_penalty_reach_the_sampler(complete, smollm2, served, penalty):
    if penalty and served[1] == "exllamav3" and not import_module("torch").cuda.is_available():
        pytest.skip("ExLlamaV3's penalties are CUDA kernels")
    extra = {"structured_outputs": {"regex": "( cat| dog){2}"}, "heal": 0, **penalty}
    bias = {smollm2.pieces.index(b" cat"): 1.5}
    [choice] = complete(prompt="Pets:", logit_bias=bias, extra_body=extra).choices
    assert choice.text == (" dog dog" if penalty else " dog cat")
