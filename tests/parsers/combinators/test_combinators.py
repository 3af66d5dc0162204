import gc
import pickle
import random
import weakref
from functools import partial

import pytest
from pydantic import BaseModel

from lmfe_heal import (
    FreeTextParser,
    JsonSchemaParser,
    LimitError,
    Matcher,
    PrefillError,
    RegexParser,
    RepeatParser,
    SequenceParser,
    SpecialToken,
    StringParser,
    TokenError,
    UnionParser,
    UsageError,
    Vocabulary,
    heal,
)
from lmfe_heal.masking.matcher import step_of
from lmfe_heal.parsers.engine.protocol import Frame, ending
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.engine.words import Words
from lmfe_heal.parsers.public.base import recognizer_of
from lmfe_heal.parsers.recognizer import Recognizer
from tests.support.budgets import needed
from tests.support.markers import follow, movable, with_special_tokens
from tests.support.walking import BYTES, brute_force, tangled_vocabulary, walk

MARKED = with_special_tokens(BYTES, "<a>", "<b>")
END, A, B = 256, 257, 258
DIGITS = RegexParser("[0-9]+")


class Person(BaseModel):
    name: str


class Pet(BaseModel):
    name: str
    legs: int = 4


def fenced(schema):
    return SequenceParser([FreeTextParser("```json\n"), JsonSchemaParser(schema), StringParser("\n```")])


@pytest.mark.parametrize(
    ("parser", "text", "value"),
    [
        (fenced(Person), 'So `x`:```json\n{"name": "```"}\n```', ["So `x`:", Person(name="```"), "\n```"]),
        (SequenceParser([JsonSchemaParser(int), DIGITS]), "1234", [123, "4"]),
        (SequenceParser([JsonSchemaParser(float), StringParser("e5")]), "1e2e5", [100.0, "e5"]),
        (RepeatParser(JsonSchemaParser(int), separator=";"), "1; 22;3", [1, 22, 3]),
        (RepeatParser(JsonSchemaParser(int)), "", []),
        (RepeatParser(DIGITS, min_count=3, max_count=3), "12345", ["123", "4", "5"]),
        (RepeatParser(RegexParser("a*"), min_count=3, max_count=10**9), "aa", ["aa", "", ""]),
        (RepeatParser(RegexParser("a*"), separator=","), ",a,", ["", "a", ""]),
        (RepeatParser(DIGITS, max_count=0, separator=","), "", []),
        (UnionParser([JsonSchemaParser(Person), JsonSchemaParser(Pet)]), '{"name":"a"}', Person(name="a")),
        (
            UnionParser([JsonSchemaParser(Person), JsonSchemaParser(Pet)]),
            '{"name":"a","legs":2}',
            Pet(name="a", legs=2),
        ),
        (FreeTextParser("aab"), "aaab", "a"),
        (SequenceParser([FreeTextParser(SpecialToken("<a>")), FreeTextParser()]), "é<<a><a>", ["é<", "<a>"]),
        (SequenceParser([]), "", []),
    ],
)
def test_values_also_after_pickling(parser, text, value):
    for each in (parser, pickle.loads(pickle.dumps(parser))):
        assert each.matches(text)
        assert recognizer_of(each).value(text) == value


def test_a_token_may_span_many_parts():
    pieces = [b"12", b'1a"x"', b'1a"x"!', b'1a"x"!!', b"a", b'12a"', b"1b", None]
    parser = SequenceParser(
        [JsonSchemaParser(int), StringParser("a"), JsonSchemaParser(str), StringParser("!")]
    )
    assert Matcher(parser, Vocabulary(pieces, eos_token_ids=[7])).allowed_tokens() == [0, 1, 2, 5]


@pytest.mark.parametrize(("pattern", "size"), [(" ", 1100), (" +", 100), (" {1,2}", 100)])
def test_a_long_token_may_be_split_in_very_many_ways(pattern, size):
    vocabulary = Vocabulary([b" " * size, b" " * size + b"x", b" " * size + b"y", None], eos_token_ids=[3])
    parser = SequenceParser([RepeatParser(RegexParser(pattern)), StringParser("x")])
    assert movable(Matcher(parser, vocabulary), vocabulary) == [0, 1]
    assert Matcher(parser, vocabulary).allowed_tokens() == [0, 1]


