"""What the plug-in makes of a request's arguments. None of this needs vLLM."""

import gc
import json
import random
import re
import tracemalloc
from datetime import date
from decimal import Decimal

import numpy as np
import pytest
from pydantic import BaseModel, Field

import lmfe_heal as lh
from integrations.conformance import Order
from lmfe_heal.generation.row import Row
from lmfe_heal.integrations.vllm.server import ServerEngine
from lmfe_heal.masking.store import word_count
from lmfe_heal.parsers.public.base import recognizer_of
from lmfe_heal.serving import parser_cache
from lmfe_heal.serving.arguments import Arguments
from lmfe_heal.serving.constraints import Constraints
from lmfe_heal.serving.follower import Follower
from lmfe_heal.serving.parser_cache import ParserCache


class Bill(BaseModel):
    count: int
    day: date
    price: Decimal = Field(gt=0, decimal_places=2)


def pay(count: int, day: date):
    """Pays."""


OUTSIDE = {"urn:a": {"type": "array", "items": {"format": "date"}, "maxItems": 2}}
WORD, BILL = lh.RegexParser("[a-c]+", flags=re.I), lh.JsonSchemaParser(Bill, require_all_keys=True)
QUOTE = {"type": "string", "x-quote": True}
ONE_ITEM = lh.CharacterLevelParserConfig(max_json_array_length=1)
CASES = [
    (None, "print('Hello, worl"),
    (WORD, "The letters are "),
    (BILL, 'So: {"count": 1'),
    (lh.JsonSchemaParser(Order, key_order="declared", max_whitespace=0), '{"item": "te'),
    (lh.JsonSchemaParser({"$ref": "urn:a"}, registry=OUTSIDE, check_formats=False), "A list: "),
    (lh.JsonSchemaParser({"type": "array", "items": {"enum": [1]}}, ONE_ITEM), "[1"),
    (lh.JsonSchemaParser({"type": "BOOLEAN", "nullable": True}, dialect="openapi"), "So: "),
    (lh.JsonSchemaParser(QUOTE, source="Ada née Byron"), "So: "),
    (recognizer_of(lh.ThinkingParser(QUOTE, max_reasoning_tokens=1)).with_source("Ada"), "Q\n<think>"),
    (lh.RepeatParser(lh.UnionParser([WORD, BILL]), min_count=2, separator=lh.StringParser("; ")), "So"),
    (lh.SequenceParser([lh.FreeTextParser(lh.SpecialToken("<filename>"), max_tokens=2), WORD]), "Hm"),
    (lh.ThinkingParser(Bill, max_reasoning_tokens=2), "Q\n<think>"),
    (lh.ToolCallParser([pay, {"name": "wait"}], format="hermes", tool_choice="required"), "Pay.\n"),
]


@pytest.fixture(scope="module")
def constraints(smollm2):
    return Constraints(smollm2, len(smollm2))


def prefixed(**arguments):
    return {f"lmfe_heal_{name}": value for name, value in arguments.items()}


def arguments(**given):
    return Arguments.read(prefixed(**given))


def assert_same_masks(healed, constraints, closes=False):
    engine = object.__new__(ServerEngine)
    engine.vocabulary = constraints.vocabulary
    row = Row(healed, input_ids=[1], max_tokens=90, context_length=999, closes=closes)
    sent = engine._healing(row) | (engine._name(healed._parser) if healed._parser else {})
    ours, theirs = row.matcher, constraints.matcher(Arguments.read(json.loads(json.dumps(sent))))
    rng, pieces = random.Random(0), constraints.vocabulary.pieces
    for _ in range(20):
        allowed = ours.allowed_tokens()
        assert theirs.allowed_tokens() == allowed
        token = min(rng.sample(allowed, min(len(allowed), 9)), key=lambda t: (pieces[t] or b" ").isspace())
        ours.advance(token)
        theirs.advance(token)


@pytest.mark.parametrize(("parser", "prompt"), CASES, ids=range(len(CASES)))
def test_the_server_has_the_clients_masks(constraints, smollm2, parser, prompt):
    assert_same_masks(lh.heal(prompt, smollm2, parser), constraints)


