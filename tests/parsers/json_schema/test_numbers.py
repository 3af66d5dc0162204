"""Numbers are judged in exact decimals, and must still be valid once read as floats."""

import itertools
import json
import math
import operator
import random
from decimal import Decimal
from fractions import Fraction

import pytest

from lmfe_heal import JsonSchemaParser, SchemaError
from tests.parsers.json_schema.examples import after, next_characters
from tests.support.walking import BYTES, walk

BOUNDS = {
    "minimum": operator.ge,
    "exclusiveMinimum": operator.gt,
    "maximum": operator.le,
    "exclusiveMaximum": operator.lt,
}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"multipleOf": 0.05}, ["0.15", "-15e-2", "1e300"], ["0.151", "1e-3"]),
        ({"minimum": 0}, ["-0", "-0.0", "-0e5"], ["-1e-400", "-0.1"]),
        ({"exclusiveMinimum": 0}, ["1e-300"], ["0", "-0.0", "1e-400"]),
        ({"exclusiveMaximum": 1}, ["0.9999999999999999"], ["0.99999999999999999999", "10e-1"]),
        ({"maximum": 0.3}, ["0.3", "0.30", "3E-1"], ["0.30000000000000000001"]),
        ({"maximum": 2**53}, [str(2**53)], [str(2**53 + 1)]),
        ({"const": 10**80}, [str(10**80)], [str(10**80 + 1), "1e79"]),
        ({"type": "integer"}, ["1.0", "1e3", "-0"], ["1.5", "1e-1", "1.", "+1"]),
        ({"type": "number"}, ["1.7e308"], ["1.8e308", "-1e309", ".5", "1e"]),
    ],
)
def test_examples(schema, valid, invalid):
    parser = JsonSchemaParser(schema)
    assert [text for text in valid + invalid if parser.matches(text)] == valid


def test_an_exponent_keeps_a_large_start_alive_only_where_it_may_be_negative():
    assert next_characters(JsonSchemaParser({"type": "number", "minimum": 1, "maximum": 2}), "15e") == "-"
    assert next_characters(JsonSchemaParser({"type": "integer", "minimum": 1, "maximum": 2}), "1") == ".Ee"


def is_valid(schema, text):
    exact, read = Fraction(Decimal(text)), json.loads(text)
    if (isinstance(read, float) and math.isinf(read)) or (schema["type"] == "integer" and exact % 1):
        return False
    if "multipleOf" in schema and exact % Fraction(str(schema["multipleOf"])):
        return False
    return all(
        holds(exact, Fraction(str(schema[name]))) and holds(read, schema[name])
        for name, holds in BOUNDS.items()
        if name in schema
    )


def random_schemas(chance):
    while True:
        schema = {"type": chance.choice(("number", "integer"))}
        for name in chance.sample(list(BOUNDS), chance.randint(0, 2)):
            schema[name] = chance.choice((0, 1, -1, 0.1, 0.3, -2.5, 12, 100, 1e-7, 1e22, 2**53 + 1))
        if chance.random() < 0.5:
            schema["multipleOf"] = chance.choice((0.01, 0.25, 0.3, 2, 7, 1000))
        yield schema


def short_numbers(schema):
    """Too short to fall in a sliver, and for integers only in the spellings that are offered."""
    fractions, exponents = ("", ".0", ".1", ".25", ".30"), ("", "e0", "E+2", "e22", "e-1", "e-7")
    if schema["type"] == "integer":
        fractions, exponents = fractions[:2], exponents[:4]
    return map("".join, itertools.product(("", "-"), ("0", "1", "2", "12", "700"), fractions, exponents))


@pytest.mark.parametrize("seed", range(4))
def test_random_ranges_agree_with_decimal_and_float(seed):
    chance = random.Random(seed)
    for schema in itertools.islice(random_schemas(chance), 12):
        valid = [text for text in short_numbers(schema) if is_valid(schema, text)]
        try:
            parser = JsonSchemaParser(schema, max_whitespace=0)
        except SchemaError:
            assert not valid, schema
            continue
        assert [text for text in short_numbers(schema) if parser.matches(text)] == valid, schema
        for text in chance.sample(valid, min(5, len(valid))):
            assert all(
                ord(text[cut]) in after(parser, text[:cut]).allowed_tokens() for cut in range(len(text))
            )
        for _ in range(8):  # A walk raises at a dead end, and no number is as long as these steps.
            text = walk(parser, BYTES, chance, check_masks=True).decode()
            assert is_valid(schema, text), (schema, text)
