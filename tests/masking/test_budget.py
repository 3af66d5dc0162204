"""A matcher with `max_tokens`, judged by `jsonschema`, `re` and exhaustive search."""

import json
import pickle
import random
import re
from functools import partial

import pytest

from lmfe_heal import (
    BudgetError,
    DeadEndError,
    JsonSchemaParser,
    LimitError,
    Limits,
    Matcher,
    RegexParser,
    SchemaError,
    TokenError,
    UsageError,
    Vocabulary,
    heal,
)
from lmfe_heal.masking.budget.planner import Planner
from lmfe_heal.masking.budget.steps import shortest_tokens
from lmfe_heal.masking.matcher import is_narrowed, path_of, step_of, without_budget
from tests.parsers.json_schema.random_schemas import random_schema
from tests.support.budgets import needed, spend
from tests.support.caches import empty_all
from tests.support.oracle import Oracle
from tests.support.walking import BYTES, tangled_vocabulary

TANGLED = tangled_vocabulary(random.Random(0), 300)
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "born": {"type": "integer", "minimum": 1800},
        "tags": {"type": "array", "items": {"type": "string", "minLength": 2}, "uniqueItems": True},
    },
    "required": ["name", "born"],
}
TREE = {
    "type": "object",
    "properties": {
        "label": {"enum": ["leaf", "node"]},
        "children": {"type": "array", "items": {"$ref": "#"}},
    },
    "required": ["label"],
}
AWKWARD = [
    TREE,
    {"type": "array", "items": {"type": "integer", "minimum": 0}, "minItems": 4, "uniqueItems": True},
    {"type": "array", "items": {"enum": ["a", "b", "a long word"]}, "minItems": 2, "uniqueItems": True},
    {"type": "array", "items": {"type": "string", "pattern": "^a"}, "minItems": 3, "uniqueItems": True},
    {"type": "number", "maximum": 1, "not": {"multipleOf": 1.5}},
    {"type": "array", "contains": {"const": {"k": "é"}}, "minContains": 2},
    {"type": "object", "minProperties": 3, "additionalProperties": {"type": "boolean"}},
    {"type": "object", "dependentRequired": {"a": ["another key"]}, "properties": {"a": {}}},
    {"type": "string", "format": "date-time"},
    {"type": "string", "pattern": "^(a|b{30})[é-ü]$"},
    {"type": "integer", "multipleOf": 97, "minimum": 1000},
    {"anyOf": [{"type": "array", "items": {"$ref": "#"}, "minItems": 2}, {"const": "the end"}]},
]
DEAR = [{"type": "integer"}, {"type": "string", "minLength": 9}, {"enum": ["x", "a long word"]}]


def set_of(items, least):
    return {"type": "array", "items": items, "minItems": least, "uniqueItems": True}


REPEATING = [
    {"type": "object", "minProperties": 6},
    {"type": "object", "minProperties": 4, "maxProperties": 6},
    {"type": "object", "minProperties": 4, "propertyNames": {"pattern": "^(a|ab{20}|b+)$"}},
    {
        "properties": {f"a{i}": DEAR[i % 3] for i in range(12)},
        "required": ["a0", "a1", "a5"],
        "type": "object",
    },
    {"type": "array", "minItems": 7, "items": {"type": "string", "minLength": 1, "maxLength": 4}},
    set_of({"type": "string", "minLength": 1, "maxLength": 3}, 7),
    set_of({"type": "string", "pattern": "^(a+|ba{12}|b)$"}, 5),
    set_of({"type": "integer"}, 12),
    set_of({"type": "integer", "minimum": 8, "maximum": 13}, 4),
    set_of({"enum": ["a", "b", "ab", "a long word", 1, None, "b" * 20]}, 3),
]


def check_walks(schema, parser, vocabulary, chance, extras):
    least, oracle = needed(partial(Matcher, parser, vocabulary)), Oracle(schema)
    for budget in [least + extra for extra in extras]:
        text = spend(Matcher(parser, vocabulary, max_tokens=budget), vocabulary, chance, budget, lean=0.7)
        assert oracle.fault(text) is None, (json.dumps(schema), budget, text)


