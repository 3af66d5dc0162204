"""lm-format-enforcer's functions, in the real `generate`."""

import re
import sys

import pytest
import torch
import transformers

from integrations.transformers.models import END, ORDER, random_model
from lmfe_heal import DeadEndError, JsonSchemaParser, RegexParser, SequenceParser, StringParser, TokenEnforcer
from lmfe_heal.integrations.transformers import (
    TokenEnforcerLogitsProcessor,
    build_token_enforcer_tokenizer_data,
    build_transformers_prefix_allowed_tokens_fn,
    generate_enforced,
    wrap,
)
from tests.drop_in.own_parsers import Faulty, Without, Word
from tests.support.oracle import Oracle

PROMPTS = ["An order:", "Here is a second, longer order:"]
WORDS = ["café", "日本語", "🙂"]


@pytest.fixture(scope="module")
def model():
    return random_model()


@pytest.fixture(scope="module")
def original():
    """It imports a class from where transformers 4 had it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "transformers.tokenization_utils", transformers.tokenization_utils_base)
        from lmformatenforcer.integrations import transformers as integration
    return integration


def texts(model, tokenizer, allowed, prompts=PROMPTS, **options):
    inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    sequences = model.generate(**inputs, prefix_allowed_tokens_fn=allowed, max_new_tokens=80, **options)
    return [
        tokenizer.decode(row[: row.index(END)]) for row in sequences[:, inputs.input_ids.shape[1] :].tolist()
    ]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_sample": True, "num_return_sequences": 2},
        {"num_beams": 3},
        {"prompts": PROMPTS[:1], "prompt_lookup_num_tokens": 3},
        {"prompts": PROMPTS[:1], "assistant_model": random_model(seed=1)},
    ],
    ids=lambda options: "-".join(options),
)
def test_every_search_writes_valid_output_twice(model, tokenizer, options):
    allowed = build_transformers_prefix_allowed_tokens_fn(
        tokenizer, JsonSchemaParser(ORDER, max_whitespace=1)
    )
    for _ in range(2):
        assert all(map(Oracle(ORDER).accepts, texts(model, tokenizer, allowed, **options)))


def test_more_beams_than_allowed_tokens(model, tokenizer):
    data = build_token_enforcer_tokenizer_data(tokenizer, use_bitmask=True)
    allowed = build_transformers_prefix_allowed_tokens_fn(data, StringParser("123"))
    assert texts(model, tokenizer, allowed, num_beams=4) == ["123", "123"]


def test_a_pipeline_and_a_call_by_hand(model, tokenizer):
    allowed = build_transformers_prefix_allowed_tokens_fn(tokenizer, RegexParser(r"[0-9]{3}"))
    pipeline = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer, device="cpu")
    [output] = pipeline("n=", prefix_allowed_tokens_fn=allowed, max_new_tokens=9)
    assert re.fullmatch(r"n=\d{3}", output["generated_text"])
    assert tokenizer.decode(allowed(0, torch.tensor([5, 6]))) == "0123456789"


def test_the_original_writes_the_same_text_from_the_same_data(model, tokenizer, original):
    import lmformatenforcer

    data = build_token_enforcer_tokenizer_data(tokenizer, vocab_size=6000)
    theirs = original.build_token_enforcer_tokenizer_data(tokenizer, vocab_size=6000)
    special = data._vocabulary.special_tokens.values()  # The original takes some of these for text.
    expected = [token[:2] for token in theirs.regular_tokens if token[0] not in special]
    assert [token[:2] for token in data.regular_tokens] == expected
    assert (data.eos_token_id, data.decoder([2, 400, 127])) == (
        theirs.eos_token_id,
        theirs.decoder([2, 400, 127]),
    )
    pattern = r"( [a-z]{2,7}){3}: [0-9]{2}\."
    ours = build_transformers_prefix_allowed_tokens_fn(data, RegexParser(pattern))
    other = original.build_transformers_prefix_allowed_tokens_fn(
        theirs, lmformatenforcer.RegexParser(pattern)
    )
    assert texts(model, tokenizer, ours) == texts(model, tokenizer, other)


def test_a_users_parser_runs_through_each_door(model, tokenizer):
    parser = SequenceParser([Word(WORDS), StringParser("!")])
    written = texts(model, tokenizer, build_transformers_prefix_allowed_tokens_fn(tokenizer, parser))
    assert {text.removesuffix("!") for text in written} <= set(WORDS)
    processor = TokenEnforcerLogitsProcessor(Word(WORDS), tokenizer)
    assert set(texts(model, tokenizer, None, logits_processor=[processor], num_beams=2)) <= set(WORDS)
    result = wrap(model, tokenizer).generate("Say caf", Word(WORDS), prefill="caf")
    assert (result.value, result.completion) == ("café", "é")


@pytest.mark.parametrize("beams", [1, 2])
@pytest.mark.parametrize(
    ("parser", "error"),
    [(Faulty(WORDS), ZeroDivisionError), (Without(StringParser("12"), "2"), DeadEndError)],
)
def test_a_fault_raises(model, tokenizer, parser, error, beams):
    with pytest.raises(error):
        texts(
            model, tokenizer, build_transformers_prefix_allowed_tokens_fn(tokenizer, parser), num_beams=beams
        )


@pytest.mark.parametrize("do_sample", [False, True])
def test_enforced_scores_are_the_models_own(model, tokenizer, do_sample):
    inputs, parser = tokenizer(PROMPTS[0], return_tensors="pt"), RegexParser(" [a-z]{9}")
    options = {**inputs, "max_new_tokens": 12, "do_sample": do_sample, "return_dict_in_generate": True}
    output = generate_enforced(model, tokenizer, parser, output_scores=True, **options)
    report, start = output.enforced_scores, inputs.input_ids.shape[1]
    new = output["sequences"][0, start:]
    with torch.no_grad():
        chances = model(output.sequences).logits[0, start - 1 : -1].softmax(-1)
    assert report["generated_token_idx"] == new.tolist() and len(output.scores) == len(new)
    assert "".join(report["generated_token"]) == tokenizer.decode(new)
    assert report["generated_score"] == pytest.approx(chances[range(len(new)), new].tolist(), rel=1e-3)
    assert report["leading_token_idx"] == chances.argmax(-1).tolist() and output.logits is None
    for plain in ({}, {"output_scores": True, "num_beams": 2}):
        assert not hasattr(generate_enforced(model, tokenizer, parser, **options, **plain), "enforced_scores")


def test_the_data_serves_an_enforcer(tokenizer):
    enforcer = TokenEnforcer(build_token_enforcer_tokenizer_data(tokenizer), JsonSchemaParser(None))
    tokens = tokenizer.encode('{"🙂": "\\n"}')
    assert all(
        enforcer.get_allowed_tokens(tokens[:i]).is_token_allowed(t) for i, t in enumerate([*tokens, END])
    )
