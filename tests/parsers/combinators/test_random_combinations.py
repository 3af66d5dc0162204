"""Random trees of combinators, against `re` and against brute force."""

import itertools
import json
import random
import re
from functools import partial

import jsonschema
import pytest

from lmfe_heal import (
    FreeTextParser,
    JsonSchemaParser,
    Matcher,
    RegexParser,
    RepeatParser,
    SequenceParser,
    StringParser,
    UnionParser,
    Vocabulary,
)
from lmfe_heal.parsers.public.base import recognizer_of
from tests.support.budgets import needed, spend
from tests.support.walking import brute_force, tangled_vocabulary, walk

PATTERNS = [
    "a+",
    "[ab]*",
    "1+",
    "[a1]{2,3}",
    "a?b?",
    "(ab)+",
    ".{0,3}",
    "é|a",
    "[^b]{2,}",
    "1{0,40}",
    "b[a1]{1,9}b",
]
TEXTS = ["".join(chars) for size in range(5) for chars in itertools.product("ab1é", repeat=size)]
SCHEMAS = [
    {"type": "integer"},
    {"type": "number", "maximum": 20},
    {"type": "string", "maxLength": 2},
    {"enum": ["a", "ab", 1, 12, None]},
    {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
    {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]},
    {"type": "object"},
    True,
]


def combination(chance, depth=3, with_json=False):
    """A parser and, if it holds no JSON, the same language as one pattern."""
    kind = chance.choice(
        ["sequence", "sequence", "union", "repeat"] if depth else ["text", "regex", "regex", "free"]
    )
    if with_json and not depth and chance.random() < 0.5:
        return JsonSchemaParser(chance.choice(SCHEMAS), max_whitespace=chance.choice([0, 2])), ""
    if kind == "text":
        text = "".join(chance.choices("ab1é", k=chance.randint(0, 2)))
        return StringParser(text), text
    if kind == "regex":
        pattern = chance.choice(PATTERNS)
        return RegexParser(pattern), f"(?:{pattern})"
    if kind == "free":
        marker = chance.choice(["b", "aa", "aba", "é1"])
        return FreeTextParser(marker), f"(?s:(?:(?!{marker}).)*{marker})"
    parts = [combination(chance, chance.randrange(depth), with_json) for _ in range(chance.randint(2, 3))]
    parsers, patterns = zip(*parts, strict=True)
    if kind == "sequence":
        return SequenceParser(parsers), "".join(patterns)
    if kind == "union":
        return UnionParser(parsers), f"(?:{'|'.join(patterns)})"
    least, separator = chance.randint(0, 2), chance.choice([None, None, "b"])
    most = chance.choice([None, max(least, 1), least + 2])
    others = f"(?:{separator or ''}{patterns[0]}){{{max(least - 1, 0)},{'' if most is None else most - 1}}}"
    parser = RepeatParser(parsers[0], min_count=least, max_count=most, separator=separator)
    return parser, f"(?:{patterns[0]}{others}){'' if least else '?'}"


@pytest.fixture(scope="module")
def short_words():
    words = [text.encode() for text in TEXTS if text]
    pieces = [*words, b"\xc3", b"\xa9", b"\xa9a", b"a\xc3", b"a", None]
    return Vocabulary(pieces, eos_token_ids=[len(pieces) - 1])


@pytest.fixture(scope="module")
def tangled():
    return tangled_vocabulary(random.Random(0), size=500)


@pytest.mark.parametrize("seed", range(60))
def test_it_matches_what_re_does(seed):
    parser, pattern = combination(random.Random(seed))
    for text in TEXTS:
        assert parser.matches(text) == bool(re.fullmatch(pattern, text)), (pattern, text)
    for text in TEXTS[::7]:
        assert recognizer_of(parser).is_whole(text.encode()) == bool(re.fullmatch(pattern, text)), (
            pattern,
            text,
        )


@pytest.mark.parametrize("seed", range(60, 100))
def test_masks_equal_brute_force(seed, short_words):
    chance = random.Random(seed)
    parser, pattern = combination(chance)
    text = walk(parser, short_words, chance, check_masks=True, steps=4)
    assert text is None or re.fullmatch(pattern, text.decode())


@pytest.mark.parametrize("seed", range(40))
def test_masks_around_json_equal_brute_force(seed, tangled):
    chance = random.Random(seed)
    parser, _ = combination(chance, 2, with_json=True)
    text = walk(parser, tangled, chance, check_masks=True, steps=12)
    if text is not None:
        assert parser.matches(text.decode())
        recognizer_of(parser).value(text.decode())


@pytest.mark.parametrize("seed", range(20))
def test_a_prefill_leads_where_the_same_text_does(seed, short_words):
    chance = random.Random(seed)
    parser, _ = combination(chance)
    alive = [text.encode() for text in TEXTS if recognizer_of(parser).start().feed(text.encode())]
    for text in chance.sample(alive, min(len(alive), 3)):
        expected = brute_force(recognizer_of(parser).start().feed(text), short_words)
        assert brute_force(recognizer_of(parser).resume(text), short_words) == expected


@pytest.mark.parametrize("seed", range(16))
def test_each_value_is_valid_under_its_own_schema(seed, tangled):
    chance = random.Random(seed)
    schemas = chance.sample(SCHEMAS, 3)
    parser = SequenceParser([JsonSchemaParser(schema, max_whitespace=0) for schema in schemas])
    text = next(filter(None, (walk(parser, tangled, chance) for _ in range(5))))
    values = recognizer_of(parser).value(text.decode())
    for value, schema in zip(values, schemas, strict=True):
        jsonschema.validate(value, schema)
    assert parser.matches("".join(json.dumps(value, separators=(",", ":")) for value in values))


def test_masks_on_a_real_vocabulary(mistral):
    person = JsonSchemaParser({"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]})
    words = RepeatParser(RegexParser(" [a-z]{1,4}"), max_count=2)
    parser = SequenceParser([words, StringParser("ing"), FreeTextParser('="'), person, StringParser(");")])
    matcher, state = Matcher(parser, mistral), recognizer_of(parser).start()
    for token in mistral._encoder.encode('the thing="{"a":1});'):
        assert matcher.allowed_tokens() == brute_force(state, mistral)
        matcher.advance(token)
        state = state.feed(mistral.pieces[token])
    assert matcher.allowed_tokens() == list(mistral.eos_token_ids)


@pytest.mark.parametrize("seed", range(30))
def test_a_token_budget_always_ends_in_a_whole_output(seed, tangled, short_words):
    chance, with_json = random.Random(seed), seed % 2 == 0
    vocabulary = tangled if with_json else short_words
    parser, pattern = combination(chance, 2, with_json)
    budget = needed(partial(Matcher, parser, vocabulary)) + chance.randint(0, 4)
    text = spend(Matcher(parser, vocabulary, max_tokens=budget), vocabulary, chance, budget).decode()
    assert parser.matches(text) if with_json else re.fullmatch(pattern, text)
