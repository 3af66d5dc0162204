import json
import random
import re
import shutil
import subprocess

import pytest
from pydantic_core import SchemaValidator, core_schema

from lmfe_heal.errors import PatternError
from lmfe_heal.parsers.regex.language import ANY
from lmfe_heal.parsers.regex.schema_pattern import schema_pattern
from tests.parsers.regex.random_patterns import TEXTS, pattern, random_word

SEARCH_IN_NODE = """
const [sources, texts] = JSON.parse(require("fs").readFileSync(0));
console.log(JSON.stringify(sources.map(source => texts.map(text => new RegExp(source, "u").test(text)))));
"""


def random_sources(count, **features):
    rng = random.Random(0)
    return [rng.choice(["{}", "^(?:{})$"]).format(pattern(rng, 2, **features)) for _ in range(count)]


def test_surely_and_maybe_bracket_re():
    for source in random_sources(100):
        ours, compiled = schema_pattern(source), re.compile(source)
        for text in TEXTS:
            assert ours.surely.matches(text) <= bool(compiled.search(text)) <= ours.maybe.matches(text), (
                source
            )


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js as the ECMA-262 oracle")
def test_both_dialects():
    sources, texts = random_sources(100), [*TEXTS, "\r", "a\u2028", "\ufeff", "\x1c", "٣", "😀"]
    run = subprocess.run(
        ["node", "-e", SEARCH_IN_NODE], input=json.dumps([sources, texts]), capture_output=True, text=True
    )
    for source, in_ecma in zip(sources, json.loads(run.stdout), strict=True):
        ours, compiled = schema_pattern(source), re.compile(source)
        for text, ecma in zip(texts, in_ecma, strict=True):
            python, surely, maybe = (
                bool(compiled.search(text)),
                ours.surely.matches(text),
                ours.maybe.matches(text),
            )
            assert surely <= (python and ecma) and maybe >= (python or ecma), (source, text)
            narrowed = re.search("\n\\Z|[\x1c\ufeff]", text) or (
                re.search(r"\\[bB]", source) and not text.isascii()
            )
            assert narrowed or (surely, maybe) == (python and ecma, python or ecma), (source, text)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (r"^\d$", "٣"),
        (r"^\W$", "é"),
        ("^a$", "a\n"),
        ("^.$", "\r"),
        (r"^\s$", "\ufeff"),
        (r"^(?!\d)", "٣"),
        (r"a\b", "aé"),
        (r"^\ud83d\udc32$", "🐲"),
        ("^[^]a[b]$", "x"),
    ],
)
def test_disputed_texts_are_in_neither_the_pattern_nor_its_negation(source, text):
    assert not schema_pattern(source).surely.matches(text)
    assert not (~schema_pattern(source).maybe).matches(text)


@pytest.mark.parametrize(
    ("source", "accepted", "rejected"),
    [
        (r"^\p{Letter}+$", "éa", "1"),
        (r"^(?<year>\d+)(?P<rest>x)$", "12x", "x"),
        (r"^\cC\u{1F600}$", "\x03😀", "cC😀"),
        ("^[^]$", "\n", ""),
        ("^[]a]$", "]", "b"),
        (r"^[\w-.]+$", "a-.", "a,"),
        (r"(?i)\Aab{,2}\Z", "ABB", "abbb"),
        ("^(a(?i)b)c$", "aBc", "aBC"),
        (r"^\w+\W*$", "abé", "é"),
    ],
)
def test_syntax_of_either_dialect(source, accepted, rejected):
    assert schema_pattern(source).surely.matches(accepted)
    assert not schema_pattern(source).surely.matches(rejected)


@pytest.mark.parametrize("source", [r"(a)\1", r"(?<a>.)\k<a>", "a**", "[a", r"\e"])
def test_the_call_itself_refuses(source):
    with pytest.raises(PatternError) as caught:
        schema_pattern(source)
    assert caught.value.position is not None


@pytest.mark.parametrize(
    ("source", "text"), [("[0-9]{2,}", "room 42"), ("^x-.*", "x-"), (r"\bcat\b", "cat ")]
)
def test_a_search_that_has_succeeded_is_any_text(source, text):
    assert schema_pattern(source).surely.after(text) is ANY


def test_dialects_that_agree_give_one_object():
    assert schema_pattern("^[a-z]+:").maybe is schema_pattern("^[a-z]+:").surely


def test_bounds_share_one_language():
    language, *bounds = schema_pattern("^[a-z]{1,64}$").bounded
    assert bounds == [1, 64] and language is schema_pattern("^[a-z]*$").surely
    assert schema_pattern("^[a-z]{8}$").bounded == (language, 8, 8)


@pytest.mark.parametrize(
    "source", ["^a[ab]{1,3}$", "^(ab){2,}$", "^(?!aa)[ab]{2,4}b$", "^a{2}", "a{2}$", "^a{2}$|b", r"^\S{2,3}$"]
)
def test_bounded_equals_surely(source):
    language, least, most = schema_pattern(source).bounded
    for text in TEXTS:
        within = least <= len(text) and (most is None or len(text) <= most)
        assert (within and language.matches(text)) == schema_pattern(source).surely.matches(text), text


@pytest.mark.parametrize(
    "source", [r"^\W+$", r"^\D\S\s$", r"^[^\w\s]+$", r"^a\b.", "(?i)^[h-k]$", "(?i)^[^h-k]$", r"^\p{L}\P{L}$"]
)
def test_pydantic_patterns_pass_pydantic(source):
    rng, validator = random.Random(0), SchemaValidator(core_schema.str_schema(pattern=source))
    for _ in range(300):
        word = random_word(schema_pattern(source, for_pydantic=True).surely, rng)
        assert validator.isinstance_python(word), ascii(word)


@pytest.mark.parametrize("source", ["^[[:alpha:]]+$", "[a-z&&[^b]]", r"\<a"])
def test_syntax_that_only_pydantic_reads_is_refused(source):
    with pytest.raises(PatternError, match="pydantic"):
        schema_pattern(source, for_pydantic=True)
