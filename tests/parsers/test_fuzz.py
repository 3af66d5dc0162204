"""Damaged and extreme schemas, patterns and prefills give masks or an error of ours, and nothing else."""

import json
import random
from contextlib import suppress

import pytest

from lmfe_heal import (
    BudgetError,
    JsonSchemaParser,
    LimitError,
    Limits,
    Matcher,
    PatternError,
    PrefillError,
    RegexParser,
    SchemaError,
    heal,
)
from tests.parsers.json_schema.random_schemas import random_schema, random_value
from tests.parsers.regex.random_patterns import pattern as random_pattern
from tests.support.walking import BYTES

HASTY = Limits(max_step_seconds=0.1)
EXTREMES = [0, -1, 200, 10**4, 10**9, 2**53 + 1, 10**30, 10**400, 1e308, -1e308, 5e-324, 1e-300, 0.1, -0.0]
JUNK = [None, True, "", "#", "\ud800", "a" * 300, [], {}, [[]], [None], {"": {}}, float("nan"), float("inf")]
KEYWORDS = [
    *("$ref", "$id", "$anchor", "$dynamicRef", "$dynamicAnchor", "$schema", "$defs", "format", "pattern"),
    *("minLength", "maxLength", "minItems", "minContains", "minProperties", "multipleOf", "minimum", "const"),
]
SYNTAX = [
    *"()[]{}|*+?\\^$.-,:=!<>#&\0\ud800",
    *(
        "(?",
        "(?<",
        "(?i)",
        "(?x)",
        "(?P<a>",
        "\\p{",
        "\\N{",
        "\\u",
        "\\x",
        "\\b",
        "{99999}",
        "{0,4294967294}",
    ),
]
JSON_SYNTAX = [
    *'{}[]",:\\ \n\0é-e.',
    "\\u",
    "\\ud800",
    "\\udc00",
    "1e9999",
    "9" * 400,
    "null",
    "[" * 50,
    "NaN",
]


def damaged_schema(chance):
    schema = json.loads(json.dumps([random_schema(chance)]))
    holders = [schema]
    for holder in holders:
        members = holder.values() if isinstance(holder, dict) else holder
        holders += [member for member in members if isinstance(member, dict | list) and member]
    for holder in chance.choices(holders[1:] or holders, k=chance.randint(1, 4)):
        if isinstance(holder, list):
            key = chance.randrange(len(holder))
        else:
            key = chance.choice(KEYWORDS if chance.random() < 0.4 else list(holder))
        is_number = str(key).startswith(("min", "max", "multiple", "exclusive", "const"))
        if is_number or chance.random() < 0.4:
            holder[key] = chance.choice(EXTREMES if is_number and chance.random() < 0.9 else JUNK)
    return schema[0]


def damaged(text, parts, chance):
    for _ in range(chance.randint(0, 3)):
        at = chance.randint(0, len(text))
        text = text[:at] + chance.choice(parts) + text[at + chance.randint(0, 2) :]
    return text


def wander(matcher, chance):
    """A dead end raises."""
    for _ in range(25):
        allowed = matcher.allowed_tokens()
        moving = [token for token in allowed if chr(token) in '"[]{},:019ab']
        matcher.advance(chance.choice(moving if moving and chance.random() < 0.8 else allowed))


def budget(chance):
    return chance.choice([None, None, 40, 10**6])


def fuzz_schema(chance, limits):
    schema = damaged_schema(chance)
    with suppress(BudgetError, LimitError, SchemaError):
        wander(Matcher(JsonSchemaParser(schema, limits=limits), BYTES, max_tokens=budget(chance)), chance)


def fuzz_pattern(chance, limits):
    pattern = damaged(random_pattern(chance, python=True), SYNTAX, chance)
    with suppress(BudgetError, LimitError, PatternError, SchemaError):
        if chance.random() < 0.5:
            parser = RegexParser(pattern, limits=limits)
        else:
            parser = JsonSchemaParser({"type": "string", "pattern": pattern}, limits=limits)
        wander(Matcher(parser, BYTES, max_tokens=budget(chance)), chance)


def fuzz_prefill(chance, limits):
    schema, text = random_schema(chance), json.dumps(random_value(chance, 3), indent=chance.choice([None, 1]))
    prefill = damaged(text[: chance.randint(0, len(text))], JSON_SYNTAX, chance)
    with suppress(LimitError, PrefillError, SchemaError):
        parser = JsonSchemaParser(chance.choice([schema, True]), limits=limits)
        wander(heal(list(f"> {prefill}".encode()), BYTES, parser, prefill=prefill).matcher(), chance)


@pytest.mark.parametrize("fuzz", [fuzz_schema, fuzz_pattern, fuzz_prefill])
def test_only_our_errors_are_raised(fuzz):
    for seed in range(120):
        fuzz(random.Random(seed), HASTY)
