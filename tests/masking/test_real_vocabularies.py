"""At every step of seeded walks, the mask equals trying each token of a real vocabulary."""

import random
import re

import pytest

from lmfe_heal import JsonSchemaParser, Matcher, RegexParser
from tests.support.oracle import Oracle
from tests.support.walking import walk

RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "minLength": 2, "maxLength": 9},
        "né": {"type": "integer", "minimum": 1800, "maximum": 2030},
        "tags": {"type": "array", "items": {"enum": ["red", "réd", None]}, "uniqueItems": True},
    },
    "required": ["name", "né", "tags"],
}
TABLE = {
    "type": "object",
    "additionalProperties": {"anyOf": [{"type": "string", "format": "date"}, {"type": "boolean"}]},
    "minProperties": 2,
    "maxProperties": 2,
}


@pytest.mark.parametrize(("schema", "max_whitespace"), [(RECORD, 2), (TABLE, 0)], ids=["record", "table"])
def test_schemas(vocabulary, schema, max_whitespace):
    parser = JsonSchemaParser(schema, max_whitespace=max_whitespace)
    text = walk(parser, vocabulary, random.Random(1), check_masks=True, steps=120)
    assert Oracle(schema).fault(text) is None


@pytest.mark.parametrize("pattern", [r"\d{3}-\d{4}", r"(?i)(the|été) \w{2,12}[.!]", r"[一-龥🦊]{2,4}"])
def test_regexes(vocabulary, pattern):
    text = walk(RegexParser(pattern), vocabulary, random.Random(1), check_masks=True)
    assert re.fullmatch(pattern, text.decode())


def test_both_of_mistrals_quotes_open_a_string(mistral):
    assert {37, 28739} <= set(Matcher(JsonSchemaParser({"type": "string"}), mistral).allowed_tokens())
