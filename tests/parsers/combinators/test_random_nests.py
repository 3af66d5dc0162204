"""Random nests of every combinator and parser, against brute force.

`LMFE_HEAL_TEST_NESTS` says how many. Among a thousand, a few hold a schema that reaches a limit.
"""

import os
import random
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import pytest

from lmfe_heal import (
    CharacterLevelParser,
    FreeTextParser,
    JsonSchemaParser,
    Matcher,
    PatternError,
    RegexParser,
    RepeatParser,
    SchemaError,
    SequenceParser,
    SpecialToken,
    StringParser,
    ThinkingParser,
    ToolCallParser,
    UnionParser,
    Vocabulary,
)
from lmfe_heal.parsers.public.base import recognizer_of
from tests.drop_in.own_parsers import Brackets, Run, Word, accepts
from tests.parsers.json_schema.random_schemas import random_schema
from tests.parsers.regex.random_patterns import pattern
from tests.support.markers import movable, with_special_tokens
from tests.support.walking import BYTES, brute_force

NESTS = int(os.environ.get("LMFE_HEAL_TEST_NESTS", "30"))
MARKERS = ["<a>", "</b>", "<tool_call>", "</tool_call>", "<|python_tag|>", "[TOOL_CALLS]"]
USUAL_BYTES = frozenset('abc012 \n.-e"\\,:[]{}()<>é'.encode())
PATTERNS = [".{1,3}", "[^b]*", r"\d+", '["a ]{0,4}', r"[\[{]?", "(ab)*"]
SCHEMAS = [
    True,
    {"type": "integer"},
    {"type": "string", "not": {"enum": ['"', "", "a", "aa"]}},
    {"type": "array", "items": {"type": ["string", "integer"], "maxLength": 2}, "uniqueItems": True},
    {"type": "object", "properties": {"a": {"type": "null"}}, "additionalProperties": {"type": "string"}},
]


class Nest(NamedTuple):
    parser: CharacterLevelParser
    matches: Callable[[str], bool]
    """Asks only the leaves, and tries every way to cut the text."""


def leaf(parser):
    return Nest(parser, cache(getattr(parser, "matches", partial(accepts, parser))))


def joined(first, *others):
    if not others:
        return first
    rest = joined(*others)
    return cache(lambda text: any(first(text[:cut]) and rest(text[cut:]) for cut in range(len(text) + 1)))


def repeated(part, between, least, most):
    another = joined(between, part)

    @cache
    def goes_on(text, count):
        if not text and count >= least:
            return True
        shortest = 0 if count < max(least, 1) else 1
        cuts = range(shortest, len(text) + 1) if count != most else ()
        return any((another if count else part)(text[:n]) and goes_on(text[n:], count + 1) for n in cuts)

    return lambda text: goes_on(text, 0)


def random_json(chance):
    return JsonSchemaParser(
        chance.choice(SCHEMAS) if chance.random() < 0.5 else random_schema(chance),
        max_whitespace=chance.choice([0, 1, 2]),
        key_order=chance.choice(["any", "declared"]),
        undeclared_keys=chance.random() < 0.5,
    )


def random_tools(chance):
    arguments = {"type": "object", "properties": {"a": chance.choice(SCHEMAS)}}
    return ToolCallParser(
        [{"name": name, "parameters": arguments} for name in ("a", "ab")],
        format=chance.choice(["hermes", "llama3", "mistral"]),
        tool_choice=chance.choice(["auto", "required", "none", "ab"]),
    )


def random_leaf(chance):
    makers = [
        *[lambda: random_json(chance)] * 4,
        lambda: RegexParser(chance.choice(PATTERNS)),
        lambda: RegexParser(pattern(chance, 2, python=True)),
        lambda: StringParser("".join(chance.choices('ab1é" ', k=chance.randint(0, 2)))),
        lambda: SpecialToken("<a>"),
        lambda: FreeTextParser(
            chance.choice([None, "b", "aa", '"', SpecialToken("</b>")]),
            max_tokens=chance.choice([None, 0, 1, 3]),
        ),
        lambda: chance.choice([Word(["a", "ab", "é1"]), Brackets(), Run('a1"', 0, 3)]),
        lambda: random_tools(chance),
    ]
    while True:
        try:
            return leaf(chance.choice(makers)())
        except (PatternError, SchemaError):  # Nothing satisfies it.
            pass


