import pickle
import random
import re
from collections.abc import Sequence

import numpy as np
import pytest

from lmfe_heal import (
    JsonSchemaParser,
    Matcher,
    RegexParser,
    TokenError,
    UsageError,
    Vocabulary,
    VocabularyError,
    heal,
)
from tests.healing.support import MODES, can_write, encode, spell, walk

WORLD = [995, 8688, 11621, 29081, 43249]
WORLD_IN_STEPS = sorted([*WORLD, 220, 266, 476, 24486])
DOCUMENT = '{"name": "Zoë \\"日本\\" \\u00e9😀", "n": [-1.5e3, 20, true],\n  "url": "http://a.b", "x": null}'


@pytest.mark.parametrize(
    ("mode", "prompt", "pending", "allowed"),
    [
        (1, "print('Hel", b"Hel", [12621, 15496, 22087, 28254, 47429]),
        ("1", "print('Hel", b"Hel", [12621, 15496, 22087, 28254, 47429]),
        ("d1", "print('Hello, worl", b" worl", WORLD),
        ("d", "print('Hello, worl", b" worl", WORLD_IN_STEPS),
        ("r3", "print('Hello, worl", b", worl", [11]),
    ],
)
def test_each_mode_keeps_its_meaning(gpt2, mode, prompt, pending, allowed):
    healed = heal(prompt, gpt2, mode=mode)
    assert (healed.pending, healed.matcher().allowed_tokens()) == (pending, allowed)
    assert spell(gpt2, healed.input_ids) + pending == prompt.encode()


def test_several_steps_go_on_with_what_is_left(gpt2):
    matcher = heal("print('Hello, worl", gpt2, mode="r3").matcher()
    assert walk(matcher, [11]).allowed_tokens() == WORLD_IN_STEPS
    assert not matcher.can_end()
    assert walk(matcher, [995]).allowed_tokens() == list(range(len(gpt2)))
    assert matcher.can_end()


@pytest.mark.parametrize("mode", ["1", "d1", "d", "cover"])
def test_advance_takes_exactly_what_the_mask_allows(gpt2, mode):
    healed = heal(
        '{"a": "worl', gpt2, JsonSchemaParser({"enum": [{"a": "world"}, {"a": "worlx"}]}), mode=mode
    )
    allowed = healed.matcher().allowed_tokens()
    candidates = [token for token, piece in enumerate(gpt2.pieces) if piece is None or piece[0] in b"wl"]
    for token in {*allowed, *candidates, -1, 2**40}:
        matcher = healed.matcher()
        if token in allowed:
            matcher.advance(token)
        else:
            with pytest.raises(TokenError):
                matcher.advance(token)


def test_a_token_that_crosses_the_end_must_suit_the_parser(vocabulary):
    pattern = r"lo+ ?|p\d"
    matcher = heal("print('Hel", vocabulary, RegexParser(pattern), mode="d").matcher()
    pending = heal("print('Hel", vocabulary, mode="d").pending
    plain = Matcher(RegexParser(f"{re.escape(pending.decode())}(?:{pattern})"), vocabulary)
    assert matcher.allowed_tokens() == plain.allowed_tokens()


def test_one_step_becomes_several_instead_of_a_dead_end(gpt2):
    matcher = heal("print('Hello, worl", gpt2, RegexParser(r"\d"), mode="d1").matcher()
    assert matcher.allowed_tokens() == [220, 266, 476, 24486]
    assert can_write(matcher, gpt2, b" worl7")


def test_no_token_leaves_a_rest_that_cannot_be_written():
    vocabulary = Vocabulary([None, b"x", b"abc", b"a", b"ab", b"c", b"bcd"], eos_token_ids=[0])
    assert heal([1, 2], vocabulary, mode="d").matcher().allowed_tokens() == [2, 3, 4]
    assert heal([1, 2], vocabulary, RegexParser("x"), mode="d").matcher().allowed_tokens() == [2, 4]


@pytest.mark.parametrize("mode", ["0", "1", "d", "r3", "cover"])
def test_every_cut_leaves_the_true_continuation_writable(vocabulary, mode):
    parser, text = JsonSchemaParser({"type": "object"}), "Data: " + DOCUMENT
    for cut in range(len("Data: "), len(text)):
        healed = heal(text[:cut], vocabulary, parser, mode=mode)
        assert healed.prefill == text[len("Data: ") : cut]
        assert spell(vocabulary, healed.input_ids) + healed.pending == spell(
            vocabulary, encode(vocabulary, text[:cut])
        )
        assert can_write(healed.matcher(), vocabulary, healed.pending + text[cut:].encode()), text[:cut]


def test_d1_can_exclude_the_true_text(gpt2):
    assert not can_write(heal("Hello, worl", gpt2, mode="d1").matcher(), gpt2, b" worlx")
    assert can_write(heal("Hello, worl", gpt2, mode="d").matcher(), gpt2, b" worlx")


