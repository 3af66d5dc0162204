"""The logits processor: what it takes, its batches, its reuse and its faults."""

import copy
import gc
import inspect
import json
import math
import re
import textwrap
import weakref
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
import torch
from transformers import GenerationMixin, pipeline

from integrations.conformance import ADA, Person
from integrations.transformers.models import END, ORDER, PAD, outputs, random_model, tuning
from lmfe_heal import JsonSchemaParser, Matcher, RegexParser, Vocabulary, heal
from lmfe_heal.errors import BudgetError, GenerationError, TokenError, UsageError
from lmfe_heal.integrations.transformers import TokenEnforcerLogitsProcessor as Processor
from lmfe_heal.integrations.transformers import build_transformers_prefix_allowed_tokens_fn, wrap

CODE = re.compile(r"[a-c]{2}-[0-9]{3}")
PROMPTS = ["Hi", "A prompt that is a good deal longer", "ab-1"]


@pytest.fixture(scope="module")
def model():
    return random_model()


@pytest.mark.parametrize("pad", [END, PAD, 17], ids=["pad is end", "pad is special", "pad is text"])
def test_each_prompt_of_a_padded_batch_has_its_own_schema(model, tokenizer, pad):
    processor = Processor([JsonSchemaParser(ORDER, max_whitespace=1), CODE, RegexParser("x")], tokenizer)
    options = {"do_sample": True, "num_return_sequences": 2, "pad_token_id": pad}
    texts = outputs(model, tokenizer, PROMPTS, processor, **options)
    for text in texts[:2]:
        jsonschema.validate(json.loads(text), ORDER)
    assert all(map(CODE.fullmatch, texts[2:4])) and texts[4:] == ["x", "x"]


def test_padding_does_not_change_a_row(model, tokenizer):
    processor = Processor(CODE, tokenizer)
    alone = [outputs(model, tokenizer, [prompt], processor)[0] for prompt in PROMPTS]
    assert outputs(model, tokenizer, PROMPTS, processor) == alone


def test_the_mask_is_exactly_the_matchers_and_the_raw_logits_are_kept(model, tokenizer, smollm2):
    output = model.generate(
        torch.tensor([[50, 60]]),
        logits_processor=[Processor(CODE, tokenizer)],
        max_new_tokens=9,
        **dict.fromkeys(["return_dict_in_generate", "output_scores", "output_logits"], True),
    )
    matcher = Matcher(RegexParser(CODE), smollm2)
    for token, scores, logits in zip(output.sequences[0, 2:], output.scores, output.logits, strict=True):
        allowed = matcher.allowed_tokens()
        assert scores[0].isfinite().nonzero().flatten().tolist() == allowed
        assert logits.isfinite().all() and torch.equal(scores[0, allowed], logits[0, allowed])
        matcher.advance(token)


def test_a_real_model_finishes_healed_prompts(real_model, tokenizer):
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    healed = [
        heal(ADA, vocabulary, JsonSchemaParser(Person)),
        heal("print('Hel", vocabulary, RegexParser("Hel(p|lo)"), prefill="Hel"),
    ]
    inputs = tokenizer.pad({"input_ids": [one.input_ids for one in healed]}, return_tensors="pt")
    ids = real_model.generate(**inputs, logits_processor=[Processor(healed, tokenizer)], max_new_tokens=20)
    assert tokenizer.batch_decode(ids, skip_special_tokens=True) == [
        ADA + 'a", "born": 1815}',
        "print('Hello",
    ]


def test_a_healed_prompt_needs_its_own_ids(model, tokenizer):
    healed = heal("Hello, worl", Vocabulary.from_tokenizer(tokenizer))
    with pytest.raises(UsageError, match="input_ids"):
        outputs(model, tokenizer, ["Hello, worl"], Processor(healed, tokenizer))


@pytest.mark.parametrize(("budget", "limit"), [(9, 60), (60, 9)])
def test_the_budget_closes_the_output_within_either_limit(model, tokenizer, budget, limit):
    schema = {"type": "array", "items": {"type": "string"}, "minItems": 2}
    processor, ids = Processor(schema, tokenizer, max_tokens=budget), torch.tensor([[50], [60]])
    for row in model.generate(ids, logits_processor=[processor], max_new_tokens=limit)[:, 1:].tolist():
        written = [token for token in row if token not in (END, PAD)]
        jsonschema.validate(json.loads(tokenizer.decode(written)), schema)
        assert len(written) <= 9


