"""Standard requests, and the grammar that follows one in a scheduler. None of this needs an engine."""

import itertools
import json
import random
import re
from unittest.mock import patch

import numpy as np
import pytest

import lmfe_heal as lh
from lmfe_heal.serving.constraints import Constraints
from lmfe_heal.serving.grammar import Grammar
from lmfe_heal.serving.structural_tags import UnsupportedTagError
from lmfe_heal.serving.structured import structured_parser

END, CALL, TURN, FAULT = 256, 257, 258, 255
VOCABULARY = lh.Vocabulary(
    [bytes([byte]) for byte in range(256)] + [None] * 3,
    eos_token_ids=[END],
    special_tokens={"</s>": END, "[CALL]": CALL, "<turn>": TURN},
)
PAIR = {"properties": {"a": {"type": "integer"}, "b": {"type": "boolean"}}, "required": ["a", "b"]}


def parser(**outputs):
    return structured_parser(outputs, VOCABULARY)


def tagged(format):
    return parser(structural_tag={"type": "structural_tag", "format": format})


def text(value):
    return {"type": "const_string", "value": value}


def grammar(recognizer, stops=()):
    return Grammar(recognizer, Constraints(VOCABULARY, len(VOCABULARY)), stops)


def allowed(grammar, words=9):
    row = np.full(words, -1, np.int32)
    grammar.fill(row)
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist()


@pytest.mark.parametrize(
    ("outputs", "good", "bad"),
    [
        ({"json": PAIR, "regex": None}, '{"a": 1, "b": true}', '{"b": true, "a": 1}'),
        ({"json": json.dumps(PAIR), "disable_any_whitespace": True}, '{"a":1,"b":true}', '{"a": 1,"b":true}'),
        ({"json": PAIR}, '{"a": 1, "b": true}', "[]"),
        ({"json_object": True}, '{"x": [1]}', "[1]"),
        ({"regex": "a+"}, "aa", "ab"),
        ({"choice": ["a.", "", "é|"]}, "é|", "ab"),
        ({"grammar": 'root ::= "a" root?'}, "aa", "b"),
        ({"grammar": 'start: "a" start?'}, "aa", "b"),
    ],
)
def test_each_kind_of_request(outputs, good, bad):
    assert parser(**outputs).matches(good.encode()) and not parser(**outputs).matches(bad.encode())
    assert parser(**outputs) is parser(**outputs)


@pytest.mark.parametrize(
    ("outputs", "words"),
    [
        ({}, "exactly one"),
        ({"regex": "a", "choice": ["a"]}, "exactly one"),
        ({"json": {}, "whitespace_pattern": " ?"}, "whitespace_pattern"),
        ({"json_object": False}, "only be true"),
        ({"json": "{"}, "JSON text"),
        ({"choice": []}, "one string or more"),
        ({"regex": 1}, "must be text"),
        ({"structural_tag": "[]"}, "is an object"),
        ({"structural_tag": {"format": {**text("a"), "twice": True}}}, "const_string, twice"),
        ({"structural_tag": {"format": {"type": "tag", "begin": "a", "content": text("b")}}}, "tag, end"),
        ({"structural_tag": {"format": {"type": "or", "elements": []}}}, "allows nothing"),
        ({"structural_tag": {"format": {"type": "token", "token": 999}}}, "token 999"),
        ({"structural_tag": {"format": text("\ud800")}}, "structural tag"),
        ({"structural_tag": {"structures": [{"begin": "a", "end": "b"}], "triggers": ["c"]}}, "no trigger"),
        ({"structural_tag": '{"format":' + '{"type": "star", "content":' * 400 + "1" + "}" * 401}, "nest"),
    ],
)
def test_a_bad_request_says_what_is_wrong(outputs, words):
    with pytest.raises(lh.Error, match=words):
        parser(**outputs)


def test_what_is_not_supported_is_named():
    with pytest.raises(UnsupportedTagError, match="gemma"):
        tagged({"type": "json_schema", "json_schema": PAIR, "style": "gemma"})


