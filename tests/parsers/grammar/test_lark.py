"""Lark's notation, its lexing, and what llguidance adds to it."""

import random
from importlib.resources import files

import lark
import pytest
from lark.indenter import PythonIndenter

from lmfe_heal import GrammarError, GrammarParser, Matcher, UsageError
from tests.support.budgets import spend
from tests.support.limits import UNTIMED
from tests.support.oracle import lark_parses
from tests.support.walking import BYTES

PYTHON = (files("lark") / "grammars" / "python.lark").read_text(encoding="utf-8")
TREE = """
start: tree
tree: NAME ("(" NAME* ")")? _NEWLINE [_INDENT tree+ _DEDENT]
_NEWLINE: /(\\n[\\t ]*)+/
NAME: /[a-z]+/
%declare _INDENT _DEDENT
%ignore " "
"""


@pytest.mark.parametrize(
    ("grammar", "valid", "invalid"),
    [
        ("start: STRING\n%import common.ESCAPED_STRING -> STRING", [r'"a\"b"', r'"\\"'], [r'"a"b"', r'"\"']),
        (
            'start: "a"\n%import common (C_COMMENT, WS)\n%ignore C_COMMENT\n%ignore WS',
            [" /**/a/* * */ "],
            ["a/**/*/"],
        ),
        ('start: x\nx: "a"\n%override x: "b"\n%extend x: "c"', ["b", "c"], ["a"]),
        ('start: list{pair{"a"}, ","}\nlist{x, s}: x (s x)*\npair{x}: x x', ["aa,aa"], ["aa,", "a"]),
        ('start: twice{wrap, "a"}\ntwice{f, x}: f{f{x}}\nwrap{x}: "(" x ")"', ["((a))"], ["(a)"]),
        (
            '?start.2: "a"~2..3 -> some\n  | "x".."z"~2 | "q"i /r/i',
            ["aa", "aaa", "xz", "QR"],
            ["a", "aaaa", "x"],
        ),
        ('start: ("(" start? ")")~70', ["()" * 70], ["()" * 69, "()" * 71]),
        ("start: A B\nA: /a|ab/\nB: /b?c/", ["abc", "ac"], ["abbc"]),
        ('start: A "b"\nA: "a" | "ab"', ["abb"], ["ab"]),
        ('start: NUMBER ".." NUMBER\nNUMBER: /\\d+(\\.\\d+)?/', ["1..2", "1.5..2", "١..٢"], ["1...2"]),
        ("start: (/\\bor\\b/ | /[xy ]/)+", ["x or y", "or"], ["xor y", "x ory"]),
        ('start: /a+/ "a" | /a+/ "b"', ["aab"], ["aa"]),
        ('start: e\ne: e e | "a" |', ["", "aaaa"], ["b"]),
    ],
)
def test_lark_agrees(grammar, valid, invalid):
    parser, oracle = GrammarParser(grammar), lark.Lark(grammar)
    for text in (*valid, *invalid):
        assert parser.matches(text) == lark_parses(oracle, text) == (text in valid), text


@pytest.mark.parametrize(
    ("grammar", "valid", "invalid"),
    [
        ('start: "a"{2,} "b"{,1} X\nX: "c"{2} "d"{1,}', ["aaccd", "aaabccddd"], ["accd", "aabbccd", "aacc"]),
        ('start: "f" %json {"type": "array",\n "maxItems": 1} "."', ["f[1]."], ["f[1,2].", "f."]),
        ('start: head "!"\nhead[lazy]: /.*/ "end"', ["the end!"], ["end end!"]),
        ('start: X+\nX: /[a-z]+/ & ~"if"\n%ignore " "', ["i f", "iff"], ["if"]),
        ('start: X\nX: "<" (/[ab]+/ & ~/.*bb.*/)+ ">" ~"x"', ["<abb>", "<a>xx"], ["<>", "<a>x"]),
        ('start: S\nS: %regex {"substring_words": "foo bar. baz"}', ["", "bar. ", " bar"], ["ar", "foo baz"]),
        ('start: S\nS: %regex {"substring_chars": "abcab"}', ["bca"], ["ba"]),
        ('start: S\nS: %regex {"substring_chunks": ["ab", "c"]}', ["abc", "c"], ["bc"]),
        ('start: "+" /.*/ "\\n"', ["+\n", "+a\n"], ["+"]),
        (
            '%llguidance {"ignore_once": true}\n%ignore / {1,2}/\nstart: "a" "b"',
            ["a  b"],
            ["a   b", " ab", "ab "],
        ),
    ],
)
def test_the_additions_of_llguidance(grammar, valid, invalid):
    parser = GrammarParser(grammar)
    assert [text for text in (*valid, *invalid) if parser.matches(text)] == valid
    for seed in range(3):
        assert parser.matches(
            spend(Matcher(parser, BYTES, max_tokens=14), BYTES, random.Random(seed), 14).decode()
        )