@pytest.mark.parametrize("mode", ["cover", 0, 1, "d1", "r3"])
def test_each_healing_mode_carries_over_under_a_budget(constraints, smollm2, mode):
    healed = lh.heal('{"item": "a worl', smollm2, lh.JsonSchemaParser(Order), mode=mode)
    assert_same_masks(healed, constraints, closes=True)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"shema": "{}"}, "lmfe_heal_shema"),
        ({"budget": 5}, "give one of"),
        ({"schema": "{}", "regex": "a"}, "give one of"),
        ({"schema": "{'type': 1}"}, "JSON text"),
        ({"schema": "[" * 100_000}, "JSON text"),
        ({"schema": {"const": object()}}, "not JSON data"),
        ({"schema": " " * 2**21}, "at most"),
        ({"schema": '{"type": "text"}'}, "schema at #"),
        ({"schema": "{}", "options": '{"limits": {"max_search": 99999}}'}, "may set"),
        ({"schema": "{}", "options": '{"key_order": 3}'}, "key_order"),
        ({"regex": "a", "options": "{}"}, "goes with"),
        ({"regex": "("}, "pattern"),
        ({"regex": 5}, "string"),
        ({"regex": "a", "budget": -1}, "lmfe_heal_budget"),
        ({"regex": "[0-9]{9}", "budget": 2}, "too few"),
        ({"regex": "a", "prefill": "b"}, "rejected at offset 0"),
        ({"regex": "a", "pending": "6"}, "lmfe_heal_pending"),
        ({"regex": "a", "pending": "61", "spellings": "[[[], [999999]]]"}, "ways to write"),
        ({"regex": "a", "pending": "61", "spellings": "[[[500], [5]]]"}, "ways to write"),
        ({"regex": "a", "pending": "61", "spellings": "{}"}, "ways to write"),
        ({"regex": "a", "written": [999999]}, "not allowed"),
        ({"regex": "a", "vocabulary": "0"}, "tokenizer"),
        ({"lent": "0"}, "no parser was lent"),
        ({"parser": "[]"}, '"type"'),
        ({"parser": {"type": "pathlib.Path"}}, "is none of"),
        ({"parser": {"type": "RegexParser", "pattern": "a", "limits": None}}, "can't set 'limits'"),
        ({"parser": {"type": "RegexParser"}}, "missing"),
        ({"parser": {"type": "ThinkingParser", "schema": "{}"}}, '"type"'),
        ({"parser": {"type": "ToolCallParser", "tools": [], "format": "hermes"}}, "tools must"),
        ({"parser": {"type": "SpecialToken", "name": "<empty_output>"}}, "signals a fault"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_are_refused_with_the_reason(constraints, given, words):
    with pytest.raises(lh.Error, match=words):
        constraints.matcher(arguments(**given))


def test_the_operator_alone_sets_the_limits(monkeypatch):
    monkeypatch.setenv("LMFE_HEAL_LIMITS", '{"max_pattern_length": 20, "max_step_seconds": 0.5}')
    cache = parser_cache.shared_cache.__wrapped__()
    with pytest.raises(lh.LimitError):
        cache.parser_for(arguments(regex="a" * 21))
    thinking = cache.parser_for(arguments(parser={"type": "ThinkingParser", "schema": None}))
    assert thinking.limits.max_step_seconds == 0.5
    monkeypatch.setenv("LMFE_HEAL_LIMITS", '{"max_length": 20}')
    with pytest.raises(lh.UsageError, match="LMFE_HEAL_LIMITS"):
        parser_cache.shared_cache.__wrapped__()


def test_parsers_are_shared_within_a_bound_in_bytes():
    def schema(number):
        return arguments(schema={"properties": {f"{number}-{key}": {"type": "integer"} for key in range(40)}})

    cache = ParserCache(lh.Limits(), capacity=500_000)
    used, unused = cache.parser_for(schema(0)), cache.parser_for(schema(1))
    tracemalloc.start()
    for number in range(2, 30):
        cache.parser_for(schema(number))
        assert cache.parser_for(schema(0)) is used
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 500_000 and cache.parser_for(schema(1)) is not unused


def allowed_by_row(follower, vocabulary, draft):
    bitmask = np.full((len(draft) + 1, word_count(vocabulary)), -1, np.int32)
    follower.fill(bitmask, draft)
    rows = np.unpackbits(bitmask.view(np.uint8), axis=1, bitorder="little")
    return [b"".join(vocabulary.pieces[token] or b"$" for token in np.flatnonzero(row)) for row in rows]


def test_a_follower_masks_drafts_goes_back_and_fails_closed(constraints, smollm2):
    one, two, three = smollm2._encoder.encode("123")
    follower = Follower(lambda: constraints, prefixed(regex="1[23]4?"))
    assert allowed_by_row(follower, smollm2, [one, one, two]) == [b"1", b"23", b"", b""]
    assert allowed_by_row(follower, smollm2, [-1]) == [b"1", b""]
    follower.catch_up(2, [one, three])
    assert allowed_by_row(follower, smollm2, []) == [b"$4"]
    follower.catch_up(1, [])
    assert allowed_by_row(follower, smollm2, [two]) == [b"23", b"$4"]
    follower.catch_up(2, [one])
    assert allowed_by_row(follower, smollm2, []) == [b""]
    assert allowed_by_row(Follower(lambda: constraints, prefixed(regex="(")), smollm2, [one]) == [b"", b""]


def test_the_fault_token_is_never_part_of_an_output(vocabulary):
    token = Constraints(vocabulary, len(vocabulary)).fault_token
    assert token not in lh.Matcher(lh.FreeTextParser(), vocabulary).allowed_tokens()
