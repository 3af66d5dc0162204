import gc
import itertools
import random
import weakref

import pytest

from lmfe_heal import Vocabulary, heal
from lmfe_heal.healing.cover.tree import _coverer_of
from tests.healing.support import ALPHABET, covering_of, coverings, encode, random_text, spell, tiny_bpe, walk
from tests.support import sources

TEXT = (
    "def f(x):\n\tif x  ==  12345.678:\r\n        return 'http://www.example.com/a_b'"
    "  # We'll see, DON'T\n\n\n"
    '{"internationalisation": "\\u00e9\\n", "名前": "こんにちは世界 👍🏽👩‍👩‍👧"}'
    " ======== Привет, naïve Việt\u00a0한국어 "
)
AWKWARD_ENDS = [
    "see ",
    "a:\n",
    "a:\n    ",
    "see http:",
    "x = 12",
    'a "\\u00',
    "a 你好世",
    "a 😀",
    "we'l",
    "a worl",
]


@pytest.fixture(scope="module")
def tekken():
    return Vocabulary.load(sources.mistral_file("tekken_240911.json"))


def assert_reachable(vocabulary, prompt_ids, own):
    healed = heal(prompt_ids, vocabulary, mode="cover")
    assert own[: len(healed.input_ids)] == healed.input_ids, spell(vocabulary, prompt_ids)
    assert walk(healed.matcher(), own[len(healed.input_ids) :]).can_end()


@pytest.mark.parametrize("kind", ["gpt2", "llama3", "sentencepiece"])
def test_the_tree_equals_brute_force_on_a_tiny_bpe(kind):
    vocabulary, rng = tiny_bpe(kind), random.Random(1)
    endings = ["".join(letters) for size in range(5) for letters in itertools.product(ALPHABET, repeat=size)]
    for _ in range(30):
        prompt = "a " + random_text(rng, 5)
        size = len(spell(vocabulary, encode(vocabulary, prompt)))
        texts = (vocabulary._encoder.encode(prompt + ending) for ending in endings)
        expected = {covering_of(vocabulary, ids, size) for ids in texts}
        healed = heal(prompt, vocabulary, mode="cover")
        assert coverings(healed, vocabulary) == expected, prompt
        # It rolls back no further than it must.
        assert len({ids[: len(healed.input_ids) + 1] for ids in expected}) > 1 or not healed.pending


@pytest.mark.parametrize("prompt", AWKWARD_ENDS)
def test_a_token_is_allowed_where_the_real_tokenizer_would_give_it(vocabulary, prompt):
    prompt, rng = "So, " + prompt, random.Random(0)
    text = spell(vocabulary, encode(vocabulary, prompt))
    allowed = coverings(heal(prompt, vocabulary, mode="cover"), vocabulary)
    by_leaf = {(len(spell(vocabulary, ids[:-1])), ids[-1]) for ids in allowed}
    assert tuple(encode(vocabulary, prompt)) in allowed
    for start in range(len(text)):
        tokens = list(vocabulary._tree.starting_with(text[start:]))
        for token in rng.sample(tokens, min(len(tokens), 100)):
            overhang = vocabulary.pieces[token][len(text) - start :].decode(errors="replace")
            if overhang[-1:].strip() and "\ufffd" not in overhang:
                own = covering_of(vocabulary, encode(vocabulary, prompt + overhang), len(text))
                assert own in allowed
                is_produced = own[-1] == token and len(spell(vocabulary, own[:-1])) == start
                assert ((start, token) in by_leaf) == is_produced


@pytest.mark.parametrize("name", ["gpt2", "smollm2", "mistral", "tekken"])
def test_the_uncut_texts_own_tokens_are_reachable_at_every_cut(request, name):
    vocabulary = request.getfixturevalue(name)
    own = encode(vocabulary, TEXT)
    for cut in range(len("def "), len(TEXT)):
        assert_reachable(vocabulary, encode(vocabulary, TEXT[:cut]), own)
    for count in range(1, len(own)):  # Some of these end inside a character.
        assert_reachable(vocabulary, own[:count], own)


@pytest.mark.parametrize("source", ["bare", sources.T5])
def test_the_superset_is_safe(gpt2, source):
    real = gpt2 if source == "bare" else Vocabulary.load(source)
    vocabulary = Vocabulary(gpt2.pieces, eos_token_ids=gpt2.eos_token_ids) if source == "bare" else real
    own = encode(real, TEXT)
    for cut in range(len("def f("), len(TEXT)):
        ids = encode(real, TEXT[:cut])
        if spell(real, own).startswith(spell(real, ids)):
            assert_reachable(vocabulary, ids, own)
    assert heal(encode(real, "It is an internationa"), vocabulary, mode="cover").pending == b" internationa"