def test_a_lazy_rule_cuts_off_the_text_beside_it():
    parser = GrammarParser('start: call* TEXT\nTEXT: /.*/\nhead[lazy]: TEXT "<f"\ncall: head "=1>"')
    assert [parser.matches(text) for text in ("a<f=1>b", "a<g", "a<f=2>")] == [True, True, False]


@pytest.mark.parametrize("keyword", ['"SELECT"', '"select"i', "/SELECT|PICK/"])
def test_a_keyword_never_runs_into_a_name(keyword):
    parser = GrammarParser(f'start: {keyword} (NAME | "*")\n%import common.CNAME -> NAME\n%ignore " "')
    assert [parser.matches(text) for text in ("SELECT a", "SELECT*", "SELECTa")] == [True, True, False]


def test_with_nothing_to_ignore_a_word_may_touch_a_name():
    assert GrammarParser('start: "get" /[a-zA-Z]+/').matches("getName")


def test_a_terminal_that_would_be_a_dead_end_is_not_offered():
    parser = GrammarParser('start: "x" /a+/ "a" | "y" /a|b+/ "b"')
    matcher = Matcher(parser, BYTES)
    assert matcher.allowed_tokens() == [ord("y")]
    matcher.advance(ord("y"))
    assert matcher.allowed_tokens() == [ord("a")]


def test_a_comment_can_start_only_where_its_line_can_end():
    parser = GrammarParser('start: "a" "b" "\\n"\n%ignore /#[^\\n]*/')
    matcher = Matcher(parser, BYTES)
    matcher.advance(ord("a"))
    assert matcher.allowed_tokens() == [ord("b")]
    assert parser.matches("ab#c\n#d")


@pytest.mark.parametrize("ignored", ['" "', "/ +/", '" "\n%ignore "\\t"', "/ *#x/\n%ignore /[ \\t]/"])
def test_whitespace_is_bounded(ignored):
    parser = GrammarParser(f'start: "a" "b"\n%ignore {ignored}')
    assert parser.matches(" " * 96 + "a" + " " * 96 + "b" + " " * 96)
    assert not parser.matches("a" + " " * 97 + "b")
    assert not parser.matches("a" + " \t" * 49 + "b")


def test_whitespace_in_a_comment_is_not_counted():
    assert GrammarParser('start: "a"\n%ignore " "\n%ignore /#.*#/').matches("a #" + " " * 200 + "#")


@pytest.mark.parametrize(
    "text",
    [
        "a\n",
        "a\n b\n  c\n d\n",
        "a\n\tb\n        c\n",
        "a(b\n   c\n)\n",
        "a\n  b\n c\n",
        "a\nb\n",
        "a",
        "a\n b\n ",
    ],
)
def test_indentation_is_as_in_lark(text):
    oracle = lark.Lark(TREE, parser="lalr", postlex=PythonIndenter())
    assert GrammarParser(TREE, postlex=PythonIndenter()).matches(text) == lark_parses(oracle, text)


@pytest.fixture(scope="module")
def python():
    return GrammarParser(PYTHON, start="file_input", postlex=PythonIndenter(), limits=UNTIMED)


def test_python(python):
    source = (
        "import os  # A comment.\n\n\n@wraps(f)\nasync def f(a, *b, c: int = 0x1F) -> str:\n"
        '    """A "b".\n    """\n'
        "    for _, match in [\n  1.5e3,  # One.\n    ]:\n        if not match: continue\n"
        "    match a:\n        case _:\n            return rb'\\'' + \\\n  f'é{a}'\n"
    )
    assert python.matches(source)
    for wrong in (
        "if = 3\n",
        "def f():\npass\n",
        "if a:\n  b\n c\n",
        "x = (1\n",
        "a b\n",
        "x = 01\n",
        "returnx y\n",
    ):
        assert not python.matches(wrong), wrong


def test_random_python_under_a_budget_is_python(python):
    oracle = lark.Lark(PYTHON, parser="lalr", start="file_input", postlex=PythonIndenter())
    for seed, start in enumerate(["", "if a:\n", "class A:\n def f(", "try:\n\tx = [", "match a:\n case "]):
        matcher = Matcher(python, BYTES, max_tokens=len(start) + 20)
        for byte in start.encode():
            matcher.advance(byte)
        text = start + spend(matcher, BYTES, random.Random(seed), 20).decode()
        assert lark_parses(oracle, text), text


def test_an_indenter_with_code_of_its_own_is_refused():
    class Own(PythonIndenter):
        def handle_NL(self, token):
            yield token

    with pytest.raises(UsageError, match="its own handle_NL"):
        GrammarParser(TREE, postlex=Own())


@pytest.mark.parametrize("statement", ["%import near.A", "%import .near.A"])
def test_a_text_imports_no_file(statement, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "near.lark").write_text('A: "a"')
    with pytest.raises(GrammarError, match=r"line 2, .*can't import near\.lark"):
        GrammarParser(f"start: A\n{statement}")
