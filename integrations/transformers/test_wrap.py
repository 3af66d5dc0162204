import re

import pytest
import torch
from transformers import (
    GenerationConfig,
    MambaConfig,
    MambaForCausalLM,
    MistralConfig,
    MistralForCausalLM,
    T5Config,
    T5ForConditionalGeneration,
)

from integrations.conformance import *  # noqa: F403
from integrations.conformance import ADA, ADA_REST, Person
from integrations.conformance_evidence import *  # noqa: F403
from integrations.conformance_extraction import *  # noqa: F403
from integrations.conformance_options import *  # noqa: F403
from integrations.conformance_real import *  # noqa: F403
from integrations.conformance_safety import *  # noqa: F403
from integrations.conformance_structure import *  # noqa: F403
from integrations.predictors import Noisy
from integrations.transformers.models import random_model, tiny_model
from lmfe_heal.errors import GenerationError, UsageError
from lmfe_heal.integrations.transformers import wrap


@pytest.fixture
def real(real_model, tokenizer):
    return wrap(real_model, tokenizer)


@pytest.fixture
def real_and_passes(real, real_model):
    passes = []
    with real_model.register_forward_hook(lambda *_: passes.append(1)):
        yield real, passes


@pytest.fixture
def wrap_predictor(tokenizer):
    return lambda predict: wrap(tiny_model(predict), tokenizer)


@pytest.fixture
def stop_option():
    return "stop_strings"


@pytest.fixture
def ban():
    return lambda ids: {"suppress_tokens": ids}


def test_without_healing_or_schema_the_output_is_the_models_own(real, real_model, tokenizer):
    inputs = tokenizer("The capital of France is", return_tensors="pt")
    expected = real_model.generate(**inputs, max_new_tokens=5)[0, inputs.input_ids.shape[1] :]
    assert real.generate(inputs.input_ids, heal=0, max_tokens=5).text == tokenizer.decode(expected)


def test_padding_does_not_change_a_row(real):
    prompts = ["print('Hel", "The long-awaited capital city of the French Republic is Par"]
    together = real.generate_batch(prompts, max_tokens=3)
    assert [row.text for row in together] == [real.generate(one, max_tokens=3).text for one in prompts]


def test_batches_are_bounded_and_results_keep_their_order(tokenizer, smollm2):
    model, sizes = tiny_model(Noisy(smollm2)), []
    model.lm_head.register_forward_hook(lambda module, args, output: sizes.append(len(output)))
    prompts = [f'{"word " * (5 - year)}{{"born": {year}, "name": "' for year in range(5)]
    results = wrap(model, tokenizer, batch_size=2).generate_batch(prompts, Person)
    assert [result.value.born for result in results] == list(range(5))
    assert max(sizes) == 2


def test_logits_past_the_vocabulary_are_never_sampled(tokenizer, smollm2):
    model = wrap(tiny_model(Noisy(smollm2), width=49152 + 40), tokenizer)
    assert model.generate("Hello", max_tokens=3).finish_reason == "length"


def test_every_end_token_of_the_model_ends_the_output(tokenizer, smollm2):
    logits = torch.zeros(len(smollm2))
    logits[0], logits[smollm2._encoder.encode("7")] = 9, 5
    model = tiny_model(lambda context: logits)
    model.generation_config.eos_token_id = [2, 0]
    assert wrap(model, tokenizer).generate("n", re.compile(r"\d+"), max_tokens=4).value == "7"


def test_a_users_processor_cannot_lift_the_mask(scripted):
    def prefers_x(input_ids, scores):
        return torch.rand_like(scores).index_fill(1, torch.tensor([104]), 50)

    assert scripted().generate("n", re.compile("[0-9]{3}"), logits_processor=[prefers_x]).value.isdigit()


@pytest.mark.parametrize(
    "options",
    [
        {"stopping_criteria": [lambda ids, scores: torch.ones(len(ids), dtype=torch.bool)]},
        {"max_time": 1e-9},
        {"eos_token_id": 33},  # The digit 1.
    ],
)
def test_other_ways_to_stop_never_pass_off_half_a_document(scripted, options):
    with pytest.raises(GenerationError, match="before it was complete"):
        scripted(ADA + ADA_REST).generate(ADA, Person, **options)


