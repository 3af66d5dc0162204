"""What `wrap` promises on every engine. An engine's tests import these, and supply the fixtures.

Here the tests supply the logits. `conformance_real` has those that run on a real model.

- `wrap_predictor(predict)`: a wrapper on SmolLM2's tokenizer, with a context of `CONTEXT` tokens.
- `stop_option`, `ban`: the engine's own name for stop strings, and its options that ban tokens.
"""

import re
from typing import Literal

import jsonschema
import numpy as np
import pytest
from pydantic import BaseModel, Field, ValidationError, field_validator

from integrations.predictors import Noisy, Scripted, flat, spell
from lmfe_heal import Error, JsonSchemaParser
from lmfe_heal.errors import CutOffError, GenerationError, LimitError, PrefillError, UsageError

CONTEXT = 1024
ADA = 'The mathematician Ada was born in 1815. {"name": "Ad'
ADA_REST = 'a", "born": 1815}'
SYSTEM = "system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face\n"


class Person(BaseModel):
    name: str
    born: int


class Order(BaseModel):
    item: str = Field(max_length=12)
    size: Literal["S", "M", "日本"]
    counts: list[int] = Field(max_length=2)


@pytest.fixture
def context():
    """An engine that keeps some of its context for itself overrides this."""
    return CONTEXT


@pytest.fixture
def scripted(wrap_predictor, smollm2):
    return lambda *texts: wrap_predictor(Scripted(smollm2, *texts))


@pytest.mark.parametrize("mode", ["auto", "exact", 0, 1, "d1", "r3"])
def test_the_output_is_valid_whatever_the_model_wants(wrap_predictor, smollm2, mode):
    prompts = ["An order: ", '{"item": "te', 'Order {"size": "日', '{"counts": [1', '{"item": "\\u00']
    results = wrap_predictor(Noisy(smollm2)).generate_batch(prompts, Order, heal=mode, max_tokens=400)
    for prompt, result in zip(prompts, results, strict=True):
        assert result.finish_reason == "stop", result
        assert result.value == Order.model_validate_json(result.text, strict=True)
        assert (prompt + result.completion).endswith(result.text)


def test_exact_healing_weighs_whole_branches(wrap_predictor, smollm2):
    wor, world = (smollm2.pieces.index(piece) for piece in (b" wor", b" world"))
    letter = smollm2.pieces.index(b"l")

    def predict(context):
        """Prefers ` wor`, but would hardly go on from there to the prompt's `l`."""
        logits = flat(smollm2, -30)
        if context[-1] == wor:
            logits[[letter, world]] = 0, 20
        elif spell(smollm2, context) == b"Hello,":
            logits[[wor, world]] = 1, 0
        else:
            logits[smollm2.eos_token_ids[0]] = 0
        return logits

    model = wrap_predictor(predict)
    assert model.generate("Hello, worl", heal="cover").completion == ""
    assert model.generate("Hello, worl", heal="exact").completion == "d"
    sampled = model.generate_batch(["Hello, worl"] * 6, heal="exact", temperature=1.0, seed=0)
    assert [result.completion for result in sampled] == ["d"] * 6


def test_each_kind_of_schema_gives_its_kind_of_value(scripted):
    model, schema = scripted(ADA + ADA_REST, "Call 555-0199"), Person.model_json_schema()
    for kind in (schema, JsonSchemaParser(schema)):
        value = model.generate(ADA, kind).value
        assert value == {"name": "Ada", "born": 1815}
        jsonschema.validate(value, schema)
    result = model.generate("Call 555-0", re.compile(r"\d{3}-\d{4}"), prefill="555-0")
    assert (result.value, result.completion) == ("555-0199", "199")


def test_the_model_sees_the_prompt_byte_for_byte(wrap_predictor, smollm2):
    predict = Scripted(smollm2, "print('Hello, world')")
    assert wrap_predictor(predict).generate("print('Hello, worl").completion == "d')"
    assert spell(smollm2, predict.contexts[0]) == b"print('Hello,"


def test_token_ids_are_a_prompt(scripted, smollm2):
    model, ids = scripted(ADA + ADA_REST), smollm2._encoder.encode(ADA)
    assert model.generate(ids, Person).completion == ADA_REST
    assert model.generate(np.array([ids]), Person).completion == ADA_REST


def test_ids_that_stop_inside_a_character(scripted, smollm2):
    ids = smollm2._encoder.encode('{"name": "🦜')[:-1]
    result = scripted('{"name": "🦜", "born": 1}').generate(ids, Person)
    assert (result.value.name, result.completion) == ("🦜", '🦜", "born": 1}')


@pytest.mark.parametrize("prompt", ["", [], "Hi"])
def test_the_shortest_prompts(scripted, prompt):
    assert scripted("Hi there").generate(prompt).completion == "Hi there"[len(prompt) :]


def test_a_document_finished_on_the_last_allowed_token_has_stopped(scripted):
    model = scripted("The year 1815", ADA + ADA_REST)
    reasons = [
        model.generate("The year ", re.compile(r"\d+"), heal=0, max_tokens=count).finish_reason
        for count in (3, 4)  # SmolLM2 has a token for each digit.
    ]
    assert reasons == ["length", "stop"]
    assert model.generate(ADA + ADA_REST[:-1], Person, heal=0, max_tokens=1).finish_reason == "stop"


def test_a_result_that_is_cut_off_says_so_and_has_no_value(scripted):
    result = scripted(ADA + ADA_REST).generate(ADA, Person, max_tokens=3)
    assert (result.finish_reason, result.error) == ("length", None)
    assert result.completion and ADA_REST.startswith(result.completion)
    with pytest.raises(CutOffError, match="max_tokens = 3"):
        _ = result.value