@pytest.mark.parametrize(
    ("parser", "unit"),
    [
        (RepeatParser(DIGITS), "1"),
        (RepeatParser(DIGITS, max_count=10**6), "1"),
        (RepeatParser(RepeatParser(DIGITS, max_count=5000), min_count=2, max_count=5000), "1"),
        (RepeatParser(UnionParser([StringParser("a"), StringParser("aa")]), max_count=5000), "a"),
        (RepeatParser(JsonSchemaParser(int)), "1"),
        (SequenceParser([FreeTextParser(), RegexParser(".{0,5000}")]), "a"),
        (SequenceParser([FreeTextParser(), JsonSchemaParser(str)]), '\\"'),
        (SequenceParser([FreeTextParser(), JsonSchemaParser({"type": "string", "minLength": 2})]), '\\"'),
        (SequenceParser([FreeTextParser(), JsonSchemaParser(Person)]), '{"name":"'),
    ],
)
def test_states_do_not_grow_with_the_text(parser, unit):
    run = recognizer_of(parser).tables.run
    early = run(recognizer_of(parser).start().feed, unit.encode() * 70)
    assert len(run(early.feed, unit.encode() * 30).readings()) <= len(early.readings())


def test_free_text_keeps_one_state_however_long_it_is():
    matcher = follow(Matcher(fenced(Person), BYTES), b"a")
    state = step_of(matcher).state
    assert step_of(follow(matcher, b"ny `text`, at all")).state == state


def test_parts_share_the_masks_of_plain_parsers(gpt2):
    plain = Matcher(JsonSchemaParser(str), gpt2)
    combined = Matcher(SequenceParser([JsonSchemaParser(str), StringParser("!")]), gpt2)
    steps = [step_of(follow(matcher, gpt2._encoder.encode('"a b c'))) for matcher in (plain, combined)]
    masks = [step.tokens(gpt2)[0] for step in steps]
    assert masks[0] is masks[1]


def test_large_counts_and_long_lists_cost_nothing_until_reached():
    assert Matcher(RepeatParser(DIGITS, min_count=10**12), BYTES).allowed_tokens() == list(b"0123456789")
    assert recognizer_of(SequenceParser([StringParser("a")] * 3000)).value("a" * 3000) == ["a"] * 3000


def test_a_special_token_is_not_its_name():
    parser = SequenceParser([SpecialToken("<a>"), StringParser("<b>")])
    matcher = Matcher(parser, MARKED)
    assert matcher.allowed_tokens() == [A]
    with pytest.raises(TokenError, match="expected the special token <a>"):
        matcher.advance(ord("<"))
    assert follow(matcher, [A]).allowed_tokens() == [ord("<")]
    assert follow(Matcher(parser, BYTES), b"<a><b>").can_end()


def test_text_before_a_special_token_can_not_spell_it():
    matcher = follow(Matcher(FreeTextParser(SpecialToken("<a>")), MARKED), b"<b><a")
    assert {A, B, END, ord(">"), ord("x")} & set(matcher.allowed_tokens()) == {A, ord("x")}
    assert A not in follow(matcher, b"\xc3").allowed_tokens()
    assert follow(matcher, [0xA9, A]).allowed_tokens() == [END]


def test_a_special_token_may_follow_a_document_or_a_number():
    parser = RepeatParser(JsonSchemaParser(), separator=SpecialToken("<a>"))
    matcher = Matcher(parser, MARKED)
    for token in [*b"[1]", A, *b"12", A, *b'"x"']:
        assert matcher.allowed_tokens() == movable(matcher, MARKED)
        matcher.advance(token)
    assert matcher.allowed_tokens() == [END, A]


def test_an_end_token_is_no_marker():
    vocabulary = Vocabulary([b"a", None], eos_token_ids=[1], special_tokens={"</s>": 1})
    with pytest.raises(UsageError, match="</s> ends the output"):
        Matcher(FreeTextParser(SpecialToken("</s>")), vocabulary)


@pytest.mark.parametrize(
    ("written", "rest"), [(b"abc", b"END"), (b"aEN", b"D"), (b"ab\xe2\x82\xac", b"END"), (b"END", b"")]
)
def test_a_limit_on_free_text_forces_the_marker(written, rest):
    matcher = follow(Matcher(FreeTextParser("END", max_tokens=3), BYTES), written)
    for token in [*rest, END]:
        assert matcher.allowed_tokens() == [token]
        matcher.advance(token)


def test_that_limit_counts_tokens_and_only_its_own():
    vocabulary = Vocabulary([b"x", b"xxxx", b".", None], eos_token_ids=[3])
    parser = RepeatParser(SequenceParser([StringParser("x"), FreeTextParser(".", max_tokens=2)]))
    matcher = Matcher(parser, vocabulary)
    for tokens in ([0, 1, 1], [2, 1, 1]):
        assert follow(matcher, tokens).allowed_tokens() == [2]
    assert Matcher(FreeTextParser(max_tokens=0), vocabulary).allowed_tokens() == [3]


