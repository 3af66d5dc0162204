"""A user's own `CharacterLevelParser`, wherever a parser goes."""

import gc
import pickle
import random
import weakref

import lmformatenforcer as original
import pytest

import lmfe_heal
from lmfe_heal import (
    DeadEndError,
    JsonSchemaParser,
    Matcher,
    PrefillError,
    RegexParser,
    RepeatParser,
    SequenceParser,
    StringParser,
    ThinkingParser,
    TokenError,
    UnionParser,
    UsageError,
    Vocabulary,
    heal,
)
from lmfe_heal.characterlevelparser import ForceStopParser
from lmfe_heal.parsers.characters import walks
from lmfe_heal.parsers.public.base import recognizer_of
from tests.drop_in.own_parsers import Brackets, Faulty, Run, Without, Word, accepts, after, can_begin_with
from tests.support.walking import BYTES

WORDS = ["café", "cab", "日本語", "日曜", "🙂a", "a"]


@pytest.fixture(scope="module")
def tangled():
    """Every byte, and tokens that are cut anywhere, also inside a character."""
    chance, parts = random.Random(0), [*WORDS, *"(()),,aa12é"]
    texts = ["".join(chance.choices(parts, k=4)).encode() for _ in range(400)]
    cuts = {
        text[start : start + chance.randint(2, 6)] for text in texts for start in (0, chance.randrange(4))
    }
    pieces = [*BYTES.pieces[:256], *sorted(cuts), None]
    return Vocabulary(pieces, eos_token_ids=[len(pieces) - 1])


@pytest.fixture(params=["kernel", "plain loop"])
def either_walk(request, monkeypatch):
    monkeypatch.setattr(walks, "_TRIAL", 10**9 if request.param == "kernel" else 0)


def check_walk(parser, oracle, vocabulary, seed, steps=8):
    chance, matcher, text = random.Random(seed), Matcher(parser, vocabulary), b""
    for _ in range(steps):
        expected = [
            t for t, piece in enumerate(vocabulary.pieces) if piece and can_begin_with(oracle, text + piece)
        ]
        is_whole = accepts(oracle, text.decode(errors="replace"))
        assert matcher.allowed_tokens() == sorted(expected + list(vocabulary.eos_token_ids) * is_whole), text
        if not expected:
            break
        token = chance.choice(expected)
        matcher.advance(token)
        text += vocabulary.pieces[token]


@pytest.mark.parametrize(
    "parser",
    [
        Word(WORDS),
        Brackets(),
        Run("aé日", 2, 9),
        Run("a1", 0, 20, reach=6),
        Without(RegexParser("[a-cé]+,[12]"), "b"),
        Without(SequenceParser([Word(WORDS), StringParser(",é")]), "b"),
    ],
    ids=lambda parser: type(parser).__name__,
)
def test_masks_equal_brute_force(parser, tangled, either_walk):
    for seed in range(2):
        check_walk(parser, parser, tangled, seed)


@pytest.mark.parametrize("parser", [Word(WORDS), Run("aé日🙂 ", 1, 4)])
def test_masks_equal_brute_force_on_real_vocabularies(parser, vocabulary):
    check_walk(parser, parser, vocabulary, seed=1, steps=3)


def combined(library, chance, depth=0):
    if depth < 2 and (not depth or chance.random() < 0.4):
        kind = chance.choice([library.SequenceParser, library.SequenceParser, library.UnionParser])
        return kind([combined(library, chance, depth + 1) for _ in range(chance.randint(2, 3))])
    leaves = [Word(WORDS), Word(["", "a"]), Brackets(), Run("a1é", 0, 3), ForceStopParser()]
    return chance.choice([*leaves, library.StringParser(",a"), library.RegexParser("[12a]{1,2}")])


@pytest.mark.parametrize("seed", range(17))
def test_combinations_allow_what_the_originals_do(seed, tangled, either_walk):
    ours, theirs = (combined(library, random.Random(seed)) for library in (lmfe_heal, original))
    check_walk(ours, theirs, tangled, seed, steps=4)


def test_it_is_a_part_of_a_repeat_of_thinking_and_beside_json():
    listed = RepeatParser(Word(WORDS), min_count=2, separator=Word([",", ";"]))
    assert [listed.matches(text) for text in ("a;日曜,cab", "a", "a;;a")] == [True, False, False]
    assert recognizer_of(listed).value("a;日曜") == ["a", "日曜"]
    assert ThinkingParser(Brackets()).matches("hm</think>(é)")
    both = SequenceParser([Brackets(), JsonSchemaParser({"type": "array"}), Word(WORDS)])
    assert recognizer_of(both).value("(a)[1]café") == ["(a)", [1], "café"]


