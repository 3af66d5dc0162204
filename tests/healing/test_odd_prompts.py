"""Prompts that are random, huge or odd get a result or one of our errors, for work that stays in bounds."""

import json
import random

import pytest
import regex

from lmfe_heal import (
    Error,
    JsonSchemaParser,
    LimitError,
    ThinkingParser,
    UsageError,
    Vocabulary,
    heal,
)
from lmfe_heal.healing import prefill
from lmfe_heal.healing.cover import groups
from lmfe_heal.healing.cover.tree import _coverer_of
from lmfe_heal.healing.prefill import LOOK_BACK, find_prefill
from lmfe_heal.parsers.public.base import recognizer_of
from tests.healing.support import MODES, encode
from tests.support.markers import with_special_tokens

ANY = JsonSchemaParser(None)
JSON = regex.compile(
    r"""(?(DEFINE)
        (?<s>[ \t\r\n]*)
        (?<string>"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*")
        (?<member>(?&s)(?&string)(?&s):(?&value))
        (?<container>\{(?:(?&member)(?:,(?&member))*|(?&s))\}|\[(?:(?&value)(?:,(?&value))*|(?&s))\])
        (?<value>(?&s)(?:(?&container)|(?&string)|true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?)(?&s))
    )(?&container)""",
    regex.VERBOSE,
)
PARTS = [*'[[[]]{{}}""",,: \n\\1-.ext', '"a"', '"a":', '{"a":', "null", "0", "\\u00", '"["', "é"]


def first_unfinished(text):
    """Tries each bracket afresh, and passes over whole documents and quoted brackets."""
    at = 0
    while at < len(text):
        found = JSON.match(text, at, partial=True)
        if found and found.partial and not prefill._is_quoted(text, at):
            return text[at:]
        at = found.end() if found and not found.partial else at + 1
    return ""


def test_the_search_agrees_with_trying_each_bracket():
    chance, found = random.Random(0), 0
    for _ in range(20_000):
        text = "".join(chance.choices(PARTS, k=chance.randint(1, 12)))
        assert find_prefill(text, recognizer_of(ANY)) == first_unfinished(text), text
        found += bool(find_prefill(text, recognizer_of(ANY)))
    assert found > 2000


@pytest.mark.parametrize("unit", ['"', ",1", '",', '"a",', ", ", "\\", '\\"'])
def test_a_long_run_that_looks_like_json_is_passed_over(gpt2, unit):
    assert heal(unit * LOOK_BACK + "\nx", gpt2, ANY).prefill == ""


@pytest.mark.parametrize("unit", ["[", '{"a":', '"', " ", "a", "\n", "\\", "\0", "🦙"])
def test_a_long_run(gpt2, unit):
    try:
        assert heal(unit * 9000, gpt2, ANY).matcher().allowed_tokens()
    except LimitError:
        assert unit[0] in "[{"


@pytest.mark.parametrize("mode", MODES)
def test_random_ids(gpt2, mode):
    chance, healed = random.Random(mode), 0
    for _ in range(15):
        ids = [chance.choice((chance.randrange(256), chance.randrange(50257), 50256)) for _ in range(4)]
        try:
            healed += bool(heal(ids, gpt2, ANY, mode=mode).matcher().allowed_tokens())
        except Error as error:
            assert "unfinished output" in str(error)
    assert healed > 10


@pytest.mark.parametrize("option", ["prompt", "prefill"])
def test_a_lone_surrogate_is_named(gpt2, option):
    with pytest.raises(UsageError, match=f"{option} has a lone surrogate at offset 1"):
        heal(**{"prompt": "a", "vocabulary": gpt2, "parser": ANY, option: "a\ud800"})


def test_many_markers_take_one_pass(gpt2):
    class Counting(list):
        def __getitem__(self, index):
            slices.append(index)
            return super().__getitem__(index)

    vocabulary, slices = with_special_tokens(gpt2, "<think>", "</think>"), []
    ids = Counting([64] * 1000 + [len(gpt2)] * 1000)
    assert heal(ids, vocabulary, ThinkingParser(ANY)).prefill == "<think>"
    assert len(slices) < 10


def test_long_reasoning_in_wide_characters_is_found_whole(gpt2):
    vocabulary, text = with_special_tokens(gpt2, "<think>", "</think>"), "начало" + "я" * (LOOK_BACK // 2)
    ids = [len(gpt2), *encode(gpt2, text)]
    assert heal(ids, vocabulary, ThinkingParser(ANY), mode=0).prefill == "<think>" + text


def test_a_rollback_whose_spellings_are_too_many_to_list():
    vocabulary = Vocabulary([b"ab", b"a", None], eos_token_ids=2)
    assert heal([0] * 4000, vocabulary, mode="r9999").matcher().allowed_tokens() == [0]
    with pytest.raises(LimitError, match="spelled_bytes"):
        heal([0] * 5000, vocabulary, mode="r9999").matcher()


def test_what_healing_keeps_is_bounded_and_may_be_lost(gpt2, monkeypatch):
    def masks():
        prompts = (json.dumps({"name": "Ada Lovelace"})[:cut] for cut in range(8, 20))
        return [heal(prompt, gpt2).matcher().allowed_tokens() for prompt in prompts]

    expected = masks()
    monkeypatch.setattr(groups, "MOST_KEPT_BYTES", 0)
    heal("Count to zwölf", gpt2)
    assert masks() == expected
    assert len(_coverer_of(gpt2)._grouper._kept) == 1
