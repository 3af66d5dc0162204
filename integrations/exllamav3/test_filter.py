import asyncio
import json
import re

import jsonschema
import pytest
import torch
from exllamav3 import AsyncJob, CategoricalSampler, CustomSampler, GreedySampler, Job, SS_Argmax, SS_BanTokens

from integrations.conformance import ADA, ADA_REST, Order, Person
from integrations.exllamav3.generators import complete
from integrations.predictors import Noisy, Scripted, flat, spell
from lmfe_heal import JsonSchemaParser, RegexParser, Vocabulary, heal
from lmfe_heal.errors import BudgetError, GenerationError, TokenError, UsageError
from lmfe_heal.integrations.exllamav3 import ExLlamaV3TokenEnforcerFilter


def banning(vocabulary, text):
    return CustomSampler([SS_BanTokens(vocabulary._encoder.encode(text)), SS_Argmax()])


@pytest.fixture
def holding(tokenizer):
    """The `filters` option for a pattern, or for anything else that the filter takes."""

    def options(schema, **settings):
        schema = RegexParser(schema) if isinstance(schema, str) else schema
        return {"filters": [ExLlamaV3TokenEnforcerFilter(schema, tokenizer, **settings)]}

    return options


@pytest.fixture
def write(make_generator, run, smollm2):
    """What a model that wants to write `wanted` gives after the prompt."""
    return lambda prompt, wanted, **options: run(
        complete(make_generator("sync", Scripted(smollm2, prompt + wanted)), prompt, **options)
    )


def test_the_vocabulary_is_the_tokenizers_own(tokenizer, smollm2):
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    assert (vocabulary.pieces, vocabulary.eos_token_ids) == (smollm2.pieces, smollm2.eos_token_ids)


def test_the_output_is_valid_and_the_filter_is_reused(make_generator, kind, run, holding, smollm2):
    generator, options = make_generator(kind, Noisy(smollm2)), holding(Order, max_tokens=30)
    for seed in range(2):
        text = run(complete(generator, "An order: ", sampler=CategoricalSampler(), seed=seed, **options))
        jsonschema.validate(json.loads(text), Order.model_json_schema())


def test_an_output_that_could_go_on_ends_without_the_name_of_the_end_token(write, holding):
    assert write("n=", "12", **holding("[0-9]+")) == "12"


def test_an_output_ends_on_a_character_of_several_tokens(write, holding):
    assert write("A bird: ", "🦜", **holding("🦜|cat")) == "🦜"


def test_a_minimum_length_holds_where_the_constraint_lets_it(write, holding):
    options = {"min_new_tokens": 3, "stop_conditions": [2]}
    assert [len(write("n=", "1", **holding(one), **options)) for one in ("[0-9]+", "[0-9]")] == [3, 1]


def test_a_real_model_finishes_a_healed_prompt(make_generator, tokenizer, holding):
    generator = make_generator("sync")
    healed = heal(ADA, Vocabulary.from_tokenizer(tokenizer), JsonSchemaParser(Person))
    generator.enqueue(
        job := Job(torch.tensor([healed.input_ids]), 50, sampler=GreedySampler(), **holding(healed))
    )
    while generator.num_remaining_jobs():
        generator.iterate()
    assert healed.pending and job.full_completion == healed.pending.decode() + ADA_REST


@pytest.mark.parametrize(("budget", "limit"), [(4, 50), (50, 4)])
def test_the_budget_closes_the_output_within_either_limit(write, holding, budget, limit):
    assert write("n=", "123456789;", max_new_tokens=limit, **holding("[0-9]+;", max_tokens=budget)) == "123;"


def test_arguments_that_make_no_sense_are_refused(holding, smollm2):
    with pytest.raises(BudgetError):
        holding(Order, max_tokens=2)
    with pytest.raises(UsageError, match="trigger_token"):
        holding(heal("a b", smollm2), trigger_token=5)


def test_banned_strings_rewind_the_filter(write, holding):
    options = holding("(1234|156)!", max_tokens=5)
    assert write("n=", "1234!", banned_strings=["23"], **options) == "156!"
    assert write("n=", "12", banned_strings=["2"], **holding("1[23]")) == "13"


def test_a_trigger_starts_the_filter_each_time_and_the_model_goes_on(make_generator, run, holding, smollm2):
    [colon], [word] = smollm2._encoder.encode(":"), smollm2._encoder.encode(" word")

    def predict(context):
        logits = flat(smollm2)
        logits[colon if context[-1] == word else word] = 9
        return logits

    options = holding("[0-9]{2}", trigger_token=colon, eos_after_completed=False)
    text = run(complete(make_generator("sync", predict), "a", max_new_tokens=9, **options))
    assert re.fullmatch("( word:[0-9]{2}){2} word", text)


def test_drafts_and_a_new_turn_in_the_queue_change_nothing(make_generator, run, holding, smollm2):
    prompt = "word " * 238 + "1-2-3-x 1-"
    predict = Scripted(smollm2, prompt + "2-3-x")
    options = holding("([0-9]-){9}")
    plain = run(complete(make_generator("sync", predict), prompt, **options))
    assert re.fullmatch("2-3-([0-9]-){7}", plain)
    assert run(complete(make_generator("sync", predict, ngram_match_min=1), prompt, **options)) == plain
    assert run(complete(make_generator("sync", predict), prompt, max_rq_tokens=1, **options)) == plain