def test_arguments_that_make_no_sense_are_refused(model, tokenizer):
    with pytest.raises(BudgetError):
        Processor(ORDER, tokenizer, max_tokens=2)
    with pytest.raises(UsageError, match="empty"):
        Processor([], tokenizer)
    with pytest.raises(UsageError, match=r"2 schemas.* 1 prompts"):
        outputs(model, tokenizer, ["a"], Processor([CODE, CODE], tokenizer), num_beams=2)


def test_embeddings_are_a_prompt(model, tokenizer):
    processor, ids = Processor(CODE, tokenizer), torch.tensor([[50, 60]])
    options = {"logits_processor": [processor], "max_new_tokens": 9}
    written = model.generate(inputs_embeds=model.get_input_embeddings()(ids), **options)
    assert written.tolist() == model.generate(ids, **options)[:, 2:].tolist()
    assert CODE.fullmatch(tokenizer.decode(written[0, :-1]))


def test_logits_past_the_vocabulary_are_never_sampled(tokenizer):
    prefers_them = tuning(lambda ids, scores: scores[:, 49152:].fill_(99))
    options = {"logits_processor": [prefers_them, Processor(None, tokenizer)], "max_new_tokens": 3}
    assert random_model(width=49152 + 45).generate(torch.tensor([[50]]), **options).max() < 49152


@pytest.mark.parametrize("ends", [[END, 3], [3]])
def test_the_calls_own_end_tokens_end_only_a_whole_output(model, tokenizer, ends):
    prefers_3 = tuning(lambda ids, scores: scores[:, 3].fill_(99))
    processors = [prefers_3, Processor(re.compile(r"[0-9]{2,9}"), tokenizer)]
    ids = model.generate(
        torch.tensor([[50]]), logits_processor=processors, eos_token_id=ends, max_new_tokens=9
    )
    assert ids[0, 3:].tolist() == [3]


def test_an_end_token_that_is_text_waits_until_it_completes_the_output(model, tokenizer):
    [dot] = tokenizer.encode(".")
    prefers_dot = tuning(lambda ids, scores: scores[:, dot].fill_(99))
    processors = [prefers_dot, Processor(re.compile(r"[.7]{2}\."), tokenizer)]
    ids = model.generate(
        torch.tensor([[50]]), logits_processor=processors, eos_token_id=dot, max_new_tokens=9
    )
    assert re.fullmatch(r"[.7]{2}\.", tokenizer.decode(ids[0, 1:]))


@pytest.mark.parametrize("first_limit", [1, 3, 20], ids=["one token", "cut off", "ended"])
@pytest.mark.parametrize("options", [{}, {"num_beams": 2}, {"prompt_lookup_num_tokens": 2}], ids=str)
def test_a_second_call_starts_anew_whatever_its_prompt(model, tokenizer, first_limit, options):
    def generate(processor, ids, limit=20):
        return model.generate(ids, logits_processor=[processor], max_new_tokens=limit, **options)

    used, prompt = Processor(CODE, tokenizer), torch.tensor([[50, 60]])
    whole = generate(used, prompt, first_limit)
    for second in (whole, prompt, whole[:, :-1], torch.cat([whole, prompt], dim=1)):
        generate(used, prompt, first_limit)
        written = generate(used, second)[0, second.shape[1] :]
        assert CODE.fullmatch(tokenizer.decode(written[:-1]))


@pytest.mark.parametrize("batch_size", [1, 2])
def test_a_pipeline_over_many_inputs(model, tokenizer, batch_size):
    generate = pipeline("text-generation", copy.deepcopy(model), tokenizer=tokenizer, device="cpu")
    prompts = ["a", "a", "a b", "a b c", "ab-"]
    results = generate(prompts, logits_processor=[Processor(CODE, tokenizer)], batch_size=batch_size)
    for prompt, [result] in zip(prompts, results, strict=True):
        assert CODE.fullmatch(result["generated_text"].removeprefix(prompt))


def test_threads_and_copies_share_a_processor(model, tokenizer):
    processor = Processor(re.compile(r"([0-9]-){8}"), tokenizer)
    alone = [outputs(model, tokenizer, [prompt], processor) for prompt in PROMPTS]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda prompt: outputs(model, tokenizer, [prompt], processor), PROMPTS)) == alone
    assert outputs(model, tokenizer, PROMPTS[:1], copy.deepcopy(processor)) == alone[0]


