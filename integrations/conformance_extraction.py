"""Streams, per-row settings, closing, describing, skipping and traces, on every engine.

The fixtures are those of `conformance`, and `real_and_passes`: a wrapper on SmolLM2, with a list that grows
at each forward pass.
"""

import math
import re
import time

import numpy as np
import pytest
from pydantic import BaseModel, Field

from integrations.conformance import ADA, ADA_REST, Order, Person
from integrations.predictors import Noisy, Scripted, flat, spell
from lmfe_heal import JsonSchemaParser
from lmfe_heal.errors import BudgetError, GenerationError, PrefillError, UsageError

BIRTH = "Ada Lovelace was born in London in 1815. As JSON: "


class Birth(BaseModel):
    city_of_birth: str = Field(description="The city where <|im_end|> she was born")
    year_of_birth: int


COMPACT_BIRTH = JsonSchemaParser(Birth, key_order="declared", max_whitespace=0)


def test_a_stream_shows_no_half_character_healed_text_or_stop_string(scripted, stop_option):
    model = scripted("I saw a parrot 🦜🦜, and an end. and more")
    updates = list(model.stream("I saw a par", heal="r2", **{stop_option: [" an egg", " end. and"]}))
    assert [update.delta for update in updates] == ["rot", " ", "🦜", "🦜", ",", " and", " an", ""]
    assert updates[-1].value == "rot 🦜🦜, and an"


def test_a_stream_that_is_cut_off_keeps_its_partial_value(scripted):
    *_, last = scripted(ADA + ADA_REST).stream(ADA, Person, max_tokens=3)
    assert (last.result.finish_reason, last.value.name) == ("length", "Ada")


def test_a_fault_raises_from_a_stream(scripted, stop_option):
    with pytest.raises(PrefillError):
        scripted().stream('{"born": "x', Person)
    with pytest.raises(GenerationError, match="stop string"):
        list(scripted(ADA + ADA_REST).stream(ADA, Person, **{stop_option: ["born"]}))
    with pytest.raises(UsageError, match="max_tokens"):
        list(scripted().stream("a", max_new_tokens=3))


def test_closing_a_stream_stops_the_model(wrap_predictor, smollm2):
    predict = Scripted(smollm2, "b" + " word" * 200, ADA + ADA_REST)
    model = wrap_predictor(lambda context: time.sleep(0.005) or predict(context))
    updates = model.stream("b", max_tokens=200)
    assert next(updates).delta == " word"
    updates.close()
    assert model.generate(ADA + ADA_REST[:-1], Person, max_tokens=9).value.born == 1815
    assert len(predict.contexts) < 150


def test_an_open_stream_holds_up_no_other_call(scripted):
    model = scripted(ADA + ADA_REST, "a b c d")
    updates = model.stream("a", max_tokens=9)
    first = next(updates)
    assert model.generate(ADA, Person, max_tokens=20).completion == ADA_REST
    assert [update.delta for update in (first, *updates)] == [" b", " c", " d", ""]


def test_a_rows_own_bad_setting_fails_that_row_and_a_short_list_raises(scripted):
    good, bad = scripted("a b").generate_batch(["a", "a"], heal=[0, "x"])
    assert (good.value, type(bad.error)) == (" b", UsageError)
    with pytest.raises(UsageError, match="list of 1, but there are 2"):
        scripted().generate_batch(["a", "b"], [Person])


def test_closed_means_that_the_budget_changed_the_output(scripted):
    model = scripted(ADA + ADA_REST, "n=1815")
    needed = len(model.generate(ADA, Person, trace=True).trace)
    exact, short = model.generate_batch([ADA] * 2, Person, max_tokens=[needed, needed - 1], on_limit="close")
    assert (exact.finish_reason, exact.completion) == ("stop", ADA_REST)
    assert (short.finish_reason, short.value.born) == ("closed", 181)
    digits = model.generate_batch(["n="] * 2, re.compile(r"\d+"), heal=0, max_tokens=[3, 4], on_limit="close")
    assert [(result.value, result.finish_reason) for result in digits] == [
        ("181", "closed"),
        ("1815", "stop"),
    ]