@pytest.mark.parametrize("name", ["gpt2", "smollm2", "mistral", "tekken"])
def test_indented_code_keeps_its_own_tokens_reachable(request, name):
    vocabulary, rng = request.getfixturevalue(name), random.Random(0)
    for _ in range(150):
        run = rng.choice("  \t") * rng.choice([rng.randrange(20), rng.randrange(400)])
        before = "if x" + rng.choice([":\n", "\n\n", ",\r\n", " = 1"])
        text = before + run + rng.choice(["return", "0", "# x", "\n", "\n  y", "é", "\u3000", "\ty", "=="])
        cut = rng.randint(len(before), len(before + run))
        assert_reachable(vocabulary, encode(vocabulary, text[:cut]), encode(vocabulary, text))


@pytest.mark.parametrize("spaces", [1, 16, 40, 100, 1000])
def test_the_encoder_is_asked_little_however_long_the_indentation(tekken, spaces, monkeypatch):
    heal("So ", tekken)  # The tokens that begin with a space are sorted once for a vocabulary.
    coverer, asked = _coverer_of(tekken), []
    monkeypatch.setattr(coverer, "_encode", lambda text: asked.append(text) or tekken._encoder.encode(text))
    assert heal("if x:\n" + " " * spaces, tekken).pending.endswith(b" ")
    assert 0 < len(asked) < 100


def test_a_spelling_that_the_tokenizer_never_gives_is_masked(gpt2):
    allowed = heal("print('Hello, worl", gpt2, mode="cover").matcher().allowed_tokens()
    assert [gpt2.pieces[token] for token in allowed if len(gpt2.pieces[token]) < 6] == [b" wor"]


def test_ids_that_the_tokenizer_would_not_give_are_respelled_only_at_the_end(gpt2):
    ids = [gpt2.pieces.index(bytes([byte])) for byte in b"Hello there, worl"]
    healed = heal(ids, gpt2, mode="cover")
    assert (healed.input_ids, healed.pending) == (ids[:12], b" worl")
    assert 995 in healed.matcher().allowed_tokens()


def test_bytes_that_are_no_text_are_kept(gpt2):
    ids = encode(gpt2, "So") + [gpt2.pieces.index(bytes([byte])) for byte in b"\xff\x80\xe0\x80"]
    for count in range(1, len(ids) + 1):
        healed = heal(ids[:count], gpt2, mode="cover")
        assert spell(gpt2, healed.input_ids) + healed.pending == spell(gpt2, ids[:count])
        assert walk(healed.matcher(), ids[len(healed.input_ids) : count]).can_end()


@pytest.mark.parametrize("order", ["prefix first", "suffix first"])
def test_fill_in_the_middle(smollm2, order):
    """The prefix is healed where it comes last. Where a special token follows it, nothing is."""
    prefix, suffix, middle = (
        smollm2.special_tokens[name] for name in ("<reponame>", "<filename>", "<gh_stars>")
    )
    before, after = encode(smollm2, "x = 1\nretu"), encode(smollm2, " x\n")
    if order == "prefix first":
        assert heal([prefix, *before, suffix, *after, middle], smollm2).pending == b""
    else:
        head = [prefix, suffix, *after, middle]
        assert_reachable(smollm2, head + before, head + encode(smollm2, "x = 1\nreturn"))
        assert_reachable(smollm2, head + encode(smollm2, "retu"), head + encode(smollm2, "return"))


def test_a_chats_last_turn(smollm2):
    turn = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    for written, rest in (("", "Hello"), ("", "\nHello"), ("", "  x"), ("Hel", "lo")):
        ids, own = (
            heal(turn + end, smollm2, mode=0, special_tokens=True) for end in (written, written + rest)
        )
        assert_reachable(smollm2, ids.input_ids, own.input_ids)


def test_what_cover_keeps_goes_with_its_vocabulary():
    vocabulary = Vocabulary.load(sources.mistral_file())
    assert heal("Hello, worl", vocabulary, mode="cover").pending == b" worl"
    reference = weakref.ref(vocabulary)
    del vocabulary
    gc.collect()
    assert reference() is None
