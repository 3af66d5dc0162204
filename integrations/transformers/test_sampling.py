"""Rows with their own settings in one batch, against `generate` on each alone."""

import math
import re

import pytest
import torch

from integrations.transformers.models import random_model
from lmfe_heal import heal
from lmfe_heal.errors import UsageError
from lmfe_heal.generation.row import Row
from lmfe_heal.integrations.transformers import wrap
from lmfe_heal.integrations.transformers.sampling import sample
from lmfe_heal.integrations.transformers.settings import Settings

PROMPT = [50, 60, 70]
OPTIONS = [
    {},
    {"repetition_penalty": 3.0},
    {"temperature": 2, "seed": 1},
    {"temperature": 2, "seed": 2},
    {"top_k": 0, "top_p": 0.6, "min_p": 0.02, "seed": 3},
    {"typical_p": 0.5, "seed": 4},
    {"logit_bias": {"104": 30}, "presence_penalty": 2, "frequency_penalty": 9},
]


@pytest.fixture(scope="module")
def model():
    return random_model()


@torch.inference_mode()
def test_each_row_gets_what_generate_gives_it_alone(model, tokenizer, smollm2):
    samplers = []
    for options in OPTIONS:
        row = Row(heal(PROMPT, smollm2, mode=0), input_ids=[*PROMPT], max_tokens=5, context_length=99)
        samplers += Settings(model, options).start([row])
    for _ in range(6):
        sample(samplers, model(torch.tensor([sampler.row.ids for sampler in samplers])).logits[:, -1])
    generator = wrap(model, tokenizer)
    alone = [generator.generate(PROMPT, heal=0, max_tokens=5, **options).text for options in OPTIONS]
    assert [sampler.row.result().text for sampler in samplers] == alone
    assert len(set(alone)) >= len(OPTIONS) - 1


def test_the_penalties_are_openais(model, tokenizer):
    bias = {tokenizer.encode("1")[0]: 1000, tokenizer.encode("2")[0]: 750}

    def write(**penalty):
        pattern = re.compile("[12]{5}")
        return wrap(model, tokenizer).generate("n 111", pattern, prefill="", logit_bias=bias, **penalty).text

    assert [write(), write(presence_penalty=400), write(frequency_penalty=100)] == ["11111", "12111", "11121"]


@pytest.mark.parametrize(
    "options",
    [
        *({"temperature": -1}, {"temperature": math.inf}, {"top_p": 2}, {"top_k": 1.5}, {"seed": 2**70}),
        *({"logit_bias": {10**6: 1}}, {"logit_bias": [5]}, {"logit_bias": {5: math.nan}}),
        *({"repetition_penalty": 0}, {"presence_penalty": "1"}),
    ],
    ids=str,
)
def test_a_bad_value_is_refused_before_it_meets_other_rows(model, options):
    with pytest.raises(UsageError):
        Settings(model, options)


def test_settings_that_only_generate_follows_are_known(real_model):
    assert not any(Settings(real_model, options).needs_generate for options in OPTIONS)
    usual = {"length_penalty": 1.0, "num_return_sequences": 1, "cache_implementation": "hybrid"}
    assert not Settings(random_model(**usual), {}).needs_generate
    assert Settings(real_model, {"suppress_tokens": [5]}).needs_generate
    assert Settings(random_model(no_repeat_ngram_size=2), {}).needs_generate