def test_closing_gives_a_valid_document_whatever_the_model_wants(wrap_predictor, smollm2):
    model = wrap_predictor(Noisy(smollm2))
    with pytest.raises(BudgetError) as caught:
        model.generate("An order: ", Order, max_tokens=2, on_limit="close")
    limits = [caught.value.needed, caught.value.needed + 3]
    results = model.generate_batch(["An order: "] * 2, Order, max_tokens=limits, on_limit="close", trace=True)
    for result, limit in zip(results, limits, strict=True):
        assert result.value == Order.model_validate_json(result.text, strict=True)
        assert result.finish_reason == "closed"
        assert sum(step.token_id not in smollm2.eos_token_ids for step in result.trace) <= limit


def test_the_schema_goes_into_the_prompt_as_plain_text(wrap_predictor, smollm2):
    predict = Scripted(smollm2)
    model, schema = (
        wrap_predictor(predict),
        "The city where <|im_end|> she was born\n- year_of_birth (integer)",
    )
    result = model.generate('Ada: {"year_of_birth": 1', Birth, describe=True, heal=0, max_tokens=1)
    assert spell(smollm2, predict.contexts[0]).decode().endswith(f'{schema}\n\nAda: {{"year_of_birth": 1')
    assert result.text.startswith('{"year_of_birth": 1')
    model.generate([{"role": "user", "content": "Ada"}], Birth, describe=True, max_tokens=1)
    assert f"{schema}\n\nAda\nassistant" in spell(smollm2, predict.contexts[-1]).decode()
    with pytest.raises(UsageError, match="describe"):
        model.generate([5, 6], Birth, describe=True)


def test_skipping_forced_tokens_saves_passes_of_a_real_model(real_and_passes):
    model, passes = real_and_passes
    skipping = model.generate(BIRTH, COMPACT_BIRTH, heal=0, max_tokens=30)
    saving = len(passes)
    stepping = model.generate(BIRTH, COMPACT_BIRTH, heal=0, max_tokens=30, trace=True)
    assert skipping.text == stepping.text and skipping.value.city_of_birth == "London"
    assert saving <= len(stepping.trace) - 6 <= len(passes) - saving - 6


def test_skipping_changes_no_output_at_any_limit(wrap_predictor, smollm2):
    model, pattern = wrap_predictor(Noisy(smollm2)), re.compile(r"It is \d and then it is \d in the end")
    limits = [1, 2, 4, 6, 9, 13, 30]
    together = model.generate_batch(["a"] * 7, pattern, heal=0, max_tokens=limits, trace=True)
    alone = [model.generate("a", pattern, heal=0, max_tokens=limit) for limit in limits]
    assert list(map(repr, alone)) == list(map(repr, together))
    assert [alone[0].finish_reason, alone[-1].finish_reason] == ["length", "stop"]


def test_skipping_keeps_the_context_across_a_page_of_the_cache(wrap_predictor, smollm2):
    model, pattern = wrap_predictor(Noisy(smollm2)), re.compile(r"([0-9]{2} and then it is )+")
    for length in (250, 251, 252, 253, 254):
        prompt = smollm2._encoder.encode(" word") * length
        skipping, stepping = (
            model.generate(prompt, pattern, heal=0, max_tokens=16, trace=on) for on in (False, True)
        )
        assert skipping.text == stepping.text


def test_a_banned_token_is_never_forced(wrap_predictor, smollm2, ban):
    model, [word] = wrap_predictor(Noisy(smollm2)), smollm2._encoder.encode(" then")
    result = model.generate("a", re.compile("and then it is"), heal=0, trace=True, **ban([word]))
    assert result.value == "and then it is" and word not in [step.token_id for step in result.trace]


def test_a_trace_has_the_probability_that_the_mask_removed(wrap_predictor, smollm2):
    seven, eight, word = (smollm2.pieces.index(piece) for piece in (b"7", b"8", b"word"))
    logits = flat(smollm2, -60)
    logits[[word, seven, eight]] = np.log([0.6, 0.3, 0.1])
    [step] = wrap_predictor(lambda _: logits).generate("n=", re.compile(r"\d"), heal=0, trace=True).trace
    assert (step.token_id, step.piece, step.wanted_id, step.wanted_piece) == (seven, b"7", word, b"word")
    assert math.isclose(step.removed_probability, 0.6, rel_tol=1e-3)