def test_a_prefill_is_judged_by_the_schema_alone_and_the_rest_by_the_options():
    parser = fenced(Person)
    prefill = b'Here:```json\n{"extra": 1,' + b" " * 200
    assert not parser.matches(prefill.decode() + '"name": ""}\n```')
    state = recognizer_of(parser).resume(prefill)
    assert state.feed(b'"other') is None
    assert state.feed(b'"name": "A"}\n```').can_end()
    assert recognizer_of(parser).value(prefill.decode() + '"name": "A"}\n```')[1] == Person(name="A")


def test_a_rejected_prefill_says_where():
    with pytest.raises(PrefillError, match="found '1', expected '\"'") as caught:
        recognizer_of(fenced(Person)).resume('é```json\n{"name": 1'.encode())
    assert caught.value.offset == len('é```json\n{"name": ')
    with pytest.raises(PrefillError, match="the special token <a>"):
        heal(list(b"x<a"), MARKED, SpecialToken("<a>"), prefill="<a")


def test_healing_runs_into_the_parts(gpt2):
    healed = heal("Total: 12 k", gpt2, SequenceParser([DIGITS, StringParser(" kg")]), prefill="12 k", mode=1)
    assert [gpt2.pieces[token] for token in healed.matcher().allowed_tokens()] == [b" k", b" kg"]
    lines = RepeatParser(JsonSchemaParser(Person), separator="\n")
    assert heal('People: {"name": "A', gpt2, lines).prefill == '{"name": "A'


def test_a_prefill_may_hold_special_tokens():
    parser = SequenceParser([SpecialToken("<a>"), DIGITS, SpecialToken("<b>")])
    healed = pickle.loads(pickle.dumps(heal([*b"x", A, *b"1"], MARKED, parser, prefill="<a>1", mode=0)))
    assert healed.matcher().allowed_tokens() == [*b"0123456789", B]


def test_the_smallest_budget_is_the_shortest_output():
    item = UnionParser([JsonSchemaParser(Person), RegexParser("x{3,9}")])
    parser = SequenceParser([RepeatParser(item, min_count=2), FreeTextParser(SpecialToken("<a>"))])
    assert needed(partial(Matcher, parser, MARKED)) == len("xxxxxx") + 1
    assert needed(partial(Matcher, parser, BYTES)) == len("xxxxxx<a>")


BRACKET = Words((b"[", b"]"), 0, bytes)


class Balanced(Recognizer):
    """One group of nested brackets, which no lexeme of ours can read."""

    class Group(Frame):
        def after(self, label):
            return (
                (BRACKET, (self, self))
                if label == b"["
                else ending(True)
                if label == b"]"
                else (BRACKET, (self,))
            )

    class Start(Frame):
        def after(self, label):
            return BRACKET, (Balanced.Group(),)

    def first_state(self):
        return State.after((Words((b"[",)), (self.Start(),)))

    def value(self, text):
        return len(text) // 2


def test_any_parser_can_be_a_part():
    vocabulary = tangled_vocabulary(random.Random(0), size=500)
    parser = SequenceParser([DIGITS, RepeatParser(Balanced(), separator=",")])
    assert recognizer_of(parser).value("1[[]],[]") == ["1", [2, 1]]
    walk(parser, vocabulary, random.Random(1), check_masks=True, prefill=b"1[[", steps=10)
    assert Matcher(parser, vocabulary).allowed_tokens() == brute_force(
        recognizer_of(parser).start(), vocabulary
    )


def test_a_parser_is_not_kept_alive_by_its_masks():
    parser = RepeatParser(SequenceParser([SpecialToken("<a>"), JsonSchemaParser(int)]), min_count=1)
    follow(Matcher(parser, MARKED), [A, *b"1", A])
    reference = weakref.ref(parser)
    del parser
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize(
    "build",
    [
        lambda: UnionParser([]),
        lambda: UnionParser(DIGITS),
        lambda: SequenceParser(["text"]),
        lambda: SequenceParser([Person]),
        lambda: StringParser(b"a"),
        lambda: StringParser("\ud800"),
        lambda: SpecialToken(""),
        lambda: FreeTextParser(""),
        lambda: FreeTextParser("a", max_tokens=-1),
        lambda: RepeatParser(DIGITS, min_count=2, max_count=1),
        lambda: RepeatParser(DIGITS, max_count=1.5),
        lambda: RepeatParser(DIGITS, separator=1),
    ],
)
def test_senseless_arguments_are_refused(build):
    with pytest.raises(UsageError):
        build()


def test_nesting_has_a_limit_that_works_to_the_full():
    parser = DIGITS
    for level in range(100):
        parser = (SequenceParser, UnionParser)[level % 2]([parser])
    assert follow(Matcher(pickle.loads(pickle.dumps(parser)), BYTES, max_tokens=2), b"12").can_end()
    with pytest.raises(LimitError, match="MAX_COMBINATOR_DEPTH"):
        SequenceParser([parser])