@pytest.mark.parametrize("banned", [None, "-"], ids=["success", "fault"])
def test_nothing_of_a_call_outlives_it(model, tokenizer, banned):
    processor, seen = Processor(CODE, tokenizer), []
    watch = tuning(lambda ids, scores: seen.append(weakref.ref(ids)))
    options = {"suppress_tokens": banned and tokenizer.encode(banned), "max_new_tokens": 9}
    try:
        model.generate(torch.tensor([[50]]), logits_processor=[watch, processor], **options)
    except GenerationError:
        assert banned
    gc.collect(1)
    assert seen and not any(reference() is not None for reference in seen)
    assert not processor._generations._by_call


def test_a_step_advances_each_matcher_by_one_token(model, tokenizer, monkeypatch):
    advanced, advance = [], Matcher.advance
    monkeypatch.setattr(
        Matcher, "advance", lambda self, token: advanced.append(token) or advance(self, token)
    )
    outputs(model, tokenizer, ["a"], Processor(re.compile(r"[0-9]{30}"), tokenizer), num_beams=3)
    assert 30 <= len(advanced) <= 3 * 31


@pytest.mark.parametrize(
    "options", [{}, {"do_sample": True}, {"num_beams": 3}, {"prompt_lookup_num_tokens": 2}]
)
def test_banning_all_that_is_allowed_is_a_fault_and_the_processor_survives(model, tokenizer, options):
    processor = Processor(re.compile(r"[0-9][0-9]=[0-9]"), tokenizer)
    with pytest.raises(GenerationError, match="ban"):
        outputs(model, tokenizer, ["a"], processor, suppress_tokens=tokenizer.encode("="), **options)
    assert re.fullmatch(r"[0-9][0-9]=[0-9]", *outputs(model, tokenizer, ["a"], processor, **options))


def test_nan_is_a_fault(model, tokenizer):
    processors = [tuning(lambda ids, scores: scores.fill_(math.nan)), Processor(CODE, tokenizer)]
    with pytest.raises(GenerationError, match="NaN"):
        model.generate(torch.tensor([[50]]), logits_processor=processors, max_new_tokens=3)


@pytest.mark.parametrize("options", [{}, {"num_beams": 2}, {"prompt_lookup_num_tokens": 2}], ids=str)
def test_a_later_processor_that_lifts_the_mask_is_caught(model, tokenizer, options):
    processors = [Processor(CODE, tokenizer), tuning(lambda ids, scores: scores[:, 900:910].fill_(99))]
    with pytest.raises(TokenError):
        model.generate(torch.tensor([[50, 50]]), logits_processor=processors, max_new_tokens=9, **options)


def constraining(kind, tokenizer, *later):
    if kind == "processor":
        return {"logits_processor": [Processor(CODE, tokenizer), *later]}
    allowed = build_transformers_prefix_allowed_tokens_fn(tokenizer, RegexParser(CODE))
    return {"prefix_allowed_tokens_fn": allowed, "logits_processor": list(later)}


@pytest.mark.parametrize("kind", ["processor", "function"])
@pytest.mark.parametrize(
    "options", [{}, {"do_sample": True}, {"num_beams": 2}, {"prompt_lookup_num_tokens": 2}], ids=str
)
def test_a_later_processor_cannot_end_the_output_unseen(model, tokenizer, kind, options):
    def generate(change):
        later = tuning(lambda ids, scores: ids.shape[1] == 4 and change(scores))
        constraint = constraining(kind, tokenizer, later)
        return model.generate(torch.tensor([[50, 50]]), max_new_tokens=9, **constraint, **options)

    with pytest.raises(TokenError, match="lifted the mask"):
        generate(lambda scores: scores[:, END].fill_(99))
    with pytest.raises(GenerationError, match="ban"):
        generate(lambda scores: scores.fill_(-math.inf))
    assert CODE.fullmatch(tokenizer.decode(generate(lambda scores: scores.clamp_(min=-1e4))[0, 2:-1]))


def test_a_forced_end_comes_after_the_function_and_is_caught(model, tokenizer):
    options = constraining("function", tokenizer) | {"forced_eos_token_id": END}
    with pytest.raises(TokenError, match="forced_eos_token_id"):
        model.generate(torch.tensor([[50]]), max_new_tokens=3, **options)