def test_the_engines_own_healing_is_followed_or_refused(write, holding):
    assert write("Hello, wor", "ld", token_healing=True, **holding("ld|k")) == "ld"
    assert write("n=", "1", token_healing=True, **holding("[0-9]")) == "1"
    with pytest.raises(GenerationError, match="token_healing"):
        write("Hello, wor", "ld", token_healing=True, **holding("k"))


def test_a_stop_condition_never_passes_off_half_an_output(write, holding, smollm2):
    assert write("n=", "12,3", stop_conditions=[","], **holding("[0-9,]+")) == "12"
    for stop in (",", *smollm2._encoder.encode(",")):
        with pytest.raises(GenerationError, match="before it was complete"):
            write("n=", "12,3", stop_conditions=[stop], **holding("12,3"))


def test_banning_all_that_is_allowed_is_a_fault(write, holding, smollm2):
    sampler = banning(smollm2, "7")
    with pytest.raises(GenerationError, match="forbidden token"):
        write("n=", "17", sampler=sampler, **holding("17"))


def test_jobs_that_run_together_cannot_share_a_filter(make_generator, holding, smollm2):
    generator, filters = make_generator("sync", Noisy(smollm2)), holding("[0-9]{3}")["filters"]
    with pytest.raises(UsageError, match="share"):
        generator.generate(["a", "b"], max_new_tokens=9, filters=[filters, filters])


def test_the_budget_is_what_the_job_has_left_at_set_filters(make_generator, holding, tokenizer, smollm2):
    generator = make_generator("sync", Scripted(smollm2, "n=123456789;"))
    generator.enqueue(job := Job(tokenizer.encode("n="), max_new_tokens=7, sampler=GreedySampler()))
    while generator.num_remaining_jobs():
        generator.iterate()
        if job.new_tokens == 3:
            job.set_filters(holding("[0-9]+;", max_tokens=50)["filters"])
    assert job.full_completion == "123456;"


def test_the_budget_is_what_the_job_has_left_at_a_trigger(write, holding, smollm2):
    [colon] = smollm2._encoder.encode(":")
    options = holding("[0-9]+;", max_tokens=50, trigger_token=colon)
    assert write("n=", "12:3456789;", max_new_tokens=7, **options) == "12:345;"


def test_a_rewind_past_a_trigger_keeps_the_budget(make_generator, run, holding, smollm2):
    [colon], [one], [two] = map(smollm2._encoder.encode, ":12")

    def predict(context):
        """Writes `:2`, which is banned, and then `1:111...`."""
        logits = flat(smollm2)
        logits[[one, colon, two]] = 5, 9 * (len(context) <= 2), 20 * (context[1:] == (colon,))
        return logits

    options = holding("[0-9]+;", max_tokens=50, trigger_token=colon) | {"banned_strings": [":2"]}
    assert run(complete(make_generator("sync", predict), "a", max_new_tokens=6, **options)) == "1:111;"


@pytest.mark.parametrize("fault", ["ban", "stop", "budget", "healing", "shared", "late budget", "injection"])
def test_a_fault_fails_only_its_own_async_job(make_generator, run, holding, tokenizer, smollm2, fault):
    generator = make_generator("async", Scripted(smollm2, "n=12,345678", "Hello, world"))
    sound = holding("[0-9,]{9}")
    prompt, error, options = {
        "ban": ("n=", GenerationError, holding("17") | {"sampler": banning(smollm2, "7")}),
        "stop": ("n=", GenerationError, holding("12,3") | {"stop_conditions": [","]}),
        "budget": ("n=", BudgetError, holding("[0-9]{5}", max_tokens=9) | {"max_new_tokens": 3}),
        "healing": ("Hello, wor", GenerationError, holding("k") | {"token_healing": True}),
        "shared": ("n=", UsageError, sound),
        "late budget": ("n=", BudgetError, {"max_new_tokens": 8}),
        "injection": ("n=", GenerationError, holding("[0-9,]{9}")),
    }[fault]

    async def failing():
        job = AsyncJob(
            generator,
            tokenizer.encode(prompt),
            **{"max_new_tokens": 20, "sampler": GreedySampler()} | options,
        )
        events = aiter(job)
        with pytest.raises(error):
            await anext(events)
            if fault == "late budget":
                job.set_filters(holding("[0-9]{8}", max_tokens=9)["filters"])
            if fault == "injection":
                job.constrain_output_now("x")
            [event async for event in events]
        if fault in ("late budget", "injection"):  # The job does not go on without its constraint.
            with pytest.raises(error):
                [event async for event in events]

    async def together():
        text, _ = await asyncio.gather(complete(generator, "n=", **sound), failing())
        return text, await complete(generator, "n=", **sound)

    assert run(together()) == ("12,345678", "12,345678")
    pages = generator.generator.pagetable
    assert not generator.jobs and pages.num_unreferenced_pages() == pages.max_pages


def test_the_filter_works_by_hand(holding, smollm2):
    [one] = holding("ab?")["filters"]
    mask = one.get_next_logit_mask()
    allowed = [token for token in range(len(smollm2)) if int(mask.numpy()[0, token // 32]) >> token % 32 & 1]
    assert {spell(smollm2, [token]) for token in allowed} == {b"a", b"ab"}
    with pytest.raises(TokenError):
        one.feed(smollm2.pieces.index(b"b"))
    assert [one.feed(smollm2.pieces.index(piece)) for piece in (b"a", b"b")] == [False, True]
    one.rewind(2)
    assert torch.equal(one.get_next_logit_mask(), mask)
