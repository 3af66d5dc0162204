"""Sets and constrained keys have short paths. Each is held to the general one, and to brute force."""

import json
import random
import uuid

import pytest

from lmfe_heal import JsonSchemaParser, Matcher, Vocabulary
from lmfe_heal.parsers.public.base import recognizer_of
from tests.support.limits import UNTIMED
from tests.support.oracle import Oracle
from tests.support.walking import brute_force, tangled_vocabulary

STRINGS = [
    {"type": "string"},
    {"type": "string", "maxLength": 1},
    {"type": "string", "minLength": 2, "maxLength": 5},
    {"type": "string", "pattern": "^[ab]{0,3}$"},
    {"type": "string", "pattern": "^[aé,\\n]{1,2}$"},
    {"type": "string", "pattern": "^(0|[1-2][0-2]{0,2})$"},
    {"type": "string", "pattern": "^aaaa[abc]{1,3}$"},
    {"type": "string", "pattern": "^(a|b+|,)$"},
    {"enum": ["a", "ab", "b", "é", ",", "", "0", "1", "12", "c", "cc", "ba"]},
    {"type": "string", "anyOf": [{"enum": ["abc", "c"]}, {"pattern": "^[ab]$"}, {"pattern": "^[012]{2}$"}]},
]
BIT, LETTER = {"enum": [0, 1]}, {"type": "string", "pattern": "^[ab]$"}
ITEMS = [
    *STRINGS,
    {"type": "integer"},
    {"type": "number"},
    {"type": "integer", "minimum": -2, "maximum": 12},
    {"type": "integer", "minimum": 0, "maximum": 222},
    {"type": "integer", "minimum": 0, "maximum": 20, "multipleOf": 2},
    {"type": "number", "minimum": 1, "maximum": 2},
    {"type": "number", "minimum": 0, "maximum": 2, "multipleOf": 0.1},
    {"enum": [0, 1, 1.5, 12, "a", None, True]},
    {"type": ["string", "integer", "boolean", "null"], "maxLength": 2},
    {"type": "array", "items": BIT, "maxItems": 2},
    {"type": "array", "prefixItems": [LETTER, BIT], "items": False, "minItems": 2},
    {"type": "array", "items": LETTER, "uniqueItems": True},
    {"type": "object", "properties": {"a": LETTER, "b": BIT}, "required": ["a", "b"]},
    {"type": "object", "properties": {"a": LETTER, "b": BIT}, "additionalProperties": False},
    {"anyOf": [BIT, {"const": [0, 1]}, {"type": "array", "items": LETTER, "minItems": 1, "maxItems": 2}]},
]


def usual_vocabulary():
    """Like a real one, it keeps words, digits and punctuation apart."""
    words = [a + b + c for a in "abc" for b in ["", *"abcé"] for c in ["", *"ab"]]
    digits = [a + b + c for a in "012" for b in ["", *"012"] for c in ["", *"012"]]
    marks = [
        '",',
        '","',
        ',"',
        '",",',
        '","\\',
        '",""',
        '"a',
        '"aaaab',
        ",-",
        '":',
        '":"',
        ',",',
        '"]',
        "\\u",
        "\\n",
    ]
    pieces = [
        *(bytes([byte]) for byte in range(256)),
        *sorted({text.encode() for text in words + digits + marks}),
    ]
    return Vocabulary([*pieces, None], eos_token_ids=[len(pieces)])


VOCABULARIES = {"usual": usual_vocabulary(), "tangled": tangled_vocabulary(random.Random(0), 400)}


def is_in_item(text):
    return sum(map(text.count, b"[{")) > 1 + sum(map(text.count, b"]}"))