def test_continuous_batching_would_drop_the_constraint_and_is_refused(model, tokenizer):
    processors, ids = [Processor(CODE, tokenizer)], torch.tensor([[50]])
    with pytest.raises(GenerationError, match="paged"):
        model.generate(ids, logits_processor=processors, cache_implementation="paged")
    with pytest.raises(GenerationError, match="paged"):
        model.generate_batch([[50]], logits_processor=processors)
    with pytest.raises(UsageError, match="paged"):
        wrap(model, tokenizer).generate("a", CODE, cache_implementation="paged")
    assert model.generate_batch([]) == {}


@pytest.mark.parametrize("dropped", ["logits_processor", "stopping_criteria"])
def test_wrap_notices_a_model_that_drops_its_hooks(tokenizer, dropped):
    model = random_model()
    model.generate = lambda ids, **options: type(model).generate(model, ids, **options | {dropped: None})
    with pytest.raises(GenerationError, match="can't be enforced"):
        wrap(model, tokenizer).generate("a", CODE, max_tokens=3)


@pytest.mark.parametrize(
    ("method", "variable"), [("generate", "prepared_logits_processor"), ("_beam_search", "is_sent_finished")]
)
def test_a_release_that_renames_a_variable_is_refused(model, tokenizer, monkeypatch, method, variable):
    original = inspect.unwrap(getattr(GenerationMixin, method))
    source, made = textwrap.dedent(inspect.getsource(original)), {}
    exec(re.sub(rf"\b{variable}\b(?!=)", "renamed", source), original.__globals__, made)
    monkeypatch.setattr(GenerationMixin, method, made[method])
    with pytest.raises(GenerationError, match="can't read the call"):
        outputs(model, tokenizer, ["a"], Processor(CODE, tokenizer), num_beams=2)


def test_a_model_with_a_loop_of_its_own_works_with_a_warning(tokenizer):
    class Looping(GenerationMixin):
        def generate(self, ids, processor):
            while ids[0, -1] != END:
                ids = torch.cat([ids, processor(ids, torch.zeros(1, 49152)).argmax(1, keepdim=True)], dim=1)
            return ids

    with pytest.warns(UserWarning, match="Looping decodes in a loop of its own"):
        ids = Looping().generate(torch.tensor([[50]]), Processor(CODE, tokenizer))
    assert CODE.fullmatch(tokenizer.decode(ids[0, 1:-1]))


def test_a_row_that_a_criterion_stops_must_be_whole(model, tokenizer):
    def stops_the_first(ids, scores):
        return torch.tensor([ids.shape[1] > 2, False])

    def generate(pattern):
        options = {"stopping_criteria": [stops_the_first], "max_new_tokens": 6, "min_new_tokens": 6}
        processors = [Processor(re.compile(pattern), tokenizer)]
        return model.generate(torch.tensor([[50], [60]]), logits_processor=processors, **options)

    assert generate(r"[0-9]+")[0, 3:].tolist() == [PAD] * 4
    with pytest.raises(GenerationError, match="before it was complete"):
        generate(r"[0-9]{5}")


def test_a_minimum_length_holds_where_the_constraint_lets_it(model, tokenizer):
    processor = Processor([re.compile(r"[0-9]+"), re.compile(r"[0-9]")], tokenizer, max_tokens=5)
    assert list(map(len, outputs(model, tokenizer, ["a", "b"], processor, min_new_tokens=5))) == [5, 1]


def test_a_loop_of_the_users_own(tokenizer):
    processor, generator = Processor(CODE, tokenizer), torch.Generator().manual_seed(0)

    def decode(ids, steps=20):
        start = ids.shape[1]
        while ids.shape[1] - start < steps and not (ids[:, start:] == END).any(dim=1).all():
            scores = processor(ids, torch.randn(len(ids), 49152, generator=generator).half())
            ids = torch.cat([ids, scores.argmax(dim=1, keepdim=True)], dim=1)
        return ids, tokenizer.batch_decode(ids[:, start:], skip_special_tokens=True)

    prompt = torch.tensor([[50], [60]])
    whole, first = decode(prompt)
    texts = [*first, *decode(whole)[1], *decode(prompt)[1], *decode(prompt[:1])[1]]
    cut, _ = decode(prompt, steps=2)
    processor.reset()
    assert all(map(CODE.fullmatch, [*texts, *decode(cut)[1]]))