@pytest.mark.parametrize("mode", ["auto", 0, 1, "cover"])
def test_healing_reads_a_prefill(gpt2, mode):
    healed = heal("Choose: caf", gpt2, Word(WORDS), prefill="caf", mode=mode)
    matcher, text = healed.matcher(), b""
    while not matcher.can_end():
        matcher.advance(token := matcher.allowed_tokens()[-1])
        text += gpt2.pieces[token]
    assert text == healed.pending + "é".encode()
    with pytest.raises(PrefillError) as caught:
        heal("Choose: cax", gpt2, Word(WORDS), prefill="cax")
    assert caught.value.offset == 2


def test_a_prefill_may_stop_inside_a_character():
    healed = heal(list("日".encode() + "本".encode()[:2]), BYTES, Word(WORDS), prefill="日", mode=0)
    assert healed.matcher().allowed_tokens() == ["本".encode()[2]]


def test_a_key_that_leaves_out_a_far_limit_does_not_lift_it():
    matcher = Matcher(Run("a", 0, 50, reach=2), BYTES)
    for _ in range(50):
        assert ord("a") in matcher.allowed_tokens()
        matcher.advance(ord("a"))
    assert matcher.allowed_tokens() == [256]
    with pytest.raises(TokenError):
        matcher.advance(ord("a"))


@pytest.mark.parametrize("has_key", [True, False])
def test_alike_places_share_a_mask_and_the_tree_is_walked_once(gpt2, has_key):
    calls = []

    class Letters(Word):
        def add_character(self, new_character):
            calls.append(new_character)
            return Letters(self.words, self.text + new_character * has_key)

        def get_allowed_characters(self):
            return "abcdefghijklmnopqrstuvwxyz "

        def cache_key(self):
            return 0 if has_key else None

    matcher = Matcher(Letters([""]), gpt2)
    for _ in range(10):
        assert len(matcher.allowed_tokens()) > 25_000
        matcher.advance(gpt2.pieces.index(b"a"))
    assert len(calls) <= 27 + 10


def test_a_wrapper_that_passes_on_the_shortcut_is_exact_and_quick_in_a_key(gpt2):
    calls = []

    class Passing(Without):
        def add_character(self, new_character):
            calls.append(new_character)
            return Passing(self.inner.add_character(new_character), self.banned)

        def shortcut_key(self):
            return self.inner.shortcut_key()

    inner = after(JsonSchemaParser(), '{"ab":1,"a')
    allowed = set(Matcher(Passing(inner, "z"), gpt2).allowed_tokens())
    assert len(calls) < 10_000
    plain = {t for t in Matcher(inner, gpt2).allowed_tokens() if gpt2.pieces[t].isascii()}
    assert allowed == {t for t in plain if not set(gpt2.pieces[t]) & set(b"z|~\x7f")}
    closing = Vocabulary([b'b"', b'c"', b'cb"', None], eos_token_ids=3)
    assert Matcher(Passing(inner, "z"), closing).allowed_tokens() == [1, 2]


def test_a_dead_end_raises():
    matcher = Matcher(Without(StringParser("ab"), "b"), BYTES)
    matcher.advance(ord("a"))
    with pytest.raises(DeadEndError, match="allows no character"):
        matcher.allowed_tokens()


@pytest.mark.parametrize(
    "parser", [Run("a", 0, 3), Brackets(), SequenceParser([StringParser("x"), Brackets()])]
)
@pytest.mark.parametrize("vocabulary", [BYTES, Vocabulary([b"a", b"x", b"(", b")", None], eos_token_ids=4)])
def test_a_budget_is_refused_before_any_token_is_taken(parser, vocabulary):
    with pytest.raises(UsageError, match=r"token budget can't plan how (Run|Brackets)"):
        Matcher(parser, vocabulary, max_tokens=50).allowed_tokens()


@pytest.mark.parametrize(
    "wrap", [lambda parser: parser, lambda parser: UnionParser([StringParser("x"), parser])]
)
def test_its_exceptions_come_through(wrap):
    matcher = Matcher(wrap(Faulty(WORDS)), BYTES)
    with pytest.raises(ZeroDivisionError, match="the user's own"):
        matcher.allowed_tokens()
    with pytest.raises(ZeroDivisionError):
        matcher.advance(ord("a"))


def test_a_forgotten_return_is_named():
    class Forgetful(Word):
        def add_character(self, new_character):
            pass

    with pytest.raises(UsageError, match=r"Forgetful.add_character\('a'\) must return"):
        Matcher(Forgetful(["a"]), BYTES).allowed_tokens()


def test_it_pickles_inside_ours_and_when_healed():
    parser = pickle.loads(pickle.dumps(SequenceParser([Brackets(), Word(WORDS)])))
    assert parser.matches("()café") and not parser.matches("(café")
    healed = pickle.loads(pickle.dumps(heal([ord("(")], BYTES, Brackets(), prefill="(", mode=0)))
    assert healed.matcher().allowed_tokens() == [*b"()a", 0xC3]


def test_it_is_freed_with_its_matcher():
    parser, vocabulary = Word(WORDS), Vocabulary([b"a", None], eos_token_ids=1)
    Matcher(parser, vocabulary).advance(0)
    reference = weakref.ref(parser)
    del parser
    gc.collect()
    assert reference() is None
