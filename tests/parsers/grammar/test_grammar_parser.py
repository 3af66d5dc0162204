"""GBNF, faults, limits, and grammars with the rest of the library."""

import gc
import pickle
import random
import weakref

import numpy as np
import pytest
from pydantic import BaseModel

from lmfe_heal import (
    FreeTextParser,
    GrammarError,
    GrammarParser,
    JsonSchemaParser,
    LimitError,
    Limits,
    Matcher,
    PrefillError,
    RegexParser,
    RepeatParser,
    SequenceParser,
    StringParser,
    UnionParser,
    UsageError,
    heal,
)
from lmfe_heal.chat.describing import instruction_for
from lmfe_heal.generation.partial import partial_value
from lmfe_heal.masking.matcher import step_of
from lmfe_heal.parsers.public.base import recognizer_of
from lmfe_heal.serving import descriptions
from tests.support.limits import UNTIMED
from tests.support.markers import follow, movable, spelled, spend_at_random, with_special_tokens
from tests.support.walking import BYTES, brute_force

SQL = """
start: "SELECT" NAME ("," NAME)* "FROM" ("customers" | "(" start ")") ["WHERE" NAME "=" (STRING | NUMBER)]
%import common (CNAME, NUMBER, WS, ESCAPED_STRING)
NAME: CNAME
STRING: ESCAPED_STRING
%ignore WS
"""
MARKED = with_special_tokens(BYTES, "<think>", "</think>")


class Point(BaseModel):
    x: int


@pytest.mark.parametrize(
    ("grammar", "valid", "invalid"),
    [
        (r'root ::= "\x41\u00e9\U0001F600\n\"\\" [\]\t-\n-] . # "b"', ['Aé😀\n"\\-日'], ['Aé😀\n"\\a日']),
        ('root ::= "ab"{2} [^a-c]{1,2} "d"{2,}', ["ababédd"], ["abbédd", "ababadd", "ababéd"]),
        ('root ::= | "a"\n  | my_rule-2\nmy_rule-2 ::= my_rule-2 "b" | "c"', ["", "a", "cbb"], ["b"]),
        ('root ::= [a]+ "a"', ["aa"], ["a"]),
        ('# A comment.\r\nroot ::= ("(" root ")"\r\n){0,300}', ["()" * 300, "(())"], ["()" * 301]),
        ("root ::= " + " | ".join(f'"w{n}"' for n in range(3000)), ["w2999"], ["w3000"]),
    ],
    ids=range(6),
)
def test_gbnf(grammar, valid, invalid):
    parser = GrammarParser(grammar)
    assert [text for text in (*valid, *invalid) if parser.matches(text)] == valid


def test_a_rule_that_is_defined_twice_gives_a_warning():
    with pytest.warns(UserWarning, match="defined again at line 2"):
        assert GrammarParser('root ::= "a"\nroot ::= "b"').matches("b")


