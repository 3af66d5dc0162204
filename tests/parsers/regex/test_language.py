import gc
import random
import re
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, product

import interegular
import pytest

from lmfe_heal.parsers.regex import sharing
from lmfe_heal.parsers.regex.language import ANY, EMPTY
from lmfe_heal.parsers.regex.word_lists import one_of
from tests.parsers.regex.random_patterns import TEXTS, language_of, pattern


def lengths_by_brute_force(language, count):
    layer, present = {language}, []
    for _ in range(count):
        present.append(any(state.accepts_empty for state in layer))
        layer = {target for state in layer for _, target in state.front().moves}
    return present


def test_equal_terms_are_one_object():
    a, b = language_of("[a-c]+x"), language_of("y|z*")
    assert language_of("[abc]{1,}x") is a
    assert a & b is b & a and a | b is b | a and ~(~a) is a
    assert ANY & a is a and EMPTY | a is a
    assert a & ~a is EMPTY and b | ~b is ANY
    assert one_of(["p", "q"]) is one_of(["q", "p", "q"])


def test_excluded_words_are_forgotten_once_the_text_leaves_them():
    names = language_of("[a-z]+")
    others = names & ~one_of(["name", "nail"])
    assert others.after("nb") is names.after("nb")
    assert not others.matches("name") and others.matches("nam") and others.matches("names")


def test_one_of():
    words = ["", "a", "ab", "b", "é😀", "bad\ud800"]
    assert list(one_of(words).words()) == ["", "a", "b", "ab", "é😀"]
    assert one_of([]) is EMPTY and one_of(["\udfff"]) is EMPTY
    many = one_of(f"id{number}" for number in range(50_000))
    assert many.matches("id49999") and many.after("id50000") is EMPTY
    assert (~many).stretches_from() == 0


def test_no_language_holds_a_surrogate():
    assert not ANY.matches("\ud800") and not (~one_of(["a"])).matches("\udc00")
    assert language_of(r"[\ud800-\udfff]").is_empty()


@pytest.mark.parametrize("seed", range(4))
def test_set_operations_and_lengths_agree_with_brute_force(seed):
    rng = random.Random(seed)
    for _ in range(25):
        sources = [pattern(rng, 1, assertions=seed % 2) for _ in range(2)]
        a, b = map(language_of, sources)
        for text in rng.sample(TEXTS, 40):
            x, y = a.matches(text), b.matches(text)
            assert [c.matches(text) for c in (a & b, a | b, ~a)] == [x and y, x or y, not x], (sources, text)
        for language in (a, a | b, a & ~b, a.after("a")):
            present = lengths_by_brute_force(language, 60)
            for least, width in product(range(10), (0, 1, 3)):
                assert language.fits(least, least + width) == any(present[least : least + width + 1]), sources
            assert language.is_empty() != any(present), sources
            assert language.is_infinite() == any(present[40:]), sources
            start = language.stretches_from()
            assert start is None or present == [length >= start for length in range(60)], sources


def test_emptiness_of_a_difference_agrees_with_interegular():
    rng = random.Random(0)

    def source():
        atoms, counts = ["a", "b", "[ab]", "(ab|b)", "[^a]"], ["", "*", "+", "?", "{1,2}"]
        return "".join(rng.choice(atoms) + rng.choice(counts) for _ in range(rng.randint(1, 3)))

    answers = set()
    for a, b in ((source(), source()) for _ in range(150)):
        theirs = interegular.parse_pattern(a).to_fsm().difference(interegular.parse_pattern(b).to_fsm())
        assert (language_of(a) & ~language_of(b)).is_empty() == theirs.empty(), (a, b)
        answers.add(theirs.empty())
    assert answers == {True, False}


def test_ambiguous_counts_do_not_pile_up():
    assert language_of(r"(\w+ ?){1,500}").after("a" * 40).size < 5
    assert language_of(r"(\w{1,50} ?){1,500}").after("a" * 40).size < 5


@pytest.mark.parametrize(
    "source", ["(a+b?){2,4}", "(a{1,2}b?){3}", "(a{2}|a{3}b?){1,3}b", "[ab]*a(b?a{2,3}){2}"]
)
def test_merged_counts_agree_with_re(source):
    language = language_of(source)
    for text in ("".join(chars) for size in range(11) for chars in product("ab", repeat=size)):
        assert language.matches(text) == bool(re.fullmatch(source, text)), text


def test_huge_lengths():
    billion = 10**9
    sixes = language_of("(aa)*") & language_of("(aaa)*")
    assert [sixes.fits(n, n) for n in range(billion, billion + 6)] == [
        False,
        False,
        True,
        False,
        False,
        False,
    ]
    pairs = language_of("(ab){0,1000000000}")
    assert pairs.fits(billion, billion) and not pairs.fits(billion + 1, billion + 1)
    assert not pairs.fits(2 * billion + 1, None) and not pairs.is_infinite()


@pytest.mark.parametrize(
    ("source", "start"),
    [("[a-z]+", 1), (r"\w+@\w+(\.\w+)*", 3), ("(?!ab)[a-z]{2,}", 2), ("(ab)*", None), ("a|b{3,}", None)],
)
def test_stretches_from(source, start):
    assert language_of(source).stretches_from() == start


def test_words_come_short_and_readable_first():
    assert list(islice(ANY.words(), 3)) == ["", "a", "b"]
    assert next(ANY.words(500)) == "a" * 500
    assert list(language_of("(a|bc)*").words(2, 3)) == ["aa", "bc", "aaa", "abc", "bca"]
    assert [len(word) for word in language_of("a|b{1000}").words()] == [1, 1000]


def test_explored_states_are_let_go(monkeypatch):
    monkeypatch.setattr(sharing, "MAX_EXPLORED", 50)
    start = language_of("x{1,500}y")
    early = weakref.ref(start.after("xxx"))
    assert start.matches("x" * 400 + "y")
    gc.collect()
    assert early() is None
    assert start.matches("xxxy") and not start.matches("xxx")


def test_threads_agree_while_states_are_evicted(monkeypatch):
    monkeypatch.setattr(sharing, "MAX_EXPLORED", 20)
    language = language_of(r"(?=.*b$)[ab]*a[ab]{6}\b")
    texts = ["".join(chars) for chars in product("ab", repeat=8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(language.matches, texts)) == [t[1] == "a" and t[7] == "b" for t in texts]