@pytest.mark.parametrize(
    ("style", "end", "member"),
    [
        ("qwen_xml", "\n</f>", "<parameter={}>\n{}\n</parameter>"),
        ("qwen_xml", "</f>", "<parameter={}>{}</parameter>"),
        ("minimax_xml", "</f>", '<parameter name="{}">{}</parameter>\n'),
        ("glm_xml", "</f>", "<arg_key>{}</arg_key><arg_value>{}</arg_value>"),
        ("glm_xml", "</f>", "\n<arg_key>{}</arg_key>\n<arg_value>{}</arg_value>"),
        ("deepseek_xml", "</f>", '<｜DSML｜parameter name="{}" string="{}">{}</｜DSML｜parameter>\n'),
        ("deepseek_v4_1_xml", "</f>", '<｜DSML｜ parameter name="{}" string="{}">{}</｜DSML｜ parameter>\n'),
    ],
)
def test_arguments_in_xml_are_held_to_their_schema(style, end, member):
    properties = {"s": {"type": "string", "maxLength": 4}, "n": {"type": "array", "items": {"enum": [1]}}}

    def allows(schema, **values):
        content = {"type": "json_schema", "json_schema": schema, "style": style}
        flags = {key: [json.dumps(key == "s")] * ("string=" in member) for key in values}
        members = "".join(member.format(key, *flags[key], value) for key, value in values.items())
        recognizer = tagged({"type": "tag", "begin": "<f>", "content": content, "end": end})
        return recognizer.matches(f"<f>{members}{end}".encode())

    schema = {"type": "object", "properties": properties, "required": ["n"]}
    assert allows(schema, s='a"<b', n="[1, 1]") and allows(schema, n="[]")
    assert not (allows(schema, s="abcde", n="[]") or allows(schema, n="[2]") or allows(schema, s="a"))
    assert allows(True) and allows(True, s="a", other="1")


def random_format(rng, depth):
    """A format, and a pattern for the same texts."""

    def word():
        return "".join(rng.choices("ab", k=rng.randint(1, 2)))

    def inner():
        return random_format(rng, depth - 1)

    def tags():
        begins, closers = [word(), word()], [word(), word()]
        contents = [inner(), inner()]
        parts = [*zip(begins, contents, strict=True)]
        pattern = "|".join(f"{begin}(?:{content[1]})(?:{'|'.join(closers)})" for begin, content in parts)
        return [{"begin": begin, "content": content[0], "end": closers} for begin, content in parts], pattern

    kind = rng.choice(["const_string", "regex", *["sequence", "or", "repeat", "tags"][: 4 * depth]])
    if kind == "const_string":
        return text(value := word()), value
    if kind == "regex":
        return {"type": kind, "pattern": "a*c?"}, "a*c?"
    if kind in ("sequence", "or"):
        formats, patterns = zip(inner(), inner(), strict=True)
        return {"type": kind, "elements": formats}, "|"[: kind == "or"].join(f"(?:{p})" for p in patterns)
    if kind == "repeat":
        content, pattern = inner()
        suffix, fields = rng.choice([("?", "optional"), ("*", "star"), ("+", "plus"), ("{2,3}", "repeat")])
        counts = {"min": 2, "max": 3} if fields == "repeat" else {}
        return {"type": fields, "content": content, **counts}, f"(?:{pattern}){suffix}"
    (listed, one), some, single = tags(), rng.random() < 0.5, rng.random() < 0.5
    pattern = f"(?:(?:{one})(?:c(?:{one})){'{0}' if single else '*'}){'' if some else '?'}"
    flags = {"at_least_one": some, "stop_after_first": single}
    return {"type": "tags_with_separator", "tags": listed, "separator": "c", **flags}, pattern


def all_texts(letters, longest):
    return ["".join(word) for size in range(longest + 1) for word in itertools.product(letters, repeat=size)]


def test_random_formats_allow_what_their_patterns_match():
    rng = random.Random(0)
    for _ in range(40):
        format, pattern = random_format(rng, 2)
        recognizer = tagged(format)
        for output in all_texts("abc", 5):
            assert recognizer.matches(output.encode()) == bool(re.fullmatch(pattern, output)), (
                format,
                output,
            )


