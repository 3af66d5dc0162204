"""Concurrent calls share a running batch, and each gets what it would have got alone."""

import asyncio
import threading

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from integrations.blocking import Blocking
from integrations.conformance import ADA, Order, Person
from integrations.transformers.models import END, random_model
from lmfe_heal.errors import UsageError
from lmfe_heal.integrations.transformers import wrap

SIZES = {"vocab_size": 49152, "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
PLAIN = {"intermediate_size": 8, "num_key_value_heads": 1}
ARCHITECTURES = {
    "llama": PLAIN,
    "gpt2": {"bos_token_id": 1},
    "mistral": PLAIN | {"sliding_window": 4},
    "gemma2": PLAIN | {"sliding_window": 4, "head_dim": 4},
}
CALLS = [
    ("A long prompt, which comes first and which the others have to be padded to:", None, {"max_tokens": 9}),
    (ADA, Person, {"max_tokens": 14, "on_limit": "close"}),
    ("Hi", None, {"max_tokens": 20, "temperature": 0.7, "seed": 3}),
    ("An order that is longer than any prompt so far " * 3, Order, {"max_tokens": 25, "top_k": 5, "seed": 4}),
    ("Once", None, {"max_tokens": 6, "repetition_penalty": 1.5, "heal": "exact"}),
    ("Never", None, {"max_tokens": 4, "no_repeat_ngram_size": 1}),  # Only `model.generate` can do this.
]


def model_of(name, **settings):
    torch.manual_seed(0)
    config = AutoConfig.for_model(name, **SIZES, **settings, initializer_range=0.7, eos_token_id=END)
    return AutoModelForCausalLM.from_config(config).eval()


def batch_sizes(model):
    sizes = []
    model.register_forward_hook(lambda _, __, output: sizes.append(len(output.logits)))
    return sizes


async def one_after_another(wrapper):
    """Each call starts when the one before has written something."""

    async def finish(first, updates):
        return [first, *[update async for update in updates]][-1].result

    tasks = []
    for prompt, schema, options in CALLS:
        updates = wrapper.stream(prompt, schema, **options)
        tasks.append(asyncio.create_task(finish(await anext(updates), updates)))
    return await asyncio.gather(*tasks)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_rows_that_join_and_leave_write_what_they_would_alone(name, tokenizer, run):
    model = model_of(name, **ARCHITECTURES[name])
    blocking = wrap(model, tokenizer)
    alone = [blocking.generate(prompt, schema, **options) for prompt, schema, options in CALLS]
    sizes = batch_sizes(model)
    together = run(one_after_another(wrap(model, tokenizer, batch_size=3, asynchronous=True)))
    assert [result.text for result in together] == [result.text for result in alone]
    assert 1 < max(sizes) <= 3


def test_waiting_calls_of_a_recurrent_model_run_together(tokenizer, run):
    async def all_at_once():
        calls = [asyncio.create_task(wrapper.generate(prompt, max_tokens=3)) for prompt in "ABCD"]
        await asyncio.sleep(0)
        have_come.set()
        return await asyncio.gather(*calls)

    model, have_come = model_of("mamba"), threading.Event()
    alone = [result.text for result in wrap(model, tokenizer).generate_batch([*"ABCD"], max_tokens=3)]
    sizes, wrapper = batch_sizes(model), wrap(model, tokenizer, asynchronous=True)
    model.register_forward_pre_hook(lambda *_: have_come.wait() and None)
    assert [result.text for result in run(all_at_once())] == alone
    assert max(sizes) > 1


def test_a_closed_stream_leaves_the_batch(tokenizer, run):
    model = random_model()
    sizes = batch_sizes(model)
    wrapper = Blocking(wrap(model, tokenizer, asynchronous=True), run)
    updates = wrapper.stream("Hi", max_tokens=2000)
    next(updates)
    updates.close()
    wrapper.generate("Hi", max_tokens=3)
    assert set(sizes) == {1}


def test_a_wrong_option_raises_in_its_own_call(tokenizer, run):
    async def both():
        calls = (wrapper.generate("Hi", max_tokens=3, **options) for options in ({"num_beams": 2}, {}))
        return await asyncio.gather(*calls, return_exceptions=True)

    wrapper = wrap(random_model(), tokenizer, asynchronous=True)
    wrong, right = run(both())
    assert isinstance(wrong, UsageError) and right.finish_reason == "length"
