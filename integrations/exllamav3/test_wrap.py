import asyncio
import re
from importlib.metadata import version
from unittest import mock

import pytest
from exllamav3 import ComboSampler, CustomSampler, DefaultSampler, Job, SS_Argmax, SS_BanTokens, TopPSampler
from packaging.version import Version

from integrations.conformance import *  # noqa: F403
from integrations.conformance import ADA, ADA_REST, CONTEXT, Person
from integrations.conformance_evidence import *  # noqa: F403
from integrations.conformance_extraction import *  # noqa: F403
from integrations.conformance_options import *  # noqa: F403
from integrations.conformance_real import *  # noqa: F403
from integrations.conformance_safety import *  # noqa: F403
from integrations.conformance_structure import *  # noqa: F403
from integrations.exllamav3.generators import complete, wrapped
from integrations.predictors import Noisy, Scripted
from lmfe_heal.errors import GenerationError, UsageError
from lmfe_heal.integrations.exllamav3 import ExLlamaV3TokenEnforcerFilter, wrap

IS_1_6 = Version(version("exllamav3")).release < (1, 7)


@pytest.fixture
def wrap_predictor(make_generator, kind, run):
    return lambda predict: wrapped(make_generator(kind, predict), run)


@pytest.fixture
def wrap_interruptible(make_generator):
    """An error in the model ends the async generator for good."""
    return lambda predict: wrap(make_generator("sync", predict))


@pytest.fixture
def real(wrap_predictor):
    return wrap_predictor(None)


@pytest.fixture
def real_and_passes(make_generator, kind, run):
    generator = make_generator(kind)
    return wrapped(generator, run), getattr(generator, "generator", generator).model.batch_sizes


@pytest.fixture
def context():
    return CONTEXT - 1


@pytest.fixture
def stop_option():
    return "stop_conditions"


@pytest.fixture
def ban():
    return lambda ids: {"sampler": CustomSampler([SS_BanTokens(ids), SS_Argmax()])}


def test_without_healing_or_schema_the_output_is_the_engines_own(make_generator, kind, run):
    generator, prompt = make_generator(kind), "The capital of France is"
    expected = run(complete(generator, prompt, max_new_tokens=5))
    assert wrapped(generator, run).generate(prompt, heal=0, max_tokens=5).text == expected
    assert expected.startswith(" Paris")


def test_a_batch_runs_as_batched_jobs(make_generator, kind, run, smollm2):
    generator = make_generator(kind, Noisy(smollm2))
    prompts = [f'{{"born": {year}, "name": "' for year in range(6)]
    results = wrapped(generator, run).generate_batch(prompts, Person, max_tokens=20, on_limit="close")
    assert [result.value.born for result in results] == list(range(6))
    generator = getattr(generator, "generator", generator)
    assert max(generator.model.batch_sizes) == CONTEXT // 256
    assert generator.num_remaining_jobs() == 0


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"temperature": 5.0},
        lambda: {"top_k": 3, "top_p": 0.5, "min_p": 0.1, "temp_last": True},
        lambda: {"sampler": DefaultSampler()},
        lambda: {"sampler": TopPSampler(0.9, 3.0)},
        lambda: {"sampler": ComboSampler(logit_bias={100: 99.0})},
    ],
)
def test_no_sampler_escapes_the_mask(make_generator, smollm2, options):
    model, pattern = wrap(make_generator("sync", Noisy(smollm2))), re.compile("(red|blue),[0-9]{3}")
    for result in model.generate_batch(["a b", "a c"], pattern, seed=1, max_tokens=20, **options()):
        assert pattern.fullmatch(result.value)


def test_drafted_tokens_change_nothing(make_generator, smollm2):
    prompt = ADA + 'a", "born": 1900 or so} ' + ADA
    drafting = make_generator("sync", Scripted(smollm2, prompt + ADA_REST), ngram_match_min=1)
    plain = make_generator("sync", Scripted(smollm2, prompt + ADA_REST))
    for limit in (2, 10, 11, 12, 30):
        results = [
            wrap(one).generate(prompt, Person, max_tokens=limit, trace=True) for one in (drafting, plain)
        ]
        assert repr(results[0]) == repr(results[1])
    assert results[0].completion == ADA_REST
    assert len(drafting.model.batch_sizes) < len(plain.model.batch_sizes)


def test_a_job_that_is_queued_again_goes_on(scripted):
    prompt = "word " * 240 + ADA
    assert scripted(prompt + ADA_REST).generate(prompt, Person, max_rq_tokens=1).completion == ADA_REST


def test_a_stop_token_never_passes_off_half_a_document(scripted, smollm2):
    with pytest.raises(GenerationError, match="stop token"):
        scripted(ADA + ADA_REST).generate(ADA, Person, stop_conditions=smollm2._encoder.encode("8"))