def test_no_cut_leaves_half_a_character_or_pending_bytes(scripted):
    model = scripted("I saw a parrot 🦜🦜")
    completions = {model.generate("I saw a par", heal="r2", max_tokens=n).completion for n in range(1, 10)}
    assert {"", "rot 🦜"} <= completions
    assert all("rot 🦜🦜".startswith(completion) for completion in completions)


def test_the_context_bounds_the_output(wrap_predictor, smollm2, context):
    word = smollm2._encoder.encode(" word")
    prompts = [word * (context - 4), word * 2, word * context]
    near, far, over = wrap_predictor(Noisy(smollm2)).generate_batch(prompts, re.compile("[0-9]{9}"), heal=0)
    assert (near.finish_reason, len(near.text), far.finish_reason) == ("length", 3, "stop")
    with pytest.raises(CutOffError, match="context_length"):
        _ = near.value
    assert isinstance(over.error, LimitError)


def test_a_failed_row_spares_the_others(scripted):
    model = scripted(ADA + ADA_REST, '{"born": 1906, "name": "Grace"}')
    results = model.generate_batch([ADA, '{"born": "x', None, '{"born": 19'], Person)
    assert [result.finish_reason for result in results] == ["stop", "error", "error", "stop"]
    assert [results[0].value.born, results[3].value.born] == [1815, 1906]
    with pytest.raises(PrefillError):
        _ = results[1].value
    with pytest.raises(PrefillError):
        model.generate('{"born": "x', Person)
    assert model.generate_batch([], Person) == []


def test_banning_all_that_is_allowed_is_a_fault(scripted, smollm2, ban):
    model, pattern = scripted("One: a7", "Two: b8"), re.compile("a7|b8")
    banned = ban(smollm2._encoder.encode("7"))
    failed, spared = model.generate_batch(["One: ", "Two: "], pattern, heal=0, **banned)
    assert (type(failed.error), failed.text, spared.value) == (GenerationError, "a", "b8")
    with pytest.raises(GenerationError, match="ban"):
        model.generate("One: ", pattern, heal=0, **banned)


def test_a_stop_string_ends_free_text_but_not_in_the_pending_bytes(scripted, stop_option):
    result = scripted("one\ntwo three\nfour").generate("one\n", **{stop_option: ["\n"]})
    assert (result.value, result.finish_reason) == ("two three", "stop")
    assert scripted("one two three").generate("one", **{stop_option: ["o th", "ree"]}).text == " tw"


def test_a_stop_string_never_passes_off_half_a_document(scripted, stop_option):
    with pytest.raises(GenerationError, match="stop string"):
        scripted(ADA + ADA_REST).generate(ADA, Person, **{stop_option: [","]})
    assert scripted("n=12,34").generate("n=", re.compile(r"[\d,]+"), **{stop_option: [","]}).value == "12"


def test_sampler_settings_pass_through_and_a_seed_repeats(wrap_predictor, smollm2):
    model, pattern = wrap_predictor(Noisy(smollm2)), re.compile("[a-z]{12}")
    texts = [model.generate("A word: ", pattern, temperature=1.5, seed=seed).value for seed in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]
    assert all(pattern.fullmatch(text) for text in texts)
    assert len({model.generate("A word: ", pattern, seed=seed).value for seed in (1, 2)}) == 1


def test_a_chat_gets_the_template_and_its_prefill_from_the_assistant_alone(scripted):
    question = {"role": "user", "content": 'Finish {"name": "Bob'}
    turns = f"{SYSTEM}user\n{question['content']}\nassistant\n"
    model = scripted(turns + '{"name": "Ada Byron", "born": 1815}')
    whole = model.generate([question], Person)
    assert whole.completion == whole.text == '{"name": "Ada Byron", "born": 1815}'
    continued = model.generate([question, {"role": "assistant", "content": '{"name": "Ada '}], Person)
    assert (continued.text, continued.completion) == (whole.text, 'Byron", "born": 1815}')


def test_special_tokens_are_read_only_on_request(wrap_predictor, smollm2):
    predict, name = Scripted(smollm2), "<|endoftext|>"
    model = wrap_predictor(predict)
    model.generate(f"a{name}", heal=0, special_tokens=True)
    model.generate(f"a{name}", heal=0)
    model.generate([{"role": "user", "content": name}], heal=0, special_tokens=True)
    assert [smollm2.special_tokens[name] in context for context in predict.contexts] == [True, False, False]


def test_the_users_validator_objects_only_when_the_value_is_read(scripted):
    class Modern(Person):
        @field_validator("born")
        @classmethod
        def is_recent(cls, year):
            raise ValueError("too early")

    result = scripted(ADA + ADA_REST).generate(ADA, Modern)
    assert result.finish_reason == "stop"
    with pytest.raises(ValidationError, match="too early"):
        _ = result.value


@pytest.mark.parametrize(
    "options", [{"max_tokens": 0}, {"heal": "x"}, {"token_healing": True}, {"max_new_tokens": 5}]
)
def test_a_bad_option_raises_for_the_whole_batch(scripted, options):
    with pytest.raises(UsageError):
        scripted().generate_batch(["a", "b"], **options)


def test_one_prompt_is_not_a_batch(scripted):
    with pytest.raises(Error, match="list of prompts"):
        scripted().generate_batch("abc")


def test_the_engine_is_usable_after_a_fault_in_the_model(wrap_predictor, smollm2):
    predict = Scripted(smollm2, ADA + ADA_REST)

    def fails_once(context):
        logits = predict(context)
        return logits * np.nan if len(predict.contexts) == 3 else logits

    model = wrap_predictor(fails_once)
    with pytest.raises(GenerationError, match="NaN"):
        model.generate(ADA, Person)
    assert model.generate(ADA, Person).completion == ADA_REST
