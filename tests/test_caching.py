"""Emptying the caches frees what they held, and changes no mask."""

import gc
import json
import pickle
import random
import subprocess
import sys
import weakref

import pytest

from lmfe_heal import JsonSchemaParser, Matcher, RegexParser, RepeatParser, SchemaError, caching, heal
from lmfe_heal.masking.steps import Step
from tests.parsers.json_schema.random_schemas import random_schema
from tests.support.limits import UNTIMED
from tests.support.walking import BYTES, tangled_vocabulary

TANGLED = tangled_vocabulary(random.Random(1), 300)
RECORDS = {"items": {"properties": {"a": {"pattern": "^[ab]+$"}, "b": {"maximum": 20}}}}


def masks_of_a_walk(make_matcher, seed, steps=25):
    chance, matcher, masks = random.Random(seed), make_matcher(), []
    for _ in range(steps):
        masks.append(matcher.allowed_tokens())
        matcher.advance(chance.choice(masks[-1]))
    return masks


def random_matchers():
    for seed in range(25):
        try:
            parser = JsonSchemaParser(random_schema(random.Random(seed)), max_whitespace=0, limits=UNTIMED)
        except SchemaError:
            continue
        yield lambda parser=parser: Matcher(parser, TANGLED)
    records = JsonSchemaParser(RECORDS, max_whitespace=0)
    yield lambda: Matcher(records, TANGLED, max_tokens=12)
    yield lambda: Matcher(RepeatParser(records, separator=","), TANGLED)
    yield lambda: Matcher(RegexParser(r"(?:[ab]{1,3},){2,9}\d*"), TANGLED)
    yield heal(list(b'x [{"a":"a'), TANGLED, records).matcher


def test_emptying_at_every_step_changes_no_mask(monkeypatch):
    for seed, make_matcher in enumerate(random_matchers()):
        expected, generation = masks_of_a_walk(make_matcher, seed), caching.generation
        with monkeypatch.context() as patch:
            patch.setattr(caching, "CAPACITY", -1)
            caching.empty_all()
            assert masks_of_a_walk(make_matcher, seed) == expected
        assert caching.generation > generation + 1


@pytest.mark.parametrize("max_tokens", [None, 222, 10_000])
def test_a_matcher_rolls_back_past_the_steps_that_it_let_go(max_tokens):
    text = json.dumps([{"a": "ab", "b": n} for n in range(10)]).encode()
    matcher, masks = Matcher(JsonSchemaParser(RECORDS), BYTES, max_tokens=max_tokens), []
    for index, byte in enumerate(text):
        if index == 180:
            caching.empty_all()
        masks.append(matcher.allowed_tokens())
        matcher.advance(byte)
    for kept in (0, 1, 57, 150):
        copy = matcher.copy()
        copy.rollback(len(text) - kept)
        for index in range(kept, len(text)):
            assert copy.allowed_tokens() == masks[index]
            copy.advance(text[index])


def live_steps():
    gc.collect()
    return sum(issubclass(type(thing), Step) for thing in gc.get_objects())


def test_neither_a_kept_matcher_nor_a_long_output_holds_old_steps():
    before = live_steps()
    pristine = Matcher(JsonSchemaParser(), BYTES)
    for number in range(30):
        matcher = pristine.copy()
        for byte in b'{"%d%b' % (number, b"a" * 500):
            matcher.advance(byte)
    assert live_steps() > before + 5000
    caching.empty_all()
    matcher.advance(ord("a"))
    assert live_steps() < before + 100


def test_what_a_dropped_parser_left_in_the_caches_is_charged_and_freed():
    caching.empty_all()
    words = [f"é{number}" * 20 for number in range(2000)]
    matcher = Matcher(JsonSchemaParser({"enum": words}), BYTES)
    matcher.advance(ord('"'))
    matcher.allowed_tokens()
    assert caching.charged > sum(map(sys.getsizeof, words))
    lexeme = weakref.ref(matcher._step.state.lexeme)
    del matcher
    gc.collect()
    assert lexeme() is not None
    caching.empty_all()
    gc.collect()
    assert lexeme() is None


def test_a_parser_is_not_changed_with_the_dict_that_it_was_given():
    schema = {"enum": [1]}
    parser = JsonSchemaParser(schema)
    schema["enum"][0] = 2
    caching.empty_all()
    for each in (parser, pickle.loads(pickle.dumps(parser))):
        assert each.matches("1") and not each.matches("2")


def test_a_schema_with_an_annotation_that_cannot_be_copied_still_works():
    parser = JsonSchemaParser({"const": 1, "default": lambda: 1})
    caching.empty_all()
    assert parser.matches("1")


@pytest.mark.parametrize(("value", "shown"), [("3", "3145728"), ("lots", "LMFE_HEAL_MEMORY_MAX_MB must be")])
def test_the_bound_is_set_by_a_variable(value, shown, monkeypatch):
    monkeypatch.setenv("LMFE_HEAL_MEMORY_MAX_MB", value)
    program = "from lmfe_heal import caching; print(caching.CAPACITY)"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert shown in run.stdout + run.stderr