@pytest.mark.parametrize("mode", MODES)
def test_random_walks_from_any_cut_end_in_a_match(vocabulary, mode):
    rng, pattern, text = random.Random(0), r"(ab|é|日本| +1){1,3}\.", "ab  1日本."
    for cut in range(len(text)):
        healed = heal("Say " + text[:cut], vocabulary, RegexParser(pattern), prefill=text[:cut], mode=mode)
        matcher, written = healed.matcher(), b""
        while (token := rng.choice(matcher.allowed_tokens())) not in vocabulary.eos_token_ids:
            matcher.advance(token)
            written += vocabulary.pieces[token]
        assert written.startswith(healed.pending)
        assert re.fullmatch(pattern, healed.prefill + written[len(healed.pending) :].decode())


@pytest.mark.parametrize("mode", [*MODES, "r99"])
def test_the_model_is_left_some_input(gpt2, mistral, mode):
    assert heal("", gpt2, mode=mode).input_ids == []
    assert heal("", mistral, mode=mode).input_ids == heal([], mistral, mode=mode).input_ids == [1]
    for prompt in ("Hel", " worl", "a b"):
        for vocabulary in (gpt2, mistral):
            healed, ids = heal(prompt, vocabulary, mode=mode), encode(vocabulary, prompt)
            assert healed.input_ids and healed.input_ids == ids[: len(healed.input_ids)]
            assert healed.pending == spell(vocabulary, ids[len(healed.input_ids) :])
            assert healed.matcher().allowed_tokens()


@pytest.mark.parametrize("mode", [*MODES, "r99"])
def test_a_special_token_is_never_rolled_back(smollm2, mode):
    ids = heal("Hi<|im_end|>", smollm2, mode=0, special_tokens=True).input_ids
    assert ids[-1] == smollm2.special_tokens["<|im_end|>"]
    assert heal(ids, smollm2, mode=mode).input_ids == ids
    assert heal([*ids, *encode(smollm2, "Hel")], smollm2, mode=mode).input_ids[: len(ids)] == ids


def test_special_tokens_are_text_unless_asked_for(smollm2, mistral):
    assert spell(smollm2, encode(smollm2, "Hi<|im_end|>")) == b"Hi<|im_end|>"
    assert heal("<s>Hi", mistral, mode=0, special_tokens=True).input_ids.count(1) == 1


@pytest.mark.parametrize("mode", MODES)
def test_only_the_end_of_a_long_prompt_is_read(gpt2, mode):
    class Watched(Sequence):
        def __init__(self, ids):
            self.ids, self.lowest = ids, len(ids)

        def __len__(self):
            return len(self.ids)

        def __getitem__(self, index):
            if isinstance(index, int):
                self.lowest = min(self.lowest, index)
            return self.ids[index]

    ids = Watched(encode(gpt2, " Some words, [1] more.") * 15_000 + encode(gpt2, ' {"a": "worl'))
    healed = heal(ids, gpt2, mode=mode)
    assert ids.lowest > len(ids) - 300
    assert healed.input_ids == ids.ids[: len(healed.input_ids)]  # So an engine's prefix cache is hit.
    assert heal(ids, gpt2, JsonSchemaParser({"type": "object"}), mode=mode).prefill == '{"a": "worl'
    assert ids.lowest > len(ids) - 15_000


def test_ids_may_be_any_row_of_integers(gpt2):
    ids = encode(gpt2, "Hello, worl")
    for given in (tuple(ids), np.array(ids), np.array([ids]), list(np.array(ids))):
        healed = heal(given, gpt2)
        assert (healed.input_ids, healed.pending) == (ids[:2], b" worl")


def test_a_healed_prompt_serves_many_matchers_and_pickles(gpt2):
    healed = heal("Hello, worl", gpt2, RegexParser("d+"))
    first = healed.matcher().allowed_tokens()
    assert walk(healed.matcher(), [995]).can_end()
    assert healed.matcher().allowed_tokens() == first
    assert pickle.loads(pickle.dumps(healed)).matcher().allowed_tokens() == first


@pytest.mark.parametrize("mode", [2, -1, "r", "r-1", "D", None, True, 1.0, "r" + "9" * 5000])
def test_an_unknown_mode_is_refused(gpt2, mode):
    with pytest.raises(UsageError, match="unknown healing mode"):
        heal("a b", gpt2, mode=mode)


@pytest.mark.parametrize("prompt", [None, b"ab", ["a", "b"], [[1, 2], [3, 4]], [1, 2.5], "a\ud800", {"a": 1}])
def test_a_prompt_of_another_kind_is_refused(gpt2, prompt):
    with pytest.raises(UsageError, match="prompt"):
        heal(prompt, gpt2)


def test_what_is_missing_is_named(gpt2):
    with pytest.raises(UsageError, match="probabilities"):
        heal("a b", gpt2, mode="exact")
    with pytest.raises(UsageError, match="JsonSchemaParser"):
        heal("a b", gpt2, {"type": "object"})
    with pytest.raises(VocabularyError, match="encode="):
        heal("a", Vocabulary([None, b"a"], eos_token_ids=[0]))
