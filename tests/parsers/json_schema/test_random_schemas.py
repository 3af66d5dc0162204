"""Generated schemas, compared both ways with `jsonschema`."""

import json
import random

import pytest

from lmfe_heal import JsonSchemaParser, SchemaError
from tests.parsers.json_schema.random_schemas import random_schema, random_value
from tests.support.limits import UNTIMED
from tests.support.oracle import Oracle
from tests.support.walking import BYTES, tangled_vocabulary, walk

TANGLED = tangled_vocabulary(random.Random(0), 600)
BATCH = 25


def parser_or_none(schema, **options):
    try:
        return JsonSchemaParser(schema, limits=UNTIMED, **options)
    except SchemaError as error:
        assert "no value" in error.reason, (schema, error)
        return None


def check_both_ways(seed):
    chance = random.Random(seed)
    schema = random_schema(chance)
    oracle, parser = Oracle(schema), parser_or_none(schema, undeclared_keys=True)
    for _ in range(60):
        text = json.dumps(random_value(chance), ensure_ascii=chance.random() < 0.5)
        matches, valid = bool(parser and parser.matches(text)), oracle.accepts(text)
        # An array that must hold a repeat is narrowed, so there only soundness is asked for.
        may_be_narrowed = valid and "uniqueItems" in json.dumps(schema) and _has_repeat(json.loads(text))
        assert matches == valid or may_be_narrowed, (json.dumps(schema), text, valid)


def _has_repeat(value):
    members = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    repeats = isinstance(value, list) and any(item in value[:index] for index, item in enumerate(value))
    return repeats or any(map(_has_repeat, members))


def check_walks(seed, vocabulary, check_masks):
    chance = random.Random(seed)
    schema = random_schema(chance)
    options = {
        "key_order": chance.choice(["any", "any", "declared"]),
        "undeclared_keys": chance.random() < 0.5,
        "require_all_keys": chance.random() < 0.25,
        "max_whitespace": chance.choice([0, 2]),
    }
    parser, oracle = parser_or_none(schema, **options), Oracle(schema)
    for _ in range(3 if parser else 0):
        text = walk(parser, vocabulary, chance, check_masks=check_masks, steps=30 if check_masks else 200)
        if text is not None:
            assert oracle.fault(text) is None, (json.dumps(schema), options, text)
            prefill = text[: chance.randint(1, len(text))]
            text = walk(parser, vocabulary, chance, check_masks=check_masks, prefill=prefill, steps=40)
            assert text is None or oracle.fault(text) is None, (json.dumps(schema), options, text)


@pytest.mark.parametrize("batch", range(16))
def test_a_text_matches_exactly_when_jsonschema_accepts_it(batch):
    for seed in range(batch * BATCH, (batch + 1) * BATCH):
        check_both_ways(seed)


@pytest.mark.parametrize("batch", range(12))
def test_walks_meet_no_dead_end_and_finish_valid(batch):
    for seed in range(batch * BATCH, (batch + 1) * BATCH):
        check_walks(seed, BYTES, check_masks=False)


@pytest.mark.parametrize("items", [{}, {"minLength": 1}, {"pattern": "^[ab]+$"}, {"pattern": "^[ab]{1,2}$"}])
def test_masks_in_a_set_of_strings_equal_brute_force(items):
    schema = {"type": "array", "items": {"type": "string", **items}, "uniqueItems": True, "minItems": 4}
    parser, chance = JsonSchemaParser(schema, max_whitespace=1), random.Random(1)
    texts = [walk(parser, TANGLED, chance, check_masks=True, steps=60) for _ in range(4)]
    assert any(texts) and all(Oracle(schema).accepts(text) for text in filter(None, texts))


@pytest.mark.parametrize("batch", range(2))
def test_masks_equal_brute_force_on_tokens_that_span_many_parts(batch):
    for seed in range(batch * BATCH, (batch + 1) * BATCH):
        check_walks(seed, TANGLED, check_masks=True)