def check_bound(parser, chance):
    matcher, text = Matcher(parser, BYTES), b""
    while len(text) < 40 and (allowed := [token for token in matcher.allowed_tokens() if token < 256]):
        assert len(shortest_tokens(step_of(matcher), BYTES)) <= step_of(matcher).state.most_needed(0), text
        wanted = chance.choice([b'"', b",", b"[{", b"ab01", b""])
        text += bytes([chance.choice([token for token in allowed if token in wanted] or allowed)])
        matcher.advance(text[-1])


@pytest.mark.parametrize("batch", range(4))
def test_sampling_under_generated_schemas_always_ends_valid(batch):
    for seed in range(15 * batch, 15 * batch + 15):
        chance = random.Random(seed)
        schema = random_schema(chance)
        try:
            parser = JsonSchemaParser(
                schema,
                key_order=chance.choice(["any", "any", "declared"]),
                undeclared_keys=chance.random() < 0.5,
                require_all_keys=chance.random() < 0.25,
                max_whitespace=chance.choice([0, 2]),
            )
        except SchemaError:
            continue
        check_walks(schema, parser, TANGLED if seed % 2 else BYTES, chance, (0, 3, 12))
        check_bound(parser, chance)


@pytest.mark.parametrize("schema", AWKWARD)
def test_sampling_ends_valid_where_a_choice_makes_the_rest_dearer(schema):
    chance, parser = random.Random(1), JsonSchemaParser(schema, max_whitespace=1)
    check_walks(schema, parser, TANGLED, chance, (0, 1, 6, 20))
    check_bound(parser, chance)


@pytest.mark.parametrize("schema", REPEATING)
def test_prices_from_like_states_allow_only_tokens_that_fit_and_change_no_mask(schema):
    chance, used = random.Random(4), JsonSchemaParser(schema, max_whitespace=1)
    check_walks(schema, used, TANGLED, chance, (0, 2, 20))
    budget, text = needed(partial(Matcher, used, TANGLED)) + 12, b""
    warm, cold = (
        Matcher(parser, TANGLED, max_tokens=budget)
        for parser in (used, JsonSchemaParser(schema, max_whitespace=1))
    )
    while allowed := [token for token in warm.allowed_tokens() if TANGLED.pieces[token]]:
        assert cold.allowed_tokens() == warm.allowed_tokens(), text
        for token in chance.sample(allowed, min(len(allowed), 8)):
            warm.copy().advance(token)
        token = chance.choice([t for t in allowed if set(TANGLED.pieces[t]) <= set(b'ab01",:')] or allowed)
        warm.advance(token)
        cold.advance(token)
        text += TANGLED.pieces[token]
    assert Oracle(schema).fault(text) is None


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", "required": [f"key{i}" for i in range(150)]},
        {"type": "object", "minProperties": 150},
        set_of({"type": "string", "minLength": 2, "maxLength": 20}, 150),
        set_of({"type": "string", "format": "uuid"}, 8),
    ],
)
def test_a_long_ending_is_reached_on_a_real_vocabulary(gpt2, schema):
    check_walks(schema, JsonSchemaParser(schema), gpt2, random.Random(5), (25,))


def test_with_no_token_to_spare_the_model_still_chooses_among_values_of_one_price(gpt2):
    schema = {"type": "array", "items": {"type": "boolean"}, "minItems": 30}
    parser = JsonSchemaParser(schema)
    budget = needed(partial(Matcher, parser, gpt2))
    text = spend(Matcher(parser, gpt2, max_tokens=budget), gpt2, random.Random(6), budget)
    assert set(json.loads(text)) == {True, False}


def test_an_accepted_budget_finishes_though_its_plans_are_dropped_at_each_step():
    schema, chance, text = REPEATING[0], random.Random(7), b""
    matcher = Matcher(JsonSchemaParser(schema), TANGLED, max_tokens=50)
    while allowed := [token for token in matcher.allowed_tokens() if TANGLED.pieces[token]]:
        step_of(matcher).masks.tables.clear()
        matcher.advance(token := chance.choice(allowed))
        text += TANGLED.pieces[token]
    assert Oracle(schema).fault(text) is None


def test_an_accepted_budget_finishes_though_planning_passes_a_limit(monkeypatch):
    def refuse(*arguments):
        raise LimitError("too slow", limit="max_step_seconds", value=Limits().max_step_seconds)

    matcher = Matcher(JsonSchemaParser(PERSON), BYTES, max_tokens=30)
    monkeypatch.setattr(Planner, "witness", refuse)
    assert Oracle(PERSON).fault(spend(matcher, BYTES, random.Random(8), 30)) is None


