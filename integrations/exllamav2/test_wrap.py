import asyncio
import re
from unittest import mock

import pytest
from exllamav2.generator import ExLlamaV2DynamicJob, ExLlamaV2Sampler
from exllamav2.generator.filters import ExLlamaV2SelectFilter

from integrations.conformance import *  # noqa: F403
from integrations.conformance import ADA, ADA_REST, CONTEXT, Person
from integrations.conformance_evidence import *  # noqa: F403
from integrations.conformance_extraction import *  # noqa: F403
from integrations.conformance_options import *  # noqa: F403
from integrations.conformance_real import *  # noqa: F403
from integrations.conformance_safety import *  # noqa: F403
from integrations.conformance_structure import *  # noqa: F403
from integrations.exllamav2 import harness
from integrations.exllamav2.generators import complete, wrapped
from integrations.predictors import Noisy, Scripted
from lmfe_heal.errors import GenerationError, UsageError
from lmfe_heal.integrations.exllamav2 import wrap

Settings = ExLlamaV2Sampler.Settings


@pytest.fixture(params=["dynamic", "streaming"])
def kind(request):
    """`test_variants` has the others."""
    return request.param


@pytest.fixture
def wrap_predictor(make_generator, kind, run):
    return lambda predict: wrapped(make_generator(kind, predict), run)


@pytest.fixture(params=["dynamic", "unpaged", "streaming"])
def wrap_interruptible(make_generator, request):
    """An error in the model ends the async generator for good."""
    return lambda predict: wrap(make_generator(request.param, predict))


@pytest.fixture
def real(wrap_predictor):
    return wrap_predictor(None)


@pytest.fixture
def real_and_passes(make_generator, kind, run):
    generator = make_generator(kind)
    return wrapped(generator, run), getattr(generator, "generator", generator).model.batch_sizes


@pytest.fixture
def stop_option():
    return "stop_conditions"


@pytest.fixture
def ban(tokenizer):
    def options(ids):
        settings = Settings.greedy()
        settings.disallow_tokens(tokenizer, ids)
        return {"gen_settings": settings}

    return options


def test_without_healing_or_schema_the_output_is_the_engines_own(make_generator, kind, run):
    generator, prompt = make_generator(kind), "The capital of France is"
    expected = run(complete(generator, prompt, max_tokens=5))
    assert wrapped(generator, run).generate(prompt, heal=0, max_tokens=5).text == expected
    assert expected.startswith(" Paris")


@pytest.mark.parametrize("kind", ["dynamic", "async"])
def test_a_batch_runs_as_batched_jobs(make_generator, kind, run, smollm2):
    generator = make_generator(kind, Noisy(smollm2))
    prompts = [f'{{"born": {year}, "name": "' for year in range(6)]
    results = wrapped(generator, run).generate_batch(prompts, Person, max_tokens=200)
    assert [result.value.born for result in results] == list(range(6))
    generator = getattr(generator, "generator", generator)
    assert max(generator.model.batch_sizes) == CONTEXT // 256
    assert generator.num_remaining_jobs() == 0


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 5.0, "top_k": 0, "top_p": 1.0},
        {"temperature": 3.0, "temperature_last": True},
        {"mirostat": True},
        {"typical": 0.5, "tfs": 0.9, "min_p": 0.01},
        {"xtc_probability": 1.0, "dry_multiplier": 0.8, "temperature": 1.0},
        {"smoothing_factor": 0.3, "skew": 2.0, "temperature": 1.0},
    ],
)
def test_no_sampler_escapes_the_mask(make_generator, smollm2, settings):
    model, pattern = wrap(make_generator("dynamic", Noisy(smollm2))), re.compile("(red|blue),[0-9]{3}")
    for result in model.generate_batch(["a b", "a b c d", "a c"], pattern, seed=1, max_tokens=20, **settings):
        assert pattern.fullmatch(result.value)


def test_the_users_settings_are_left_unchanged(scripted):
    settings = Settings(mirostat=True, dry_multiplier=1.0)
    scripted("a b c").generate("a", gen_settings=settings, top_k=1)
    assert settings == Settings(mirostat=True, dry_multiplier=1.0)


