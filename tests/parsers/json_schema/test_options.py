"""The options shape what the model writes. Text in the prompt is judged by the schema alone."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from lmfe_heal import JsonSchemaParser, PrefillError, TokenError, UsageError
from tests.parsers.json_schema.examples import after, next_characters
from tests.support.walking import BYTES, walk

INTEGER = {"type": "integer"}
ABC = {"type": "object", "properties": {"a": INTEGER, "b": INTEGER, "c": {"enum": ["yes"]}}}


class Person(BaseModel):
    name: str
    friends: set[int] = set()


def test_keys_come_in_any_order_or_as_declared():
    assert JsonSchemaParser(ABC).matches('{"b": 1, "a": 1}')
    declared = JsonSchemaParser(ABC, key_order="declared")
    assert next_characters(declared, '{"') == "abc"
    assert next_characters(declared, '{"b": 1, "') == "c"
    assert next_characters(JsonSchemaParser({**ABC, "required": ["b"]}, key_order="declared"), '{"') == "ab"


@pytest.mark.parametrize(
    ("more", "allowed"),
    [
        ({}, False),
        ({"patternProperties": {"^y": True}}, False),
        ({"patternProperties": {"^x": True}}, True),
        ({"additionalProperties": True}, True),
        ({"required": ["x"]}, True),
        ({"minProperties": 4}, True),
    ],
)
def test_an_undeclared_key_is_offered_only_if_the_schema_calls_for_it(more, allowed):
    text = '{"a": 1, "b": 1, "c": "yes", "x": 1}'
    assert JsonSchemaParser(ABC | more).matches(text) == allowed
    assert JsonSchemaParser(ABC | more, undeclared_keys=True).matches(text)


def test_require_all_keys():
    parser = JsonSchemaParser(ABC, require_all_keys=True)
    assert parser.matches('{"c": "yes", "a": 1, "b": 1}') and not parser.matches('{"a": 1, "b": 1}')
    assert JsonSchemaParser(ABC).matches("{}")


def test_require_all_keys_gives_way_where_the_output_could_never_end():
    endless = {"type": "object", "properties": {"next": {"$ref": "#"}}}
    assert walk(JsonSchemaParser(endless, require_all_keys=True), BYTES, random.Random(0))
    assert JsonSchemaParser({**ABC, "maxProperties": 1}, require_all_keys=True).matches('{"a": 1}')


@pytest.mark.parametrize("limit", [0, 1, 5])
def test_max_whitespace_bounds_each_run(limit):
    parser, parts = JsonSchemaParser(ABC, max_whitespace=limit), ["", "{", '"a"', ":", "1", "}"]
    assert parser.matches((" " * limit).join(parts))
    for index in range(1, len(parts)):
        assert not parser.matches("".join([*parts[:index], "\n" * (limit + 1), *parts[index:]]))


def test_check_formats():
    assert JsonSchemaParser({"format": "date"}, check_formats=False).matches('"soon"')
    assert not JsonSchemaParser({"format": "date"}).matches('"soon"')


@pytest.mark.parametrize(
    "options", [{"key_order": "sorted"}, {"max_whitespace": -1}, {"max_whitespace": 1.5}]
)
def test_an_option_that_makes_no_sense_is_refused(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        JsonSchemaParser(ABC, **options)


@pytest.mark.parametrize(
    ("options", "prompt", "rest"),
    [
        ({}, '{"x": {"y": []}, ', '"a": 1}'),
        ({}, '{"extr', 'a": 1}'),
        ({}, '{"\\u0061": 1, "c": "\\u0079e', 's"}'),
        ({}, '{"c": "\\u00', '79es"}'),
        ({}, '{"a": ' + "1" * 100, "}"),
        ({"key_order": "declared"}, '{"b": 1, "a": 1, ', '"c": "yes"}'),
        ({"max_whitespace": 0}, '{\n    "a": 1,\n    ', '"b":1}'),
        ({"require_all_keys": True, "key_order": "declared"}, '{"c": "yes", "a": 1', ', "b": 1}'),
    ],
)
def test_the_prompt_may_hold_what_the_model_may_not_write(options, prompt, rest):
    parser = JsonSchemaParser(ABC, **options)
    assert after(parser, rest, prompt=prompt).can_end()
    with pytest.raises(TokenError):
        after(parser, prompt + rest)


def test_the_options_hold_again_after_the_prompt():
    assert next_characters(JsonSchemaParser(ABC), '"', prompt='{"x": 1, "a": 1, ') == "bc"
    assert next_characters(JsonSchemaParser(ABC), "", prompt='{"a": 1, "') == "bc"
    assert (
        next_characters(JsonSchemaParser(ABC, key_order="declared"), '"a": 1, "b": 1, "', prompt="{") == "c"
    )
    assert next_characters(JsonSchemaParser(ABC, require_all_keys=True), "", prompt='{"c": "yes"') == ","
    assert (
        ord(" ") not in after(JsonSchemaParser(ABC, max_whitespace=0), "", prompt='{ "a": ').allowed_tokens()
    )


@pytest.mark.parametrize(
    ("accepted", "rejected", "expected"),
    [
        ('{"a": ', '"1', "'0' to '9'"),
        ('{"é": 1, "c": "y', "a", "'e'"),
        ('{"a": 1, "a', '": ', "non-ASCII"),
        ('{"a": 1.', "5", "'0'"),
        ("", "[", "'{'"),
    ],
)
def test_a_prefill_that_breaks_the_schema_is_an_error_at_that_character(accepted, rejected, expected):
    with pytest.raises(PrefillError) as caught:
        after(JsonSchemaParser(ABC), "", prompt=accepted + rejected)
    assert caught.value.offset == len(accepted)
    assert expected in caught.value.expected


@pytest.mark.parametrize("schema", [Person, Person.model_json_schema()])
def test_pickling_keeps_the_schema_and_the_options(schema):
    parser = pickle.loads(pickle.dumps(JsonSchemaParser(schema, max_whitespace=0, require_all_keys=True)))
    assert parser.matches('{"name":"Ada","friends":[]}')
    assert not parser.matches('{"name":"Ada"}') and not parser.matches('{"name": "Ada","friends":[]}')


def test_threads_that_share_a_parser_write_what_each_would_alone(gpt2):
    shared = JsonSchemaParser(Person, key_order="declared")
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda seed: walk(shared, gpt2, random.Random(seed), steps=30), range(8)))
    fresh = JsonSchemaParser(Person, key_order="declared")
    assert together == [walk(fresh, gpt2, random.Random(seed), steps=30) for seed in range(8)]
    assert any(together)