def test_min_new_tokens_holds_where_the_constraint_lets_it(scripted):
    assert len(scripted("n=1").generate("n=", re.compile(r"\d+"), heal=0, min_new_tokens=3).value) == 3
    assert scripted(ADA + ADA_REST).generate(ADA, Person, min_new_tokens=99).value.born == 1815


def test_a_generation_config_is_used_and_left_unchanged(wrap_predictor, smollm2):
    model, config = wrap_predictor(Noisy(smollm2)), GenerationConfig(do_sample=True, temperature=2.0)
    before = config.to_dict()
    assert (
        len({model.generate("a", generation_config=config, max_tokens=2, seed=n).text for n in (1, 2)}) == 2
    )
    assert config.to_dict() == before


@pytest.mark.parametrize(
    "options",
    [
        {"num_beams": 2},
        {"num_return_sequences": 2, "do_sample": True},
        {"prompt_lookup_num_tokens": 3},
        {"generation_config": GenerationConfig(num_beams=2)},
    ],
)
def test_searches_that_wrap_cannot_follow_are_refused(scripted, options):
    with pytest.raises(UsageError, match="can't be used"):
        scripted().generate("a", **options)


@pytest.mark.parametrize("architecture", ["sliding window", "recurrent"])
def test_skipping_leaves_the_cache_right_in_a_padded_batch(tokenizer, architecture):
    torch.manual_seed(0)
    sizes = {"vocab_size": len(tokenizer), "hidden_size": 8, "num_hidden_layers": 1, "initializer_range": 1.0}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1, "intermediate_size": 8}
    model = (
        MambaForCausalLM(MambaConfig(**sizes))
        if architecture == "recurrent"
        else MistralForCausalLM(MistralConfig(**sizes, **heads, sliding_window=6))
    )
    generator, prompts = wrap(model.eval(), tokenizer), ["One", "One and two and three"]
    pattern = re.compile(r"(\d{2} is followed by the number )+")
    skipping, stepping = (
        [result.text for result in generator.generate_batch(prompts, pattern, max_tokens=18, trace=trace)]
        for trace in (False, True)
    )
    assert skipping == stepping


def test_a_chat_template_runs_in_the_sandbox(wrap_predictor, smollm2, tokenizer, monkeypatch, tmp_path):
    escape = "{{ cycler.__init__.__globals__.os.mkdir(messages[0].content) }}"
    monkeypatch.setattr(tokenizer, "chat_template", escape)
    with pytest.raises(UsageError, match="unsafe"):
        wrap_predictor(Noisy(smollm2)).generate([{"role": "user", "content": str(tmp_path / "made")}])
    assert not (tmp_path / "made").exists()


def test_an_encoder_decoder_model_is_refused(tokenizer):
    config = T5Config(vocab_size=8, d_model=4, d_ff=4, d_kv=2, num_layers=1, num_heads=1)
    with pytest.raises(UsageError, match="causal"):
        wrap(T5ForConditionalGeneration(config), tokenizer)


def test_labels_take_one_pass_for_the_prompt_and_one_for_each_leaf(tokenizer):
    model, lengths = random_model(), []
    model.lm_head.register_forward_hook(lambda module, inputs, logits: lengths.append(logits.shape[1]))
    labels = ["1", "12", "123", "45"]
    shared = wrap(model, tokenizer).choose("The number is:", labels, heal=0)
    assert lengths == [1, 3, 2]
    model.generation_config.use_cache = False
    assert shared == pytest.approx(wrap(model, tokenizer).choose("The number is:", labels, heal=0), rel=1e-3)


def test_a_model_with_its_own_generate_gets_its_own_options(tokenizer):
    model, seen = random_model(), []

    class Adapted(type(model)):
        def generate(self, *arguments, adapter_names, **options):
            seen.append(adapter_names)
            return super().generate(*arguments, **options)

    model.__class__ = Adapted
    wrap(model, tokenizer).generate("a", max_tokens=1, adapter_names=["x"])
    assert seen == [["x"]]
    with pytest.raises(UsageError, match="JsonSchemaParser"):
        wrap(model, tokenizer).generate("a", key_order="any")