def compare(schema, general, vocabulary, seed, *, walks=2, steps=70):
    """The walks keep to few characters and put off the end, so that they run into what is taken."""
    chance, pieces = random.Random(seed), vocabulary.pieces
    parsers = [JsonSchemaParser(each, limits=UNTIMED) for each in (schema, general)]
    for _ in range(walks):
        short, long = (Matcher(parser, vocabulary) for parser in parsers)
        state, text = recognizer_of(parsers[0]).start(), b""
        for step in range(steps):
            allowed = short.allowed_tokens()
            wrong = [pieces[token] for token in set(allowed) ^ set(long.allowed_tokens())]
            assert not wrong, f"after {text!r}"
            assert step % 3 or allowed == brute_force(state, vocabulary), f"after {text!r}"
            if short.can_end():
                assert not Oracle(schema).fault(text)
                break
            liked = [token for token in allowed if not pieces[token].translate(None, 'ab012,":é[{-'.encode())]
            moving = [token for token in liked if pieces[token] in (b'"', b",")]
            moving += [token for token in allowed if pieces[token] in (b"]", b"}") and is_in_item(text)]
            token = chance.choice(
                (chance.random() < 0.45 and moving) or (chance.random() < 0.95 and liked) or allowed
            )
            short.advance(token)
            long.advance(token)
            state, text = state.feed(pieces[token]), text + pieces[token]


@pytest.mark.parametrize("name", VOCABULARIES)
@pytest.mark.parametrize("item", ITEMS, ids=json.dumps)
def test_a_set_has_the_masks_of_the_general_path(item, name, seed=0):
    schema = {"type": "array", "items": item, "uniqueItems": True, "minItems": 2}
    compare(schema, schema | {"prefixItems": [item]}, VOCABULARIES[name], seed)


@pytest.mark.parametrize("name", VOCABULARIES)
@pytest.mark.parametrize("key", STRINGS[1:], ids=json.dumps)
def test_constrained_keys_have_the_masks_of_the_general_path(key, name, seed=0):
    schema = {"type": "object", "propertyNames": key, "additionalProperties": {"const": "a"}}
    schema["properties"] = {"b": False, "ab": {"const": "b"}}
    compare(schema, schema | {"maxProperties": 1000}, VOCABULARIES[name], seed)


def accepts(schema, text):
    state = recognizer_of(JsonSchemaParser(schema, limits=UNTIMED)).start().feed(text.encode())
    return state is not None


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("120", "12e1"),
        ("0", "-0.0"),
        ("0", "1e-400"),
        ("0.3", "0.29999999999999999999"),
        ("1", "0.99999999999999999999"),
        ("1e23", "100000000000000000000000"),
        ("1e23", "99999999999999991611392"),
        ("99999999999999991611392", "1e23"),
        ('"é"', '"\\u00E9"'),
    ],
)
def test_another_spelling_is_the_same_item(first, second):
    schema = {"type": "array", "items": {"type": ["number", "string"]}, "uniqueItems": True}
    assert accepts(schema, f"[{first},7]")
    assert not accepts(schema, f"[{first},{second}]")


def test_a_start_that_can_only_round_to_a_taken_number_is_refused():
    schema = {
        "type": "array",
        "items": {"type": "number", "minimum": 0.1, "maximum": 0.5},
        "uniqueItems": True,
    }
    assert accepts(schema, "[0.3,0.2999999999999")
    assert not accepts(schema, "[0.3,0.29999999999999999999")


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (dict[int, int], dict.fromkeys(range(1000), 1)),
        (set[int], [*range(1000)]),
        (set[uuid.UUID], [str(uuid.UUID(int=i)) for i in range(1000)]),
    ],
)
def test_a_long_prefill_still_keeps_out_what_it_holds(kind, value):
    prefill = json.dumps(value)[:-1].encode()
    state = recognizer_of(JsonSchemaParser(kind, limits=UNTIMED)).resume(prefill)
    taken = json.dumps(value)[1:].split(",")[7].encode()
    assert state.feed(
        b"," + taken.replace(b"7", b"7777" if b"-" not in taken else b"f", 1).replace(b"0", b"f", 1)
    )
    assert state.feed(b"," + taken + b",") is None