@pytest.mark.parametrize(
    ("grammar", "line", "column", "cause"),
    [
        ('start: "a"\n  | "b" missing', 2, 9, "'missing' used but not defined"),
        ('root ::= "a"\n  | "b" missing', 2, 9, "missing is used but not defined"),
        ('x: "a"\nstart: x start', 2, 1, "derives no text"),
        ('\nroot ::= "a" root', 2, 1, "derives no text"),
        ('start: /a+/ "a"', 1, 1, "can be lexed"),
        ("start: A\n\nA: /(a)\\1/", 3, 1, "backreference"),
        ('start: "a" /(?P<x>a)(?P=x)/', 1, 12, "backreference"),
        ('start: "a" /(/', 1, 12, "never closed"),
        ('// One.\n\n\nstart: "a"{2} )', 4, 15, "Unexpected '\\)'"),
        ('start: A\nA: "a" B?\nB: A', 2, 1, "holds itself"),
        ("root ::= {" + " " * 300_000, 1, 10, "expected a name"),
        ('start: "a', 1, 8, "never closed"),
        ('root ::= ("a"', 1, 10, "never closed"),
        ('root ::= "a\\q"', 1, 12, "bad escape"),
        ('root ::= "a"{3,2}', 1, 13, "minimum is above"),
        ('begin: "a"', 1, 1, "no rule named start"),
        ("start: _INDENT\n%declare _INDENT", 1, 8, "postlex"),
        ("start: @args", 1, 8, "@args is not among"),
        ('start: x\nx[stop="."]: /.*/', 2, 3, "option stop is not supported"),
        ("start: x::0", 1, 9, "parametric rules"),
        ('start: %lark {start: "a"}', 1, 8, "%lark is not supported"),
        ('start: %json {"type": "nothing"}', 1, 8, "schema at"),
        ("start: <[*]>", 1, 8, "not supported"),
        ('start: "a" & "b"', 1, 1, "only in a terminal"),
        ("root ::= !<think>", 1, 10, "needs \\* or \\+"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_says_where_and_why(grammar, line, column, cause):
    with pytest.raises(GrammarError, match=cause) as caught:
        GrammarParser(grammar)
    copied = pickle.loads(pickle.dumps(caught.value))
    assert (copied.line, copied.column) == (line, column)


@pytest.mark.parametrize(
    "options",
    [
        {"syntax": "ebnf"},
        {"start": 1},
        {"parsers": [1]},
        {"parsers": {"x": StringParser("a")}},
        {"postlex": 1},
    ],
)
def test_a_bad_or_unused_option_is_refused(options):
    with pytest.raises(UsageError):
        GrammarParser('start: "a"', **options)


@pytest.mark.parametrize(
    ("grammar", "limit"),
    [
        ('start: "a"' + " " * 600_000, "MAX_GRAMMAR_BYTES"),
        (
            'start: T0\nT60: "a"\n' + "".join(f"T{n}: T{n + 1} T{n + 1}\n" for n in range(60)),
            "MAX_GRAMMAR_PARTS",
        ),
        ('start: f{"a"}\nf{x}: x | f{f{x}}', "MAX_STEP_SECONDS"),
        ("start: /[ab]*a[ab]{40}/", "MAX_STEP_SECONDS|MAX_PATTERN_WORK"),
        ("start: /(a{9999}){9999}/", "MAX_STEP_SECONDS|MAX_PATTERN_WORK"),
        ("root ::= " + "(" * 5000, "recursion"),
    ],
    ids=range(6),
)
def test_a_costly_grammar_meets_a_limit(grammar, limit):
    with pytest.raises(LimitError, match=limit):
        GrammarParser(grammar, limits=Limits(max_step_seconds=0.2))


def test_what_lark_would_write_out_stays_small():
    parser = GrammarParser(
        "start: " + " ".join(f'"{n},"?' for n in range(60)) + "\n" * 100_000 + '%ignore " "'
    )
    assert parser.matches("3, 59,")


@pytest.mark.parametrize(
    "rules",
    [
        'root ::= x root | x\nx ::= "(" root? ")"',
        'root ::= x y\ny ::= root | ""\nx ::= "(" root? ")"',
        'root ::= x*\nx ::= "(" root ")" "!"?',
    ],
)
def test_a_long_list_comes_back_to_the_same_frame(rules):
    state, frames = recognizer_of(GrammarParser(rules)).start(), set()
    for _ in range(200):
        state = state.feed(b"(())")
        frames.add(state.continuation[0])
    assert len(frames) < 5


def test_a_run_of_prefix_operators_comes_back_to_the_same_frame():
    grammar = 'start: e\ne: minus | e "+" e | t "(" e ")" | "1"\nminus: "*" e\n'
    grammar += 't: star | "T"\nstar: "*" t\n%ignore " "'
    state, frames = recognizer_of(GrammarParser(grammar)).start(), set()
    for _ in range(50):
        state = state.feed(b"*")
        frames.add(state.continuation[0])
    assert len(frames) < 6
    assert state.feed(b"T(1)+1").can_end()


def test_an_ambiguous_text_keeps_few_readings():
    parser = GrammarParser(
        'root ::= root root | "(" root ")" | x | y\nx ::= [ab]+ | "<" x ">"\ny ::= [ac]+ | "[" y "]"'
    )
    assert len(recognizer_of(parser).resume(b"a" * 40).readings()) < 5


def test_deep_nesting():
    assert GrammarParser('start: "(" start? ")"', limits=UNTIMED).matches("(" * 3000 + ")" * 3000)


@pytest.mark.parametrize(
    "grammar",
    [
        'root ::= <think> !</think>* </think> "a"',
        'root ::= <[257]> !<[258]>* <[258]> "a"',
        'start: <think> /(.|\\n)*/ <[258-258]> "a"',
    ],
)
def test_special_tokens(grammar):
    parser = GrammarParser(grammar)
    assert Matcher(parser, MARKED).allowed_tokens() == [257]
    matcher = follow(Matcher(parser, MARKED), [257, *b"hm"])
    assert matcher.allowed_tokens() == movable(matcher, MARKED)
    assert follow(matcher, [258, *b"a"]).allowed_tokens() == [256]
    ids = spend_at_random(SequenceParser([parser, StringParser(".")]), MARKED, random.Random(0), 9)
    assert (ids[0], ids[-3:]) == (257, [258, *b"a."])


def test_a_token_that_the_vocabulary_lacks_is_text_unless_it_is_an_id():
    assert follow(Matcher(GrammarParser("root ::= <think>"), BYTES), b"<think>").can_end()
    with pytest.raises(GrammarError, match="line 1, column 10: 65 is no special token"):
        Matcher(GrammarParser("root ::= <[65]>"), MARKED)


@pytest.mark.parametrize(
    "rule", ['start: NAME (@args | @digits)* "."\nNAME: /[f-g]+/', 'root ::= [f-g]+ (@args | @digits)* "."']
)
def test_placed_parsers(rule):
    parser = GrammarParser(rule, parsers={"args": JsonSchemaParser(Point), "digits": RegexParser(r"\d*")})
    assert parser.matches('fg12{"x": 1}3.')
    assert not parser.matches('fg{"x": "1"}.')
    for copy in (
        pickle.loads(pickle.dumps(parser)),
        descriptions.build(descriptions.describe(recognizer_of(parser)), UNTIMED),
    ):
        for seed in range(4):
            assert parser.matches(spelled(spend_at_random(copy, BYTES, random.Random(seed), 12), BYTES))


def test_a_grammar_in_combinators_and_in_a_grammar():
    inner = GrammarParser('start: /a+/ | "(" start ")"')
    both = SequenceParser(
        [FreeTextParser(":"), RepeatParser(UnionParser([inner, JsonSchemaParser(Point)])), StringParser("a")]
    )
    assert both.parse('So:(a){"x":1}aaa') == ["So", ["(a)", Point(x=1), "aa"], "a"]
    assert GrammarParser('root ::= @inner "a"', parsers={"inner": inner}).matches("aa")
    state = recognizer_of(both).resume(b"So:((a")
    assert state.feed(b"))a").can_end()
    assert state.feed(b")a") is None


def test_parse():
    assert GrammarParser(SQL).parse("SELECT a FROM customers") == "SELECT a FROM customers"
    assert JsonSchemaParser(Point).parse('{"x": 1}') == Point(x=1)
    assert RegexParser("a+").parse("aa") == "aa"
    with pytest.raises(UsageError, match=r"offset 14, after .* found 'x', expected '\(', 'c', whitespace"):
        GrammarParser(SQL).parse("SELECT a FROM x")
    with pytest.raises(UsageError, match="found the end"):
        JsonSchemaParser(Point).parse('{"x": 1')


def test_masks_on_a_real_vocabulary(gpt2):
    matcher = Matcher(GrammarParser(SQL, limits=UNTIMED), gpt2)
    for step, token in enumerate(
        gpt2._encoder.encode('SELECT a,b FROM (SELECT c FROM customers WHERE d="é")')
    ):
        if step % 5 == 1:
            assert matcher.allowed_tokens() == brute_force(step_of(matcher).state, gpt2)
        matcher.advance(token)
    assert matcher.can_end()


def test_healing_forcing_and_rollback(gpt2):
    parser, prefill = GrammarParser(SQL), "SELECT name FROM cust"
    matcher = heal(f"Query: {prefill}", gpt2, parser, prefill=prefill).matcher()
    first = matcher.allowed_tokens()
    assert gpt2.pieces.index(b" customers") in first
    assert gpt2.pieces.index(b" custody") not in first
    matcher.advance(gpt2.pieces.index(b" customers"))
    assert matcher.can_end()
    matcher.rollback(1)
    assert matcher.allowed_tokens() == first
    forced = Matcher(GrammarParser('root ::= "The answer is: " [0-9]'), gpt2).forced_tokens()
    assert spelled(forced, gpt2).startswith("The answer is")
    with pytest.raises(PrefillError, match="offset 7"):
        heal("SELECT ,", gpt2, parser, prefill="SELECT ,")


def test_drafts_partial_values_and_characters():
    parser = GrammarParser('start: "(" start? ")" | "é"')
    bitmask = np.zeros((4, 9), np.int32)
    assert Matcher(parser, BYTES).fill_draft_bitmasks(b"())", bitmask) == 2
    assert partial_value(recognizer_of(parser), "((") == "(("
    assert set(parser.add_character("(").get_allowed_characters()) == set("()é")
    assert instruction_for(recognizer_of(parser)).endswith('Lark grammar:\nstart: "(" start? ")" | "é"')


def test_a_prefill_may_hold_special_tokens():
    recognizer = recognizer_of(GrammarParser('root ::= <think> !</think>* </think> "a"'))
    assert recognizer.bound(MARKED.special_tokens, [256]).is_whole(b"<think>hm</think>a")


def test_dropping_a_parser_frees_it_without_the_collector():
    parser = GrammarParser(SQL)
    gc.disable()
    try:
        spend_at_random(parser, BYTES, random.Random(0), 30)
        inner = recognizer_of(parser).node.parser
        references = [weakref.ref(each) for each in (recognizer_of(parser), inner, inner.first.column)]
        del parser, inner
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "keywords",
    [
        {"text": 1},
        {},
        {"text": 'start: "a"', "limits": {}},
        {"text": 'start: "a"', "postlex": {"tab_len": 1}},
    ],
)
def test_a_description_is_checked(keywords):
    with pytest.raises(UsageError):
        descriptions.build({"type": "GrammarParser", **keywords}, UNTIMED)
