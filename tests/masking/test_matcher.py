"""`Matcher`, on a vocabulary that is small enough to read."""

import copy
import random

import numpy as np
import pytest

from lmfe_heal import DeadEndError, JsonSchemaParser, Matcher, RegexParser, TokenError, UsageError, Vocabulary
from tests.support import sources
from tests.support.walking import BYTES

PIECES = [b"a", b"b", b"ab", b"a", b"\xc3", b"\xa9", b"c", None, None, None]
A, B, AB, OTHER_A, HALF, OTHER_HALF, C, SPECIAL, END, OTHER_END = range(len(PIECES))
SMALL = Vocabulary(PIECES, eos_token_ids=[END, OTHER_END])
AT_START = [A, AB, OTHER_A]


@pytest.fixture
def matcher():
    return Matcher(RegexParser("abé?"), SMALL)


def test_duplicate_pieces_and_tokens_that_span_parts_are_all_allowed(matcher):
    assert matcher.allowed_tokens() == AT_START
    matcher.advance(OTHER_A)
    assert matcher.allowed_tokens() == [B]


def test_every_end_token_is_allowed_exactly_where_the_output_may_end(matcher):
    assert not matcher.can_end()
    matcher.advance(AB)
    assert matcher.can_end() and matcher.allowed_tokens() == [HALF, END, OTHER_END]
    matcher.advance(HALF)
    assert not matcher.can_end() and matcher.allowed_tokens() == [OTHER_HALF]


def test_only_end_tokens_follow_an_end_token(matcher):
    for token in (AB, END, OTHER_END):
        matcher.advance(token)
    assert matcher.allowed_tokens() == [END, OTHER_END]
    with pytest.raises(TokenError):
        matcher.advance(HALF)


@pytest.mark.parametrize("token", [C, SPECIAL, END, -1, -len(PIECES), len(PIECES), 2**70])
def test_a_token_that_is_not_allowed_raises_and_changes_nothing(matcher, token):
    with pytest.raises(TokenError) as caught:
        matcher.advance(token)
    assert (caught.value.token_id, caught.value.expected) == (token, "'a'")
    assert matcher.allowed_tokens() == AT_START
    with pytest.raises(UsageError):
        matcher.rollback(1)


def test_rollback_takes_back_tokens_and_the_end_token(matcher):
    for token in (A, B, END):
        matcher.advance(token)
    matcher.rollback(0)
    matcher.rollback(1)
    assert HALF in matcher.allowed_tokens()
    for count in (3, -1):
        with pytest.raises(UsageError):
            matcher.rollback(count)
    matcher.rollback(2)
    assert matcher.allowed_tokens() == AT_START


@pytest.mark.parametrize("clone", [Matcher.copy, copy.copy])
def test_a_copy_is_independent_and_can_roll_back(matcher, clone):
    matcher.advance(A)
    twin = clone(matcher)
    twin.advance(B)
    assert twin.can_end() and not matcher.can_end()
    twin.rollback(2)
    assert (twin.allowed_tokens(), matcher.allowed_tokens()) == (AT_START, [B])


def test_a_long_output_can_be_rolled_back_and_dropped():
    matcher = Matcher(RegexParser("a+"), SMALL)
    for _ in range(100_000):
        matcher.advance(A)
    twin = matcher.copy()
    twin.rollback(100_000)
    del matcher
    assert not twin.can_end()


def test_a_wide_row_is_overwritten_and_its_neighbours_are_not(matcher):
    rows = np.full((2, 3), -1, np.int32)
    matcher.fill_bitmask(rows[1])
    assert rows.tolist() == [[-1, -1, -1], [0b1101, 0, 0]]


def test_torch_rows_and_ids(matcher):
    torch = pytest.importorskip("torch")
    rows = torch.full((2, 2), -1, dtype=torch.int32)
    matcher.fill_bitmask(rows[0])
    assert rows.tolist() == [[0b1101, 0], [-1, -1]]
    matcher.advance(torch.tensor(A))
    matcher.fill_bitmask(rows[:, 1])
    assert rows.tolist() == [[0b1101, 0b10], [-1, 0]]
    matcher.advance(np.int64(B))
    assert matcher.can_end()


@pytest.mark.parametrize(
    "row",
    [
        np.zeros(0, np.int32),
        np.zeros(1, np.int64),
        np.zeros(1, np.float32),
        np.zeros((2, 1), np.int32),
        np.frombuffer(bytes(4), np.int32),
        [0],
    ],
)
def test_a_row_that_cannot_hold_the_mask_is_refused(matcher, row):
    with pytest.raises(UsageError, match="bitmask"):
        matcher.fill_bitmask(row)


@pytest.mark.parametrize("arguments", [({"type": "string"}, SMALL), (RegexParser("a"), PIECES)])
def test_it_needs_a_parser_and_a_vocabulary(arguments):
    with pytest.raises(UsageError, match="expected a"):
        Matcher(*arguments)


def test_a_vocabulary_without_braces_is_a_dead_end():
    matcher = Matcher(JsonSchemaParser({"type": "object"}, max_whitespace=0), Vocabulary.load(sources.T5))
    with pytest.raises(DeadEndError) as caught:
        matcher.allowed_tokens()
    assert caught.value.expected == "'{'"


def test_a_deep_copy_is_an_independent_matcher(matcher):
    twin = copy.deepcopy(matcher)
    twin.advance(A)
    assert (matcher.allowed_tokens(), twin.allowed_tokens()) == (AT_START, [B])


@pytest.mark.parametrize("method", ["advance", "rollback"])
def test_a_number_that_is_no_integer_is_a_usage_error(matcher, method):
    with pytest.raises(UsageError, match="expected an integer"):
        getattr(matcher, method)(1.5)


def test_copies_roll_back_whatever_their_originals_do_later():
    chance, text = random.Random(0), b"abcdefghijklmnopqrstuvwxyz" * 4
    matchers = [(Matcher(RegexParser("(abcdefghijklmnopqrstuvwxyz)*"), BYTES), 0)]
    for _ in range(600):
        index = chance.randrange(len(matchers))
        matcher, taken = matchers[index]
        if chance.random() < 0.1:
            matchers.append((matcher.copy(), taken))
        elif chance.random() < 0.1:
            count = chance.randint(0, taken)
            matcher.rollback(count)
            taken -= count
        else:
            matcher.advance(text[taken])
            taken += 1
        assert matcher.allowed_tokens()[0] == text[taken]
        matchers[index] = matcher, taken