def test_sampling_ends_valid_on_real_vocabularies(vocabulary):
    check_walks(PERSON, JsonSchemaParser(PERSON), vocabulary, random.Random(2), (0, 4, 20))


def test_a_budget_that_is_ample_at_first_still_closes_deep_nesting():
    for schema, opening in ((None, b"["), (TREE, b'{"children":[')):
        matcher, text = Matcher(JsonSchemaParser(schema, max_whitespace=0), BYTES, max_tokens=400), b""
        assert not is_narrowed(matcher)
        with pytest.raises(TokenError, match="tokens left"):
            for byte in opening * 400:
                matcher.advance(byte)
                text += bytes([byte])
        text += spend(matcher, BYTES, random.Random(0), 400 - len(text))
        assert len(text) > 380
        assert Oracle(schema or {}).fault(text) is None


def outputs(matcher, pieces, limit):
    """Every sequence of at most so many tokens after which the matcher can end."""
    found = {()} if matcher.can_end() else set()
    for token in matcher.allowed_tokens() if limit else ():
        if pieces[token]:
            matcher.advance(token)
            found |= {(token, *rest) for rest in outputs(matcher, pieces, limit - 1)}
            matcher.rollback(1)
    return found


def test_where_the_shortest_text_is_the_cheapest_the_masks_are_exactly_those_that_can_finish():
    pieces = [b"[", b"]", b",", b"true", b"false", b"]]", b"],", b"[[", b",[", None]
    vocabulary = Vocabulary(pieces, eos_token_ids=[9])
    parser = JsonSchemaParser({"type": "array", "items": {"type": "array", "items": {"type": "boolean"}}})
    for budget in range(2, 7):
        limited = outputs(Matcher(parser, vocabulary, max_tokens=budget), pieces, budget + 2)
        assert limited == outputs(Matcher(parser, vocabulary), pieces, budget)


@pytest.mark.parametrize("pattern", [r"\d{3}-\d{4}", r"(ab|c{12})+é", r"[^x]{5,40}", r"(?s).*END", r"a*"])
def test_a_pattern_is_finished_in_time(pattern):
    parser, chance = RegexParser(pattern), random.Random(3)
    least = needed(partial(Matcher, parser, TANGLED))
    for budget in (least, least + 1, least + 7, least + 40):
        text = spend(Matcher(parser, TANGLED, max_tokens=budget), TANGLED, chance, budget)
        assert re.fullmatch(pattern, text.decode()), text


@pytest.mark.parametrize("mode", ["0", "1", "d1", "d", "r3", "cover"])
@pytest.mark.parametrize("begun", ['{"name": "Ad', '{"tags": ["ab", "a', '{"unheard of": [[', '{"born": 18'])
def test_pending_bytes_are_counted_in_every_healing_mode(gpt2, mode, begun):
    healed = heal(f"Ada: {begun}", gpt2, JsonSchemaParser(PERSON), mode=mode)
    least = needed(healed.matcher)
    for budget in (least, least + 3):
        text = spend(healed.matcher(max_tokens=budget), gpt2, random.Random(budget), budget)
        assert text.startswith(healed.pending)
        assert Oracle(PERSON).fault(begun.encode() + text[len(healed.pending) :]) is None


def test_healing_alone_needs_only_the_pending_bytes(gpt2):
    healed = heal("print('Hel", gpt2, mode="r2")
    assert needed(healed.matcher) == 2
    assert spend(healed.matcher(max_tokens=4), gpt2, random.Random(0), 4).startswith(b"('Hel")


@pytest.mark.parametrize("spare", [12, 5000])
def test_masks_are_unchanged_while_there_is_room(gpt2, spare):
    parser = JsonSchemaParser(PERSON)
    tokens = gpt2._encoder.encode('{"name": "Ada Lovelace", "born": 1815, "tags": ["maths"]}')
    plain, limited = Matcher(parser, gpt2), Matcher(parser, gpt2, max_tokens=len(tokens) + spare)
    for token in tokens:
        assert limited.allowed_tokens() == plain.allowed_tokens()
        assert not is_narrowed(limited)
        plain.advance(token)
        limited.advance(token)
    assert limited.can_end()


