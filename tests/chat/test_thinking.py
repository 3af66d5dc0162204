import random
import re

import pytest
from pydantic import BaseModel

from lmfe_heal import Matcher, PrefillError, ThinkingParser, heal
from lmfe_heal.healing.prompt import Prompt
from lmfe_heal.parsers.public.base import recognizer_of
from tests.support.markers import follow, movable, spelled, spend_at_random, with_special_tokens
from tests.support.walking import BYTES, tangled_vocabulary

MARKED = with_special_tokens(BYTES, "<think>", "</think>", "<|turn|>")
END, OPEN, CLOSE, TURN = range(256, 260)


class Answer(BaseModel):
    n: int


def encoded(text, vocabulary):
    special = vocabulary.special_tokens
    parts = re.split("(</?think>|<\\|turn\\|>)", text)
    return [token for part in parts for token in ([special[part]] if part in special else part.encode())]


@pytest.fixture(params=[BYTES, MARKED], ids=["text", "special"])
def either(request):
    return request.param


@pytest.mark.parametrize("opening", ["<think>\n", ""])
def test_reasoning_then_the_answer(either, opening):
    parser, text = ThinkingParser(Answer), opening + 'Is it {"n": 1}? </ No.\n</think>\n\n{"n": 2}'
    matcher = Matcher(parser, either)
    for token in encoded(text, either):
        assert END not in matcher.allowed_tokens()
        assert matcher.allowed_tokens() == movable(matcher, either)
        matcher.advance(token)
    assert matcher.allowed_tokens() == [END]
    assert heal([0], either, parser)._parser.value(text) == Answer(n=2)
    assert recognizer_of(parser).reasoning(text) == 'Is it {"n": 1}? </ No.'


def test_only_its_own_special_tokens_are_allowed_and_only_in_their_place():
    matcher = Matcher(ThinkingParser(Answer), MARKED)
    seen = [follow(matcher, ids).allowed_tokens() for ids in ([], [OPEN], [CLOSE])]
    assert [[token for token in ids if token >= END] for ids in seen] == [[OPEN, CLOSE], [CLOSE], []]


def test_the_reasoning_has_a_budget_of_its_own(either):
    matcher = follow(
        Matcher(ThinkingParser(Answer, max_reasoning_tokens=8), either), encoded("<think>", either)
    )
    assert len(follow(matcher, b"1234567").allowed_tokens()) > 100
    matcher.advance(ord("8"))
    for token in encoded("</think>", either):
        assert matcher.allowed_tokens() == [token]
        matcher.advance(token)
    assert follow(matcher, b'{"n": 1234567890}').can_end()


@pytest.mark.parametrize(
    ("before", "prefill", "rest"),
    [
        ("<|turn|>assistant\n", "<think>\n", 'Hm.</think>{"n": 1}'),
        ("Answer: ", "<think>", '</think>{"n": 1}'),
        ("Q\n", "<think>\nFirst, é", '.</think>{"n": 1}'),
        ("<|turn|>", "<think>\n\n</think>\n\n", '{"n": 1}'),
        ("Q\n", '<think>Hm.</think>\n{"n": ', "1}"),
        ('<think>Hm.</think>{"n": 5}\nQ: next?\n', "", '<think></think>{"n": 1}'),
        ("Reason in <think> tags.\n", "", '<think></think>{"n": 1}'),
        ('Go on from {"n": ', "", '</think>{"n": 1}'),
    ],
)
@pytest.mark.parametrize("mode", [0, "r3"])
def test_a_block_that_the_prompt_has_begun_is_a_prefill(either, before, prefill, rest, mode):
    healed = heal(encoded(before + prefill, either), either, ThinkingParser(Answer), mode=mode)
    assert healed.prefill == prefill
    assert follow(healed.matcher(), [*healed.pending, *encoded(rest, either)]).can_end()
    assert healed._parser.value(prefill + rest) == Answer(n=1)


def test_a_block_is_not_opened_twice_nor_reopened():
    parser = ThinkingParser(Answer)
    assert OPEN not in heal([TURN, OPEN], MARKED, parser).matcher().allowed_tokens()
    assert heal([TURN, OPEN, CLOSE], MARKED, parser).matcher().allowed_tokens() == list(b"\t\n\r {")
    with pytest.raises(PrefillError):
        heal([OPEN, CLOSE, *b'{"n": "'], MARKED, parser)


@pytest.mark.parametrize(
    ("template", "begun", "prefill"),
    [
        ("A:<think>\n", "", "<think>\n"),
        ("A:<think>\n", "So", "<think>\nSo"),
        ("A:", '<think>So</think>{"n', '<think>So</think>{"n'),
        ("A:<think>\n\n</think>\n\n", "Yes, ", "<think>\n\n</think>\n\nYes, "),
        ("User:\n<think>is a tag\nA:", "", ""),
    ],
)
def test_in_a_chat_a_user_can_not_open_the_block(either, template, begun, prefill):
    prompt = Prompt(encoded(template + begun, either), either)
    assert prompt.prefill_in_chat(begun, recognizer_of(ThinkingParser(Answer))) == prefill


@pytest.mark.parametrize(
    ("schema", "answer", "value"),
    [(re.compile(" ?[a-c]"), "\n\nb", "b"), (None, "\n\nYes.", "Yes."), (int, "4", 4)],
)
def test_any_kind_of_answer_and_other_markers(schema, answer, value):
    parser = ThinkingParser(schema, start_marker="[THINK]", end_marker="[/THINK]")
    assert recognizer_of(parser).value("[THINK]</think>[/THINK]" + answer) == value
    assert recognizer_of(parser).answer("[THINK]so far") is None


@pytest.mark.parametrize("names", [(), ("<think>", "</think>")])
@pytest.mark.parametrize("limit", [None, 3])
def test_a_token_budget_always_leaves_room_for_the_answer(names, limit):
    chance = random.Random(0)
    vocabulary = with_special_tokens(tangled_vocabulary(chance, size=300), *names)
    parser = ThinkingParser(Answer, max_reasoning_tokens=limit)
    for budget in (16, 20, 30):
        text = spelled(spend_at_random(parser, vocabulary, chance, budget), vocabulary)
        assert recognizer_of(parser).value(text) == Answer.model_validate_json(text.partition("</think>")[2])
