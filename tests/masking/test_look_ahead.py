"""Forced tokens, and masks for draft tokens."""

import numpy as np
import pytest

from lmfe_heal import JsonSchemaParser, Matcher, RegexParser, UsageError, Vocabulary, heal
from tests.support.walking import BYTES

ORDER = {
    "type": "object",
    "properties": {"customer_name": {"type": "string"}, "delivery_état": {"enum": ["on its way", "lost"]}},
    "required": ["customer_name", "delivery_état"],
}
COMPACT = JsonSchemaParser(ORDER, key_order="declared", max_whitespace=0)


def spelled(tokens, vocabulary):
    return [vocabulary.pieces[token] for token in tokens]


@pytest.mark.parametrize("name", ["Ada", "", "(x)"])
def test_forced_tokens_are_the_ones_that_the_tokenizer_gives_the_whole_text(vocabulary, name):
    text = f'{{"customer_name":"{name}","delivery_état":"on its way"}}'
    tokens = vocabulary._encoder.encode("\n" + text)
    tokens = tokens[spelled(tokens, vocabulary).index(b"\n") + 1 :]
    matcher, saved = Matcher(COMPACT, vocabulary), set()
    for index, token in enumerate(tokens):
        forced = matcher.forced_tokens()
        assert spelled(forced, vocabulary) == spelled(tokens[index : index + len(forced)], vocabulary)
        saved.update(range(index, index + len(forced)))
        matcher.advance(token)
    assert len(saved) >= len(tokens) / 3
    assert matcher.forced_tokens() == []


def test_a_last_token_that_could_merge_is_held_back(gpt2):
    def forced(pattern):
        return spelled(Matcher(RegexParser(pattern), gpt2).forced_tokens(), gpt2)

    assert forced("Hello world[a-z]*") == [b"Hello"]
    assert forced("Hello world[0-9]") == forced("Hello world") == [b"Hello", b" world"]
    assert forced("Hello( world)?") == [b"Hello"]
    assert forced("Hello|Bye") == forced("(Hello)?") == []


def test_a_bare_piece_list_is_split_longest_first():
    vocabulary = Vocabulary([b"a", b"b", b"c", b"d", b"ab", b"abc", b"cd", b"dd", None], eos_token_ids=[8])
    assert Matcher(RegexParser("abcab[ab]"), vocabulary).forced_tokens() == [5, 4]
    assert Matcher(RegexParser("abcd[ad]"), vocabulary).forced_tokens() == [5]


def test_the_name_of_a_special_token_is_forced_as_text(gpt2):
    forced = Matcher(RegexParser(r"<\|endoftext\|>"), gpt2).forced_tokens()
    assert b"".join(spelled(forced, gpt2)) == b"<|endoftext|>"


def test_a_long_forced_text_comes_in_parts():
    matcher, count = Matcher(RegexParser("a{3000}"), BYTES), 0
    while forced := matcher.forced_tokens():
        count += len(forced)
        for token in forced:
            matcher.advance(token)
    assert count == 3000


@pytest.mark.parametrize("mode", ["1", "d", "r3", "cover"])
def test_forced_tokens_are_allowed_after_healing(gpt2, mode):
    healed = heal('Order: {"custom', gpt2, COMPACT, mode=mode)
    matcher = healed.matcher()
    forced = matcher.forced_tokens()
    for token in forced:
        matcher.advance(token)
    assert b"".join(spelled(forced, gpt2)) == healed.pending + b"er_name"


def test_a_spent_budget_forces_the_ending():
    matcher = Matcher(JsonSchemaParser({"type": "array"}), BYTES, max_tokens=4)
    assert bytes(matcher.forced_tokens()) == b""
    for byte in b"[[":
        matcher.advance(byte)
    assert bytes(matcher.forced_tokens()) == b"]]"


@pytest.mark.parametrize("budget", [None, 6, 1000])
@pytest.mark.parametrize(("draft", "allowed"), [(b"", 0), (b"[1,2]", 5), (b"[1x2]", 2), (b"x", 0)])
def test_draft_masks_are_those_of_single_steps(budget, draft, allowed):
    matcher = Matcher(JsonSchemaParser({"type": "array"}), BYTES, max_tokens=budget)
    bitmask, row = np.zeros((len(draft) + 1, 9), np.int32), np.zeros(9, np.int32)
    assert matcher.fill_draft_bitmasks(draft, bitmask) == allowed
    for index, filled in enumerate(bitmask):
        matcher.fill_bitmask(row)
        assert (filled == row).all()
        if index < allowed:
            matcher.advance(draft[index])


def test_draft_masks_need_a_row_more_than_there_are_tokens():
    with pytest.raises(UsageError, match="3 rows"):
        Matcher(RegexParser("ab"), BYTES).fill_draft_bitmasks(b"ab", np.zeros((2, 9), np.int32))