def random_nest(chance, depth=3):
    if not depth:
        return random_leaf(chance)
    parts = [random_nest(chance, chance.randrange(depth)) for _ in range(chance.randint(2, 3))]
    parsers, tests = zip(*parts, strict=True)
    kind = chance.choice(["sequence", "sequence", "sequence", "union", "repeat", "repeat", "thinking"])
    if kind == "sequence":
        return Nest(SequenceParser(parsers), joined(*tests))
    if kind == "union":
        return Nest(UnionParser(parsers), lambda text: any(test(text) for test in tests))
    if kind == "thinking":
        limit = chance.choice([None, 0, 2])
        parser = ThinkingParser(parsers[0], max_reasoning_tokens=limit, start_marker="<a>", end_marker="</b>")
        parts = SpecialToken("<a>"), FreeTextParser("</b>", max_tokens=limit), RegexParser(r"[ \t\r\n]{0,4}")
        opener, reasoning, space = (leaf(part).matches for part in parts)
        return Nest(parser, joined(lambda text: not text or opener(text), reasoning, space, tests[0]))
    least = chance.randint(0, 2)
    most = chance.choice([None, least, least + 2])
    separator, between = chance.choice([(None, "".__eq__), (",", ",".__eq__), parts[1]])
    parser = RepeatParser(parsers[0], min_count=least, max_count=most, separator=separator)
    return Nest(parser, repeated(tests[0], between, least, most))


def some_start(parser, chance):
    """Up to 40 bytes that the parser reads, most of them from a small alphabet so that its parts collide."""
    state, text = recognizer_of(parser).start(), b""
    while len(text) < 40:
        order = chance.sample(sorted(USUAL_BYTES), len(USUAL_BYTES)) + chance.sample(range(256), 256)
        moves = ((byte, state.feed(bytes([byte]))) for byte in order)
        byte, state = next(((byte, state) for byte, state in moves if state), (0, None))
        if state is None:
            break
        text += bytes([byte])
    return text


def vocabulary_for(parser, chance):
    """Its tokens are cut from the parser's own texts, so they span its parts. Some have one byte changed."""
    pieces = set()
    for text in filter(None, [some_start(parser, chance) for _ in range(6)]):
        for _ in range(25):
            start = chance.randrange(len(text))
            piece = bytearray(text[start : start + chance.randint(2, 9)])
            pieces.add(bytes(piece))
            piece[chance.randrange(len(piece))] = chance.choice(sorted(USUAL_BYTES))
            pieces.add(bytes(piece))
    plain = Vocabulary([*BYTES.pieces, *sorted(pieces)], eos_token_ids=BYTES.eos_token_ids)
    return with_special_tokens(plain, *chance.choice([[], MARKERS]))


def checked_walk(parser, vocabulary, chance):
    """Compares each mask with brute force, and gives each text that it passes and whether that may end."""
    special, pieces = vocabulary.special_tokens, vocabulary.pieces
    matcher, text = Matcher(parser, vocabulary), b""
    state = recognizer_of(parser).bound(special, vocabulary.eos_token_ids).start()
    for _ in range(10):
        allowed = matcher.allowed_tokens()
        expected = {*brute_force(state, vocabulary), *[special[name] for name in state.special_names()]}
        assert not [pieces[token] or token for token in expected ^ set(allowed)], (parser, text)
        yield text, matcher.can_end()
        onward = [token for token in allowed if token not in vocabulary.eos_token_ids]
        if not onward:
            return
        token = chance.choice([t for t in onward if t > 256 or t in USUAL_BYTES] or onward)
        matcher.advance(token)
        if pieces[token] is None:
            (name,) = [name for name in special if special[name] == token]
            state, text = state.feed_special(name), text + name.encode()
        for byte in pieces[token] or b"":
            state, text = state.feed(bytes([byte])), text + bytes([byte])
        state = state.after_token()


@pytest.mark.parametrize("seed", range(NESTS))
def test_a_nest_allows_what_brute_force_does(seed):
    chance = random.Random(seed)
    nest = random_nest(chance, chance.randint(1, 3))
    vocabulary = vocabulary_for(nest.parser, chance)
    for _ in range(2):
        for data, can_end in checked_walk(nest.parser, vocabulary, chance):
            text = data.decode(errors="ignore")
            assert nest.parser.matches(text) == nest.matches(text), (nest.parser, text)
            assert not can_end or nest.matches(data.decode()), (nest.parser, text)


def test_a_token_is_allowed_if_only_one_of_its_readings_is_an_excluded_string():
    parser = SequenceParser(
        [RegexParser(".{1,3}"), JsonSchemaParser({"type": "string", "not": {"const": '"'}})]
    )
    vocabulary = Vocabulary([*BYTES.pieces, b' "\\""'], eos_token_ids=BYTES.eos_token_ids)
    matcher = Matcher(parser, vocabulary)
    assert parser.matches(' "\\""')
    assert 257 in matcher.allowed_tokens()
    assert matcher.allowed_tokens() == movable(matcher, vocabulary)