@pytest.mark.parametrize("trigger", ["a", "ab", "aa"])
@pytest.mark.parametrize("some", [False, True])
@pytest.mark.parametrize("single", [False, True])
def test_the_first_trigger_in_free_text_starts_a_tag(trigger, some, single):
    tags = [{"begin": trigger + rest, "content": text(""), "end": "c"} for rest in ("", "b")]
    flags = {"at_least_one": some, "stop_after_first": single}
    recognizer = tagged({"type": "triggered_tags", "triggers": [trigger], "tags": tags, **flags})
    free, tag = f"(?:(?!{trigger}).)*", f"{trigger}b?c"
    pattern = (
        f"{'' if some else free}(?:{tag}{'' if single else f'{free}(?:{tag}{free})*'}){'?' * (not some)}"
    )
    for output in all_texts("abc", 5):
        assert recognizer.matches(output.encode()) == bool(re.fullmatch(pattern, output)), output


def test_free_text_in_a_tag_ends_at_its_end():
    thought = tagged(
        {"type": "tag", "begin": "<", "content": {"type": "any_text", "excludes": ["x"]}, "end": ">"}
    )
    assert [thought.matches(output) for output in (b"<a<b>", b"<a>b>", b"<x>")] == [True, False, False]


def test_the_older_form_with_a_special_token_and_many_tools():
    structures = [{"begin": f"[CALL]{'f' * size}(", "schema": PAIR, "end": ")"} for size in range(1, 120)]
    calls = grammar(parser(structural_tag={"structures": structures, "triggers": ["[CALL]"]}))
    assert calls.accept(b"So [CALL") and not calls.accept(b"]")
    assert calls.accept([CALL, *b"f" * 50]) and allowed(calls) == [*b"(f"]
    assert calls.accept([*b'({"a": 1, "b": true}) ok', END]) and calls.is_terminated


def test_an_end_token_in_a_tag_ends_the_output():
    tag = {"begin": {"token": CALL}, "content": text("a"), "end": ["!</s>", "?"]}
    calls = grammar(tagged({"type": "tags_with_separator", "tags": [tag], "separator": ","}))
    assert calls.accept([CALL, *b"a?"]) and allowed(calls) == [*b",", END]
    assert calls.accept([*b",", CALL, *b"a!"]) and allowed(calls) == [END]


def test_random_steps_and_rollbacks_give_the_masks_of_a_new_matcher():
    rng, recognizer = random.Random(0), parser(regex="(a|bc){1,3}")
    followed, taken = grammar(recognizer), []
    for _ in range(400):
        draft = rng.choices([*b"abc", END], k=rng.randrange(4))
        output = bytes(itertools.takewhile(lambda token: token != END, taken + draft))
        ends = END in taken + draft
        fits = re.fullmatch(rb"(a|bc){1,3}" if ends else rb"(a|bc){0,3}|(a|bc){0,2}b", output)
        count = followed.count_allowed(draft)
        assert followed.copy().accept(draft[:count])
        assert ends or (count == len(draft)) == bool(fits)
        assert followed.accept(draft) == bool(fits)
        taken += draft if fits else []
        followed.rollback(back := rng.randint(0, min(len(taken), 2)))
        del taken[len(taken) - back :]
        assert (followed.taken, followed.is_terminated) == (len(taken), END in taken)
        if END not in taken:
            fresh = lh.Matcher(recognizer, VOCABULARY)
            for token in taken:
                fresh.advance(token)
            assert allowed(followed) == fresh.allowed_tokens()


def test_a_requests_own_stop_token_is_allowed_only_at_the_end():
    followed = grammar(parser(regex="ab"), stops={TURN, END, ord("b"), 9999})
    assert followed.accept(b"a") and allowed(followed) == [*b"b"] and not followed.accept([TURN])
    assert followed.accept(b"b") and allowed(followed) == [END, TURN] and allowed(followed, words=8) == []
    assert followed.accept([TURN]) and followed.is_terminated


@pytest.mark.parametrize("method", ["fill_bitmask", "rollback"])
def test_a_fault_leaves_only_a_token_that_is_refused(method, caplog):
    followed = grammar(parser(regex="a*"))
    with patch.object(lh.Matcher, method, side_effect=MemoryError("too much")):
        assert followed.accept(b"a")
        followed.rollback(1)
        assert allowed(followed) == [FAULT]
    assert not followed.accept([FAULT]) and "too much" in followed.fault and "too much" in caplog.text
