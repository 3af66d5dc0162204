"""Large counts live in registers. The judges are `re`, and the DFA that has a state for each count."""

import json
import random
import re

import pytest

from lmfe_heal import JsonSchemaParser, Matcher, RegexParser, Vocabulary
from lmfe_heal.masking.token_tree import TokenTree
from lmfe_heal.parsers.public.base import recognizer_of
from lmfe_heal.parsers.regex import counting
from tests.support.caches import empty_all

_BODIES = [
    "a",
    "[ab]",
    "a+ ",
    "[abé]+ ?",
    "ab|b",
    "é,",
    "a{2}",
    "a{2,3} ",
    "[^,]",
    "b?a",
    "[ab]{1,7},",
    " a*",
]


def vocabulary_of(chance, longest):
    pieces = {"".join(chance.choices('aaabb  ,é"', k=chance.randint(2, 5))).encode() for _ in range(120)}
    pieces |= {
        *(bytes([byte]) for byte in 'ab ,é"\\u0123456789cdef'.encode()),
        b"\xa9a ",
        b"a\xc3",
        b"\\u00",
        b"61 a",
    }
    for part in chance.sample(["a", "a ", "ab", "é,", "aa ", "b,", " "], 2):
        run = (part * longest).encode()[:longest]
        pieces |= {run, run[:-2] + b'"', b"\xa9" + run[: longest // 2]}
    return Vocabulary([*sorted(pieces), None], eos_token_ids=[len(pieces)])


def random_pattern(chance, depth=1):
    parts = []
    for _ in range(chance.randint(1, 2 + depth)):
        least = chance.choice([0, 0, 1, 3, 5, 6, 14, 25])
        most = chance.choice(["", least or 7, least + 1, least + 6, least + 30])
        is_nested = depth and chance.random() < 0.2
        body = random_pattern(chance, 0) + "," if is_nested else chance.choice(_BODIES)
        repeat = f"(?:{body}){{{least},{most}}}"
        parts += [chance.choice([repeat, repeat, repeat, repeat * 2, f"(?:{repeat}|b,)"])]
        parts += chance.choices(["", "", ",", "b", "a*"])
    return "".join(parts)


def masks_along(parser, vocabulary, seed, steps=120):
    """The masks of a seeded walk, and the text if that may end."""
    chance, matcher, masks, text = random.Random(seed), Matcher(parser, vocabulary), [], b""
    if isinstance(parser, JsonSchemaParser):
        matcher.advance(vocabulary.pieces.index(b'"'))
    for _ in range(steps):
        masks.append(matcher.allowed_tokens())
        onward = [token for token in masks[-1] if vocabulary.pieces[token]]
        if not onward:
            break
        token = min(chance.choices(onward, k=4), key=lambda token: b'"' in vocabulary.pieces[token])
        matcher.advance(token)
        text += vocabulary.pieces[token]
    return masks, text if matcher.can_end() else None


def assert_same_masks(monkeypatch, make_parser, vocabulary, seed):
    walks = []
    for large in (10**9, 4):
        monkeypatch.setattr(counting, "LARGE", large)
        walks.append(masks_along(make_parser(), vocabulary, seed))
        empty_all()  # Equal schemas would share their first state.
    assert walks[0] == walks[1]


@pytest.mark.parametrize("seed", range(25))
def test_registers_change_no_mask_of_a_regex(monkeypatch, seed):
    chance = random.Random(seed)
    source, vocabulary = random_pattern(chance), vocabulary_of(chance, chance.choice([4, 9, 40]))
    assert_same_masks(monkeypatch, lambda: RegexParser(source), vocabulary, seed)


@pytest.mark.parametrize("seed", range(25))
def test_registers_change_no_mask_of_a_schema(monkeypatch, seed):
    chance = random.Random(seed)
    source, vocabulary = random_pattern(chance), vocabulary_of(chance, chance.choice([4, 9, 40]))
    schema = {"type": "string", "pattern": f"^{source}" + chance.choice(["$", "$", ""])}
    _, text = masks_along(RegexParser(source), vocabulary, seed, steps=400)
    if text is not None:
        length = len(text.decode())
        limits = {"minLength": chance.randint(0, length), "maxLength": length + chance.choice([0, 9, 200])}
        schema.update(chance.sample(sorted(limits.items()), chance.randint(0, 2)))
    assert_same_masks(monkeypatch, lambda: JsonSchemaParser(schema), vocabulary, seed)


@pytest.mark.parametrize("longest", [6, 700])
@pytest.mark.parametrize(("least", "most"), [(0, 400), (300, 400), (400, 400), (400, "")])
def test_masks_agree_with_re_up_to_the_ends_of_a_count(least, most, longest):
    words = ["a", " ", "a ", " a", "a a ", "a ,", ",", "a " * (longest // 2), "a " * (longest // 2 - 1) + ","]
    vocabulary = Vocabulary([*(word.encode() for word in words), None], eos_token_ids=[len(words)])
    matcher = Matcher(RegexParser(f"(a+ ){{{least},{most}}},"), vocabulary)
    starts = re.compile(f"(a+ ){{0,{most and most - 1}}}(a+ ?)?|(a+ ){{{least},{most}}},")
    for rounds in range(most or 410):
        for piece, text in (("a", "a " * rounds + "a"), (" ", "a " * (rounds + 1))):
            matcher.advance(words.index(piece))
            assert matcher.allowed_tokens() == [
                i for i, word in enumerate(words) if starts.fullmatch(text + word)
            ]


@pytest.mark.parametrize(
    ("source", "unit"),
    [
        (r"(\w+ ){0,20000}\w+", "ab "),
        (r"(\w+ ){500,}", "ab "),
        (r"(\w+ ){300,1000}", "ab "),
        (r"(\w+ ?){1,5000}", "ab "),
        (r"[^,]{0,50000},[^,]{0,50000}", "ab "),
        (r".{0,5000}b.{0,5000}", "ab "),
        (r"((\w+ ){1,50},){0,2000}", "a b a b a b a ,"),
    ],
)
@pytest.mark.parametrize("limits", [None, {}, {"minLength": 10, "maxLength": 90_000}])
def test_a_new_count_is_not_a_new_walk(monkeypatch, source, unit, limits):
    words = [bytes([byte]) for byte in b'ab ,"'] + [b" ab", b"b a"]
    vocabulary = Vocabulary([*words, None], eos_token_ids=[len(words)])
    walks, walk = [], TokenTree.walk
    monkeypatch.setattr(TokenTree, "walk", lambda *arguments: walks.append(1) or walk(*arguments))
    text = unit * 1000 if len(unit) == 3 else unit * 200
    if limits is None:
        matcher = Matcher(RegexParser(source), vocabulary)
    else:
        matcher = Matcher(
            JsonSchemaParser({"type": "string", "pattern": f"^{source}$", **limits}), vocabulary
        )
        text = json.dumps(text)[:-1]
    for byte in text.encode():
        token = words.index(bytes([byte]))
        assert token in matcher.allowed_tokens()
        matcher.advance(token)
    assert 0 < len(walks) < 60


def test_a_loose_budget_is_not_checked_at_each_count():
    assert recognizer_of(RegexParser(r"(\w+ ){0,20000}\w+")).start().most_needed(0) < 100


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("source", [r"(a+ ){0,3000}b{9},", r"(a+ ){6,3000}(b,){5,2500}"])
def test_a_tight_budget_finishes(source, seed):
    chance = random.Random(seed)
    vocabulary = vocabulary_of(chance, 9)
    matcher, text = Matcher(RegexParser(source), vocabulary, max_tokens=30), b""
    while piece := vocabulary.pieces[token := chance.choice(matcher.allowed_tokens())]:
        matcher.advance(token)
        text += piece
    assert re.fullmatch(source, text.decode())