def test_min_new_tokens_holds_where_the_constraint_lets_it(scripted):
    assert len(scripted("n=1").generate("n=", re.compile("[0-9]+"), heal=0, min_new_tokens=3).value) == 3
    assert scripted(ADA + ADA_REST).generate(ADA, Person, min_new_tokens=99).value.born == 1815


def test_another_filter_narrows_the_output_and_cannot_end_it_early(scripted, tokenizer):
    def generate(pattern):
        choice = ExLlamaV3TokenEnforcerFilter(re.compile("red|green"), tokenizer)
        return scripted("Colour:red").generate("Colour:", re.compile(pattern), heal=0, filters=[choice])

    assert generate("green|blue").value == "green"
    with pytest.raises(GenerationError, match="before it was complete"):
        generate("red wine")


@pytest.mark.parametrize(
    "options", [{"banned_strings": ["a"]}, {"temprature": 1}, {"top_k": 2, "sampler": 1}]
)
def test_options_that_would_be_lost_are_refused(scripted, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        scripted().generate("a", **options)


@pytest.mark.parametrize("heal", [0, "exact"])
def test_a_cache_salt_keeps_a_prompt_from_other_jobs(make_generator, kind, run, smollm2, heal):
    prompt = "word " * 260 + "Hello, wor"
    generator = make_generator(kind, Scripted(smollm2, prompt + "ld"))
    model, wrapper = getattr(generator, "generator", generator).model, wrapped(generator, run)

    def reads_it_all(**options):
        with mock.patch.object(model, "prefill", wraps=model.prefill) as prefill:
            assert wrapper.generate(prompt, heal=heal, max_tokens=2, **options).completion == "ld"
        return any(
            call.kwargs["params"]["cache_seqlens"][0] == 0 for call in prefill.mock_calls if call.kwargs
        )

    if IS_1_6:
        with pytest.raises(UsageError, match=r"cache_salt.*1\.7"):
            reads_it_all(cache_salt="a")
    else:
        assert [reads_it_all(cache_salt=salt) for salt in ("a", "a", "b", None)] == [True, False, True, True]


def test_a_loop_ends_free_text_and_never_passes_off_half_a_document(scripted):
    setting = (8, 4) if IS_1_6 else {"exact_len": 16}
    model = scripted("a" + " word" * 150)
    text = model.generate("a", heal=0, max_tokens=150, stop_on_loop=setting).text
    assert re.fullmatch("( word){4,99}", text)
    with pytest.raises(GenerationError, match="before it was complete"):
        model.generate("a", re.compile("( word)+!"), heal=0, max_tokens=150, stop_on_loop=setting)


def test_other_jobs_are_not_consumed(make_generator, tokenizer, smollm2):
    generator = make_generator("sync", Noisy(smollm2))
    generator.enqueue(Job(tokenizer.encode("a b"), 5))
    with pytest.raises(UsageError, match="other jobs"):
        wrap(generator).generate("a")
    assert generator.num_remaining_jobs() == 1


def test_a_job_that_the_engine_drops_fails_alone(make_generator, kind, run, smollm2):
    generator = make_generator(kind, Scripted(smollm2, ADA + ADA_REST))
    model = getattr(generator, "generator", generator).model

    def prefill(input_ids, params, read=model.prefill):
        if input_ids.shape[1] > 50:
            raise MemoryError
        return read(input_ids, params)

    model.prefill = prefill
    dropped, spared = wrapped(generator, run).generate_batch(["word " * 60, ADA], Person, max_tokens=20)
    assert (type(dropped.error), spared.completion) == (MemoryError, ADA_REST)


def test_a_cancelled_call_frees_its_job_and_spares_the_others(make_generator, run, smollm2):
    generator = make_generator("async", Scripted(smollm2, ADA + ADA_REST, "b" + " word" * 200))
    model = wrap(generator)

    async def both():
        endless = asyncio.create_task(model.generate("b", max_tokens=200))
        result = await model.generate(ADA, Person, max_tokens=200)
        assert generator.jobs
        endless.cancel()
        await asyncio.wait([endless])
        return result

    assert run(both()).completion == ADA_REST
    assert not generator.jobs and not generator.generator.num_remaining_jobs()


def test_closing_the_generator_fails_its_calls_aloud(make_generator, run, smollm2):
    generator = make_generator("async", Scripted(smollm2, "b" + " word" * 200))

    async def closed_meanwhile():
        async for _ in wrap(generator).stream("b", max_tokens=200):
            await generator.close()

    for _ in ("while it runs", "before it starts"):
        with pytest.raises(UsageError, match="closed"):
            run(closed_meanwhile())


def test_what_an_interrupt_kept_out_of_the_cache_is_never_reused(make_generator, smollm2):
    prompt = "One two three four"
    generator = make_generator("sync", Scripted(smollm2, prompt + " five six seven"))
    with (
        mock.patch.object(generator.model, "forward", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        wrap(generator).generate(prompt, heal=0)
    assert wrap(generator).generate(prompt + " five six", heal=0).text == " seven"
