import pickle
import random
import re
import sys
import warnings

import interegular
import pytest

from lmfe_heal import RegexParser
from lmfe_heal.errors import LimitError, PatternError, PrefillError, UsageError
from lmfe_heal.masking.matcher import Matcher
from lmfe_heal.parsers.public.base import recognizer_of
from lmfe_heal.parsers.regex import limits
from lmfe_heal.vocabulary import Vocabulary
from tests.parsers.regex.random_patterns import TEXTS, language_of, pattern, random_word


def assert_agrees_with_re(compiled, texts):
    expected = [text for text in texts if compiled.fullmatch(text)]
    try:
        parser = RegexParser(compiled)
    except PatternError as error:
        assert error.reason == "no text matches it" and not expected, compiled
    else:
        assert [text for text in texts if parser.matches(text)] == expected, compiled


@pytest.mark.parametrize("seed", range(4))
def test_random_patterns_agree_with_re(seed):
    rng = random.Random(seed)
    for _ in range(60):
        flags = rng.choice([0, 0, re.I, re.M, re.S, re.A])
        assert_agrees_with_re(re.compile(pattern(rng, 2, python=True), flags), TEXTS)


def test_random_syntax_is_read_as_re_reads_it():
    rng = random.Random(0)
    parts = [
        *"ab1 ()[]{}|*+?^$.-,#\\\n",
        "(?",
        "(?:",
        "(?x)",
        "(?i",
        "(?#",
        "(?P<n>",
        "{1",
        r"\x61",
        r"\0",
        r"\d",
    ]
    texts = [*TEXTS[:57], *"{}]-,#\0", "a{", "a{1", "a{}"]
    compared = refused = 0
    for _ in range(4000):
        source = "".join(rng.choices(parts, k=rng.randint(1, 6)))
        if re.search(r"(?s)[*+?}]\+|\\1|\(\?\(|.\(\?[xi]\)", source):
            continue  # Not regular, or read differently by different versions of Python.
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                compiled = re.compile(source)
        except re.error:
            refused += 1
            with pytest.raises(PatternError):
                RegexParser(source)
        else:
            compared += 1
            assert_agrees_with_re(compiled, texts)
    assert compared > 500 and refused > 500


@pytest.mark.parametrize(
    "source",
    [
        "k",
        "s",
        "i",
        "İ",
        "ı",
        "ß",
        "σ",
        "ǅ",
        "\u0345",
        "𐐀",
        "[a-z]",
        "[^k]",
        r"[\W1]",
        "[Ā-ſ]",
        "[𐐀-𐐐]",
        r"\w",
    ],
)
@pytest.mark.parametrize("flags", [re.I, re.I | re.A])
def test_case_folding_is_that_of_re(source, flags):
    codes = [*range(0x530), *range(0x1E00, 0x2200), *range(0x10400, 0x10450)]
    assert_agrees_with_re(re.compile(source, flags), list(map(chr, codes)))


@pytest.mark.parametrize("source", [r"\d", r"\s", r"\w"])
def test_unicode_classes_are_those_of_re(source):
    ((chars, _),) = language_of(source).live_moves()
    assert list(chars) == re.findall(source, "".join(map(chr, range(0x110000))))


@pytest.mark.parametrize(
    ("source", "accepted", "rejected"),
    [
        (r"\p{Lu}\p{Ll}+", "Éa", "éa"),
        (r"\p{Script=Greek}\P{L}", "α1", "a1"),
        (r"[^\p{N}\s]\pL", "-x", "½x"),
        (r"(?i)\p{Lu}", "a", "1"),
        (r"[ab]+(?<=ab+)", "abbb", "bbb"),
        (r"\N{EM DASH}\101\u00e9\U0001F600", "—Aé😀", "-Aé😀"),
        ("(?x) a + # letters\n [ ]b", "aa b", "aab"),
    ],
)
def test_examples(source, accepted, rejected):
    assert RegexParser(source).matches(accepted) and not RegexParser(source).matches(rejected)


@pytest.mark.skipif(sys.version_info < (3, 11, 5), reason="re has no sound atomic groups before")
@pytest.mark.parametrize(
    "source",
    [
        "a*+[ab]",
        "a{1,2}+a?b",
        "(?:ab)++a?",
        "(?>a|ab)b?",
        "(?>ab|a)b",
        "(?>a+?)a",
        "(?>ba*|a{2,3})[ab]*",
        "a?+a",
    ],
)
def test_atomic_groups_agree_with_re(source):
    assert_agrees_with_re(re.compile(source), TEXTS)