@pytest.mark.parametrize("kind", ["dynamic", "streaming"])
def test_drafted_tokens_change_nothing(make_generator, kind, config, smollm2):
    draft = harness.stand_in.Model(config, Scripted(smollm2, ADA + 'a", "born": 1900 or so}'))
    drafting = {"draft_model": draft, "draft_cache": harness.stand_in.Cache(draft, max_seq_len=CONTEXT)}
    model = wrap(make_generator(kind, Scripted(smollm2, ADA + ADA_REST), **drafting))
    plain = wrap(make_generator(kind, Scripted(smollm2, ADA + ADA_REST)))
    for limit in (2, 10, 11, 12, 30):
        assert repr(model.generate(ADA, Person, max_tokens=limit)) == repr(
            plain.generate(ADA, Person, max_tokens=limit)
        )


def test_a_stop_token_never_passes_off_half_a_document(scripted, smollm2):
    with pytest.raises(GenerationError, match="stop token"):
        scripted(ADA + ADA_REST).generate(ADA, Person, stop_conditions=smollm2._encoder.encode("8"))


def test_a_streams_own_stop_conditions_apply_and_are_kept(make_generator, smollm2):
    generator = make_generator("streaming", Scripted(smollm2, "one\ntwo\nthree"))
    generator.set_stop_conditions(["\n", 2])
    assert wrap(generator).generate("one\n").text == "two"
    assert (generator.stop_strings, generator.stop_tokens) == ({"\n"}, {2})


def test_min_new_tokens_holds_where_the_constraint_lets_it(make_generator, smollm2):
    model = wrap(make_generator("dynamic", Scripted(smollm2, "n=1", ADA + ADA_REST)))
    assert len(model.generate("n=", re.compile(r"\d+"), heal=0, min_new_tokens=3).value) == 3
    assert model.generate(ADA, Person, min_new_tokens=99).value.born == 1815


def test_filter_prefer_eos_ends_as_soon_as_it_may(scripted):
    assert scripted("n=123").generate("n=", re.compile(r"\d+"), filter_prefer_eos=True).value == "1"


def test_another_filter_narrows_the_output_and_cannot_end_it_early(scripted, tokenizer):
    def generate(pattern):
        choice = ExLlamaV2SelectFilter(None, tokenizer, ["red", "green"])
        return scripted("Colour:red").generate("Colour:", re.compile(pattern), heal=0, filters=[choice])

    assert generate("green|blue").value == "green"
    with pytest.raises(GenerationError, match="before it was complete"):
        generate("red wine")


@pytest.mark.parametrize("options", [{"banned_strings": ["a"]}, {"temprature": 1}, {"cfg_scale": 1.5}])
def test_options_that_would_be_lost_are_refused(scripted, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        scripted().generate("a", **options)


def test_other_jobs_are_not_consumed(make_generator, tokenizer, smollm2):
    generator = make_generator("dynamic", Noisy(smollm2))
    generator.enqueue(ExLlamaV2DynamicJob(tokenizer.encode("a b"), 5))
    with pytest.raises(UsageError, match="other jobs"):
        wrap(generator).generate("a")
    assert generator.num_remaining_jobs() == 1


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
    run(generator.close())
    with pytest.raises(UsageError, match="closed"):
        run(model.generate("b"))


def test_what_an_interrupt_kept_out_of_the_cache_is_never_reused(make_generator, smollm2):
    prompt = "One two three four"
    generator = make_generator("dynamic", Scripted(smollm2, prompt + " five six seven"))

    def interrupt_after_prefill(
        *arguments, preprocess_only=False, read=generator.model.forward_chunk, **options
    ):
        if not preprocess_only:
            raise KeyboardInterrupt
        return read(*arguments, preprocess_only=True, **options)

    with (
        mock.patch.object(generator.model, "forward_chunk", side_effect=interrupt_after_prefill),
        pytest.raises(KeyboardInterrupt),
    ):
        wrap(generator).generate(prompt, heal=0)
    assert wrap(generator).generate(prompt + " five six", heal=0).text == " seven"
