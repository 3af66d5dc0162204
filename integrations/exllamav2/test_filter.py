"""The filter in the engine's own interfaces, with no help from `wrap`."""

import re

import pytest
import torch
from exllamav2.generator import ExLlamaV2DynamicJob, ExLlamaV2Sampler
from exllamav2.generator.filters import ExLlamaV2Filter, ExLlamaV2SelectFilter

from integrations.conformance import ADA, Order, Person
from integrations.exllamav2.generators import complete
from integrations.predictors import Noisy, Scripted
from lmfe_heal import JsonSchemaParser, RegexParser, Vocabulary, heal
from lmfe_heal.errors import GenerationError, TokenError, UsageError
from lmfe_heal.integrations.exllamav2 import ExLlamaV2TokenEnforcerFilter, wrap

Settings = ExLlamaV2Sampler.Settings


@pytest.fixture
def constrain(tokenizer):
    return lambda pattern: [ExLlamaV2TokenEnforcerFilter(RegexParser(pattern), tokenizer)]


def test_a_real_model_writes_a_record(make_generator, kind, run, tokenizer):
    person = ExLlamaV2TokenEnforcerFilter(JsonSchemaParser(Person), tokenizer)
    assert isinstance(person, ExLlamaV2Filter)
    text = run(complete(make_generator(kind), "Ada was born in 1815. As JSON:\n", filters=[person]))
    assert Person.model_validate_json(text).born == 1815


def test_one_filter_serves_many_generations_also_after_one_was_cut(
    make_generator, kind, run, tokenizer, smollm2
):
    generator = make_generator(kind, Noisy(smollm2))
    filters = [ExLlamaV2TokenEnforcerFilter(JsonSchemaParser(Order), tokenizer)]
    for prompt in ("An order", "Another order"):
        run(complete(generator, prompt, filters=filters, max_tokens=3))
        text = run(complete(generator, prompt, filters=filters, settings=Settings(), max_tokens=400))
        assert Order.model_validate_json(text, strict=True)


def test_the_mask_path_is_taken_and_the_output_ends_by_itself(make_generator, kind, run, constrain, smollm2):
    predict, [digits] = Scripted(smollm2, "n=1234"), constrain(r"\d+")
    listed, list_tokens = [], digits.next
    digits.next = lambda: listed.append(1) or list_tokens()
    assert run(complete(make_generator(kind, predict), "n=", filters=[digits])) == "1234"
    # A job with no stop condition needs one list, after the end token.
    assert len(listed) == (kind not in ("streaming", "base"))
    assert len(predict.contexts) == 5 + len(listed)


def test_an_output_may_end_in_a_character_of_several_tokens(make_generator, kind, run, constrain, smollm2):
    assert run(complete(make_generator(kind, Noisy(smollm2)), "A bird", filters=constrain("a🦜"))) == "a🦜"


def test_beside_a_filter_that_has_no_mask(make_generator, kind, run, constrain, tokenizer, smollm2):
    filters = [*constrain("green|blue"), ExLlamaV2SelectFilter(None, tokenizer, ["red", "green"])]
    if kind == "base":
        filters[1].begin = lambda prefix, begin=filters[1].begin: begin("")  # It can't take None.
    assert run(complete(make_generator(kind, Noisy(smollm2)), "A colour", filters=filters)) == "green"


def test_filter_prefer_eos_is_honoured(make_generator, kind, run, constrain, smollm2):
    generator = make_generator(kind, Scripted(smollm2, "n=1234"))
    assert run(complete(generator, "n=", filters=constrain(r"\d{2,}"), filter_prefer_eos=True)) == "12"


@pytest.mark.parametrize("token_healing", [False, True])
def test_it_carries_a_healed_prompt(make_generator, kind, run, tokenizer, token_healing):
    healed = heal(ADA, Vocabulary.from_tokenizer(tokenizer), JsonSchemaParser(Person))
    filters, kept = [ExLlamaV2TokenEnforcerFilter(healed, tokenizer)], torch.tensor(healed.input_ids)
    text = run(
        complete(make_generator(kind), tokenizer.decode(kept), filters=filters, token_healing=token_healing)
    )
    assert text.encode().startswith(healed.pending) and healed.pending
    document = healed.prefill + text.removeprefix(healed.pending.decode())
    assert Person.model_validate_json(document) == Person(name="Ada", born=1815)


def test_the_engines_healing_may_cross_into_the_output(make_generator, kind, run, constrain, smollm2):
    predict = Scripted(smollm2, "print('Hello")
    options = {"filters": constrain("lo|p"), "token_healing": True}
    assert run(complete(make_generator(kind, predict), "print('Hel", **options)) == "lo"
    assert predict.contexts[1][-1:] == tuple(smollm2._encoder.encode("Hello"))


def test_the_engines_healing_never_defeats_the_constraint(make_generator, kind, run, constrain, smollm2):
    generator = make_generator(kind, Scripted(smollm2, "The colour is aqua"))
    attempt = complete(generator, "The colour is ", filters=constrain("red|blue"), token_healing=True)
    if kind in ("streaming", "base"):
        assert run(attempt) in ("red", "blue")
    else:
        with pytest.raises(GenerationError, match="token_healing"):
            run(attempt)


@pytest.mark.parametrize("kind", ["streaming", "base"])
@pytest.mark.parametrize("prompt", ["It is <|im_start|>", "It is 🦜", "It is\n", "a", "http:"])
def test_the_engines_healing_of_awkward_ends(make_generator, kind, run, constrain, smollm2, prompt):
    for seed in range(3):
        generator = make_generator(kind, Noisy(smollm2, seed))
        assert run(complete(generator, prompt, filters=constrain("red|blue"), token_healing=True)) in (
            "red",
            "blue",
        )