@pytest.mark.parametrize(
    ("source", "position", "reason"),
    [
        (r"(a)\1", 3, "backreference"),
        ("(?P<x>a)(?P=x)", 8, "backreference"),
        ("(a)?(?(1)b|c)", 4, "conditional"),
        ("x(?>a*ab)", 1, "atomic"),
        ("ab(c", 2, "never closed"),
        ("a[z-a]", 2, "range"),
        (r"a\p{Nonsense}", 1, "property"),
        (r"\p{1e999}", 0, "property"),
        ("a{99999999999}", 1, "count"),
        ("a(?=b)c", None, "no text"),
        (r"\ud800", None, "no text"),
    ],
)
def test_refusals_say_where_and_why(source, position, reason):
    with pytest.raises(PatternError, match=reason) as caught:
        RegexParser(source)
    assert (caught.value.pattern, caught.value.position) == (source, position)


@pytest.mark.parametrize(
    ("source", "flags"), [(b"a", 0), (re.compile(b"a"), 0), (None, 0), ("a", re.L), (re.compile("a"), re.I)]
)
def test_wrong_arguments(source, flags):
    with pytest.raises(UsageError):
        RegexParser(source, flags=flags)


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("(" * 9000, "MAX_PATTERN_DEPTH"),
        ("a" * 50_001, "MAX_PATTERN_LENGTH"),
        ("(?!.*a.{30}$).*a.{29}b", "MAX_PATTERN_WORK"),
        ("(?:(?!b)a?)" * 1000, "MAX_PATTERN_WORK"),
        ("(" * 99 + "a" + r"|\b){2}" * 99, "MAX_PATTERN_WORK"),
    ],
    ids=range(5),
)
def test_limits(source, limit, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PATTERN_WORK", 20_000)
    with pytest.raises(LimitError) as caught:
        RegexParser(source).matches("a" * 40)
    assert caught.value.limit == limit
    assert RegexParser(r"\ba").matches("a")


def test_counts_are_not_unrolled(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PATTERN_WORK", 2000)
    assert RegexParser(".{0,100000}").matches("x" * 1000)
    assert RegexParser("(a|b)*a(a|b){200}").matches("ba" + "ab" * 100)
    assert RegexParser("((a{1,1000}){1,1000}){1,1000}b?").matches("a" * 1500)
    assert RegexParser("(a?b?){1000000000}").matches("bbaab")


def test_interegular_patterns_and_automata():
    words = interegular.parse_pattern("[^ ]+")
    parser = RegexParser(words.to_fsm() & interegular.parse_pattern(".*no.*").to_fsm().everythingbut())
    assert parser.matches("yés") and not parser.matches("snow") and not parser.matches("a b")
    assert RegexParser(words).matches("snow")
    assert RegexParser(interegular.parse_pattern("(?i)straße")).matches("STRAßE")
    with pytest.raises(PatternError, match="no text"):
        RegexParser(words.to_fsm() & interegular.parse_pattern(" ").to_fsm())


@pytest.mark.parametrize("source", [re.compile("é+", re.I), interegular.parse_pattern("[^x]+").to_fsm()])
def test_pickles(source):
    parser = pickle.loads(pickle.dumps(RegexParser(source)))
    assert parser.matches("Éé") and not parser.matches("x")


def test_prefill():
    parser = RegexParser(r"\d{3}-\d{4}")
    assert recognizer_of(parser).resume(b"555-1").feed(b"234").can_end()
    with pytest.raises(PrefillError) as caught:
        recognizer_of(parser).resume(b"55-")
    assert caught.value.offset == 2


PIECES = [bytes([byte]) for byte in range(256)] + [
    *(text.encode() for text in ("ab", "aaa", "a1", " a", "éé", "b\n", "bbbbbb")),
    b"a\xc3",
    b"\xa9a",
]


def test_masks_are_exact_and_have_no_dead_end():
    rng = random.Random(0)
    vocabulary = Vocabulary([*PIECES, None], eos_token_ids=[len(PIECES)])
    counted = [".{2,5}", r"\w{3}", "(ab){2,3}", r"a[^a]{4,}", r"(?=.*1)\w{2,4}"]
    for source in counted * 3 + [pattern(rng, 1, python=True) for _ in range(40)]:
        if (language := language_of(source)).is_empty():
            continue
        assert re.fullmatch(source, random_word(language, rng)), source
        parser = RegexParser(source)
        matcher, state, text = Matcher(parser, vocabulary), recognizer_of(parser).start(), b""
        for _ in range(12):
            expected = [token for token, piece in enumerate(PIECES) if state.feed(piece)]
            assert list(matcher.allowed_tokens()) == expected + [len(PIECES)] * state.can_end(), (
                source,
                text,
            )
            assert not state.can_end() or re.fullmatch(source, text.decode()), (source, text)
            if not expected:
                break
            token = rng.choice(expected[-8:] if rng.random() < 0.5 else expected)
            matcher.advance(token)
            state, text = state.feed(PIECES[token]), text + PIECES[token]
