"""Emptying the caches frees what they held, and changes no mask."""

import gc
import json
import pickle
import random
import subprocess
import sys
import weakref
from typing import Literal

import pytest
from pydantic import BaseModel

from lmfe_heal import JsonSchemaParser, Matcher, RegexParser, RepeatParser, SchemaError, caching, heal
from lmfe_heal.masking.matcher import step_of
from lmfe_heal.parsers.engine.protocol import Frame, LexerState
from lmfe_heal.parsers.public.base import recognizer_of
from tests.parsers.json_schema.random_schemas import random_schema
from tests.support.caches import empty_all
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
        expected, tables = masks_of_a_walk(make_matcher, seed), step_of(make_matcher()).masks.tables
        tables.others["mark"] = True
        with monkeypatch.context() as patch:
            patch.setattr(caching, "CAPACITY", -1)
            empty_all()
            assert masks_of_a_walk(make_matcher, seed) == expected
        assert "mark" not in tables.others


@pytest.mark.parametrize("max_tokens", [None, 222, 10_000])
def test_a_matcher_rolls_back_past_the_steps_that_it_let_go(max_tokens):
    text = json.dumps([{"a": "ab", "b": n} for n in range(10)]).encode()
    matcher, masks = Matcher(JsonSchemaParser(RECORDS), BYTES, max_tokens=max_tokens), []
    for index, byte in enumerate(text):
        if index == 180:
            empty_all()
        masks.append(matcher.allowed_tokens())
        matcher.advance(byte)
    for kept in (0, 1, 57, 150):
        copy = matcher.copy()
        copy.rollback(len(text) - kept)
        for index in range(kept, len(text)):
            assert copy.allowed_tokens() == masks[index]
            copy.advance(text[index])


def live_states():
    gc.collect()
    return sum(issubclass(type(thing), LexerState | Frame) for thing in gc.get_objects())


def test_neither_a_kept_matcher_nor_a_long_output_holds_old_states():
    pristine, counts = Matcher(JsonSchemaParser(), BYTES), []
    for number in range(30):
        matcher = pristine.copy()
        for byte in b'{"%d%b":1,"%d":2' % (number, b"a" * 500, number):
            matcher.allowed_tokens()
            matcher.advance(byte)
        counts.append(live_states() if number in (10, 29) else None)
    assert counts[29] <= counts[10]


def test_the_oldest_parser_is_evicted_and_the_others_stay(monkeypatch):
    empty_all()
    parsers = [JsonSchemaParser({"enum": [f"{n}-{i}" for i in range(500)]}) for n in range(20)]
    for parser in parsers:
        assert parser.matches('"3-7"') == (parser is parsers[3])
    tables = [recognizer_of(parser).tables for parser in parsers]
    monkeypatch.setattr(caching, "CAPACITY", sum(each.size for each in tables) * 3 // 4)
    monkeypatch.setattr(caching, "charged", caching.CAPACITY + 1)
    caching.make_room()
    kept = [bool(each.moves) for each in tables]
    assert kept == sorted(kept) and not kept[0] and kept[10]
    assert parsers[0].matches('"0-7"')


class Tree(BaseModel):
    name: Literal["a", "b"]
    tags: set[str] = set()
    children: list["Tree"] = []


CONDITIONS = {
    "properties": {"name": {"type": "string"}, "tags": {"uniqueItems": True}},
    "oneOf": [{"required": ["name"]}, {"required": ["other"]}],
    "not": {"properties": {"name": {"const": "b"}}},
}
DOCUMENT = b'{"name": "a", "tags": ["x", "y"], "children": [{"name": "b"}]}'


@pytest.mark.parametrize("max_tokens", [None, len(DOCUMENT) + 4])
@pytest.mark.parametrize("schema", [Tree.model_json_schema(), CONDITIONS, {}])
@pytest.mark.parametrize("wrap", [lambda parser: parser, lambda parser: RepeatParser(parser, separator=",")])
def test_a_dropped_parser_leaves_nothing_to_the_collector(schema, wrap, max_tokens):
    def use():
        matcher = Matcher(wrap(JsonSchemaParser(schema, undeclared_keys=True)), BYTES, max_tokens=max_tokens)
        for byte in DOCUMENT:
            matcher.allowed_tokens()
            matcher.advance(byte)

    use()
    gc.collect()
    gc.disable()
    try:
        use()
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_what_a_dropped_parser_left_in_the_caches_is_charged_and_freed():
    empty_all()
    words = [f"é{number}" * 20 for number in range(2000)]
    matcher = Matcher(JsonSchemaParser({"enum": words}), BYTES)
    matcher.advance(ord('"'))
    matcher.allowed_tokens()
    assert caching.charged > sum(map(sys.getsizeof, words))
    lexeme = weakref.ref(step_of(matcher).state.lexer)
    del matcher
    gc.collect()
    assert lexeme() is not None
    empty_all()
    gc.collect()
    assert lexeme() is None


def test_a_parser_is_not_changed_with_the_dict_that_it_was_given():
    schema = {"enum": [1]}
    parser = JsonSchemaParser(schema)
    schema["enum"][0] = 2
    empty_all()
    for each in (parser, pickle.loads(pickle.dumps(parser))):
        assert each.matches("1") and not each.matches("2")


def test_a_schema_with_an_annotation_that_cannot_be_copied_still_works():
    parser = JsonSchemaParser({"const": 1, "default": lambda: 1})
    empty_all()
    assert parser.matches("1")


@pytest.mark.parametrize(
    ("value", "shown"), [("10", str(7 << 20)), ("lots", "LMFE_HEAL_MEMORY_MAX_MB must be")]
)
def test_the_bound_is_set_by_a_variable(value, shown, monkeypatch):
    monkeypatch.setenv("LMFE_HEAL_MEMORY_MAX_MB", value)
    program = "from lmfe_heal import caching; print(caching.CAPACITY)"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert shown in run.stdout + run.stderr