def test_a_budget_too_small_is_refused_with_the_number_needed():
    parser = JsonSchemaParser(PERSON)
    with pytest.raises(BudgetError, match="22 are needed") as caught:
        Matcher(parser, BYTES, max_tokens=21)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.max_tokens, error.needed) == (21, len('{"name":"","born":2e3}'))
    matcher = Matcher(parser, BYTES, max_tokens=22)
    assert matcher.allowed_tokens() == [ord("{")]
    assert is_narrowed(matcher)
    assert ord(" ") in without_budget(matcher).allowed_tokens()


@pytest.mark.parametrize("budget", [-1, 2.5, "9", True])
def test_a_budget_must_be_a_count(budget):
    with pytest.raises(UsageError, match="max_tokens"):
        Matcher(RegexParser("a"), BYTES, max_tokens=budget)


class Subclass(Matcher):
    pass


@pytest.mark.parametrize("kind", [Matcher, Subclass])
def test_rollback_and_copy_give_the_tokens_back(kind):
    matcher = kind(RegexParser("a*b"), BYTES, max_tokens=12)
    for taken_back in (0, 1, 5, 11):
        matcher.rollback(taken_back)
        twin = matcher.copy()
        for each in (twin, matcher):
            for _ in range(taken_back or 11):
                each.advance(ord("a"))
            with pytest.raises(TokenError):
                each.advance(ord("a"))
            assert each.allowed_tokens() == [ord("b")]
    for token in (ord("b"), 256, 256):
        matcher.advance(token)
    matcher.rollback(4)
    assert matcher.allowed_tokens() == [ord("a"), ord("b")]
    assert isinstance(matcher, kind)


def test_a_vocabulary_that_lacks_the_usual_ending_is_searched():
    vocabulary = Vocabulary([b"[", b"]", b",", b"7", b"77", None], eos_token_ids=[5])
    schema = {"type": "array", "items": {"type": "integer"}, "minItems": 2}
    assert needed(partial(Matcher, JsonSchemaParser(schema), vocabulary)) == 5
    check_walks(schema, JsonSchemaParser(schema), vocabulary, random.Random(0), (0, 1, 2, 9))
    with pytest.raises(DeadEndError):
        Matcher(JsonSchemaParser({"type": "object"}), vocabulary, max_tokens=50)


@pytest.mark.parametrize(
    "huge", [{"type": "string", "minLength": 10**9}, {"type": "array", "minItems": 10**9}]
)
def test_a_value_too_long_to_plan_is_refused_or_left_out(huge):
    with pytest.raises(LimitError, match="MAX_ENDING"):
        Matcher(JsonSchemaParser(huge), BYTES, max_tokens=100)
    schema = {"type": "object", "properties": {"a": huge, "b": {"type": "null"}}}
    matcher = Matcher(JsonSchemaParser(schema), BYTES, max_tokens=100)
    for byte in b'{"':
        matcher.advance(byte)
    assert matcher.allowed_tokens() == [ord("b")]


def test_the_place_follows_the_document():
    matcher, places = Matcher(JsonSchemaParser(None), BYTES), []
    for byte in b'{"a b":[{"c":1}]}':
        matcher.advance(byte)
        places.append(path_of(matcher))
    inner = '$["a b"][*]'
    assert list(dict.fromkeys(places)) == ["$ (key)", '$["a b"]', inner, f"{inner} (key)", f"{inner}.c", ""]


@pytest.mark.parametrize("seed", range(6))
def test_a_rollback_finishes_though_the_prices_were_dropped(seed):
    schema = {
        "type": "array",
        "items": {"type": "string", "minLength": 2},
        "uniqueItems": True,
        "minItems": 4,
    }
    chance, parser = random.Random(seed), JsonSchemaParser(schema)
    matcher, tokens = Matcher(parser, BYTES, max_tokens=30), []
    for _ in range(2):
        while (token := chance.choice(matcher.allowed_tokens())) not in BYTES.eos_token_ids:
            matcher.advance(token)
            tokens.append(token)
        assert len(tokens) <= 30 and Oracle(schema).accepts(bytes(tokens))
        empty_all()
        count = chance.randint(1, len(tokens))
        matcher.rollback(count)
        del tokens[-count:]
