"""Rows on tiny vocabularies. The engines' own tests, in integrations/, run them on real ones."""

import pickle

import numpy as np
import pytest

from lmfe_heal import RegexParser, Vocabulary, heal
from lmfe_heal.errors import CutOffError, DeadEndError, TokenError
from lmfe_heal.generation.row import Row, mask_rows

END, SPECIAL, A, B, AB, LEAD, TRAIL = range(7)
VOCABULARY = Vocabulary(
    [None, None, b"a", b"b", b"ab", b"\xc3", b"\xa9"], eos_token_ids=[END], special_tokens={"<s>": SPECIAL}
)


def row_after(tokens, pattern=None, max_tokens=9, stop=()):
    healed = heal([SPECIAL], VOCABULARY, pattern and RegexParser(pattern))
    row = Row(healed, input_ids=[SPECIAL], max_tokens=max_tokens, context_length=99)
    row.stop_at(stop)
    for token in tokens:
        row.accept(token)
    return row


@pytest.mark.parametrize(
    ("pattern", "tokens", "text", "reason"),
    [
        ("ab", [A, B], "ab", "stop"),
        ("abb", [A, B], "ab", "length"),
        ("ab+", [A, B, END], "ab", "stop"),
        ("ab+", [A, B, B], "ab", "length"),
        ("aé", [A, LEAD], "a", "length"),
        (None, [A, LEAD, TRAIL], "a", "length"),
        (None, [TRAIL, A, END], "\ufffda", "stop"),
        (None, [SPECIAL, A, END], "a", "stop"),
    ],
)
def test_the_limit_does_not_count_the_end_token(pattern, tokens, text, reason):
    assert not row_after(tokens[:-1], pattern, max_tokens=2).is_finished
    row = row_after(tokens, pattern, max_tokens=2)
    assert (row.finish_reason, row.result().text) == (reason, text)


def test_a_forbidden_token_or_a_dead_end_fails_the_row():
    assert isinstance(row_after([B], "a").result().error, TokenError)
    assert isinstance(row_after([A], "ac").result().error, DeadEndError)


def test_the_earliest_stop_string_wins_and_a_special_name_stops_too():
    assert row_after([A, A, AB], stop=["b", "aab"]).result().text == "a"
    assert row_after([A, SPECIAL, B], stop=["<s>"]).result().text == "a"


def test_a_finished_row_leaves_the_sampler_a_choice():
    logits = np.ones((2, 7), np.float32)
    mask_rows([row_after([], "ab"), row_after([B], "a")], logits)
    assert np.flatnonzero(np.isfinite(logits[0])).tolist() == [A, AB]
    assert np.isfinite(logits[1]).all()


def test_a_result_pickles():
    result = pickle.loads(pickle.dumps(row_after([A], "ab", max_tokens=1).result()))
    with pytest.raises(CutOffError) as caught:
        _ = result.value
    assert (caught.value.text, caught.value.limit, caught.value.value) == ("a", "max_tokens", 1)


@pytest.mark.parametrize("token", [B, SPECIAL, -1, 7, 99])
def test_a_token_from_outside_the_mask_never_finishes_a_row(token):
    assert isinstance(row_after([A, token], "a+", stop=[token]).result().error, TokenError)
    assert isinstance(row_after([A, token], "a+", max_tokens=1).result().error, TokenError)


def test_a_token_that_the_tokenizer_lacks_fails_the_row():
    vocabulary = Vocabulary([None, None, b"a"], eos_token_ids=[END])
    row = Row(heal([A], vocabulary, mode=0), input_ids=[A], max_tokens=9, context_length=99)
    row.accept(1)
    assert "the tokenizer does not have" in str(row.result().error)