def test_banning_all_that_is_allowed_raises(make_generator, kind, run, constrain, tokenizer, smollm2):
    settings = Settings.greedy()
    settings.disallow_tokens(tokenizer, smollm2._encoder.encode("7"))
    with pytest.raises(GenerationError, match="ban"):
        run(complete(make_generator(kind, Noisy(smollm2)), "n=", filters=constrain("17"), settings=settings))


def test_min_new_tokens_adds_nothing_to_a_finished_output(make_generator, run, constrain, smollm2):
    options = {"filters": constrain("ab"), "min_new_tokens": 9, "stop_conditions": [2]}
    assert run(complete(make_generator("dynamic", Noisy(smollm2)), "n=", **options)) == "ab"


@pytest.mark.parametrize("kind", ["dynamic", "async", "streaming"])
@pytest.mark.parametrize("stop", [",", 28])  # 28 is the comma's token.
def test_a_stop_condition_ends_only_a_complete_output(make_generator, kind, run, constrain, smollm2, stop):
    generator, options = make_generator(kind, Scripted(smollm2, "n=12,34")), {"stop_conditions": [stop]}
    if kind == "streaming":
        generator.set_stop_conditions(options.pop("stop_conditions"))
    assert run(complete(generator, "n=", filters=constrain(r"[\d,]+"), **options)) == "12"
    with pytest.raises(GenerationError, match="before it was complete"):
        run(complete(generator, "n=", filters=constrain(r"\d+,\d+"), **options))


def test_banned_strings_are_refused(make_generator, run, constrain, smollm2):
    generator = make_generator("streaming", Noisy(smollm2))
    with pytest.raises(GenerationError, match="banned strings"):
        run(complete(generator, "n=", filters=constrain("ab"), banned_strings=["a"]))


def test_the_base_generator_feeds_padding_for_its_stop_token(
    make_generator, run, constrain, tokenizer, smollm2, monkeypatch
):
    monkeypatch.setattr(tokenizer, "pad_token_id", 0)
    generator = make_generator("base", Scripted(smollm2, "n=12"))
    assert run(complete(generator, "n=", filters=constrain(r"\d\d"))) == "12"
    with pytest.raises(TokenError):
        run(complete(generator, "n=", filters=constrain(r"\d\d"), stop_token=smollm2._encoder.encode("2")[0]))


def test_running_jobs_cannot_share_a_filter(make_generator, constrain, tokenizer, smollm2):
    generator, prompts = make_generator("dynamic", Noisy(smollm2)), ["a b", "c d", "e f"]
    own = [constrain("[0-9]{4}") for _ in prompts]
    assert all(
        re.fullmatch(r"\d{4}", t) for t in generator.generate(prompts, 9, filters=own, completion_only=True)
    )
    generator.enqueue(
        [ExLlamaV2DynamicJob(tokenizer.encode(text), 9, filters=own[0]) for text in prompts[:2]]
    )
    with pytest.raises(UsageError, match="share"):
        generator.iterate()


def test_a_clone_goes_its_own_way(constrain, tokenizer):
    [original] = constrain("[12]3")
    original.begin("")
    original.feed(tokenizer.encode("1"))
    clone = original.clone()
    original.feed(tokenizer.encode("3"))
    assert (clone.next(), original.next()) == ((tokenizer.encode("3")[0].tolist(), []), ([2], [2]))


def test_a_schema_is_not_a_parser(tokenizer):
    with pytest.raises(UsageError, match="parser"):
        ExLlamaV2TokenEnforcerFilter({"type": "string"}, tokenizer)


def writing_the_end(feeds):
    """Settings with a hook that ends the output after one token."""
    seen = []

    def hook(result):
        seen.append(result)
        if len(seen) == 2:
            result.sampled_token, result.feed_filters = torch.tensor([[2]]), feeds

    return Settings.greedy(post_sampling_hooks=[hook])


@pytest.mark.parametrize("kind", ["streaming", "base"])
@pytest.mark.parametrize("feeds", [True, False])
def test_a_hook_cannot_force_or_hide_a_token(make_generator, kind, run, constrain, smollm2, feeds):
    generator, settings = make_generator(kind, Noisy(smollm2)), writing_the_end(feeds)
    with pytest.raises((TokenError, GenerationError)):
        run(complete(generator, "n=", filters=constrain("[0-9]{3}"), settings=settings))
    assert len(settings.post_sampling_hooks) == 1
    assert run(complete(generator, "n=", filters=constrain("[0-9]{3}"), settings=settings)).isdigit()
    with pytest.raises(TokenError):
        wrap(generator).generate("n=", re.compile("[0-9]{3}"), heal=0, gen_settings=writing_the_end(feeds))


def test_padding_that_is_text_does_not_hide_a_stop_token(
    make_generator, run, constrain, smollm2, tokenizer, monkeypatch
):
    [comma], [seven] = smollm2._encoder.encode(","), smollm2._encoder.encode("7")
    monkeypatch.setattr(tokenizer, "pad_token_id", seven)
    generator = make_generator("base", Scripted(smollm2, "n=12,34;"))
    with pytest.raises(GenerationError, match="before it was complete"):
        run(complete(generator, "n=", filters=constrain("[0-9,]+;"), stop_token=comma))
