import itertools
import random
from collections import Counter

import numpy as np
import pytest

from lmfe_heal import GenerationError, LimitError, RegexParser, Vocabulary, heal
from lmfe_heal.healing.exact import Weighing
from tests.healing.support import ALPHABET, covering_of, encode, spell, tiny_bpe


def tiny_model(vocabulary, ids):
    """Next-token probabilities that depend on the whole context."""
    weights = np.exp(np.random.default_rng(list(ids)).normal(size=len(vocabulary)))
    return weights / weights.sum()


def chance(vocabulary, ids):
    return np.prod([tiny_model(vocabulary, ids[:at])[ids[at]] for at in range(1, len(ids))])


def logits_for(weighing, healed, vocabulary):
    # Logits are log probabilities only up to a constant.
    return [np.log(tiny_model(vocabulary, (*healed.input_ids, *path))) + len(path) for path in weighing.paths]


def normalised(weights):
    return {key: weight / sum(weights.values()) for key, weight in weights.items()}


@pytest.mark.parametrize("pattern", [None, "[ls]*"])
@pytest.mark.parametrize("prompt", ["a lla", "a la  ", "a all'l"])
def test_draws_follow_the_model_conditioned_on_the_text(prompt, pattern):
    vocabulary, parser = tiny_bpe("gpt2"), pattern and RegexParser(pattern)
    endings = ("".join(letters) for size in range(5) for letters in itertools.product(ALPHABET, repeat=size))
    sequences = {covering_of(vocabulary, encode(vocabulary, prompt + end), len(prompt)) for end in endings}
    suited = [
        ids
        for ids in sequences
        if not parser or parser.matches(spell(vocabulary, ids)[len(prompt) :].decode())
    ]
    expected = normalised({ids: chance(vocabulary, ids) for ids in suited})

    healed = heal(prompt, vocabulary, parser, mode="cover")
    weighing, rng, drawn = Weighing(healed), random.Random(0), Counter()
    logits = logits_for(weighing, healed, vocabulary)
    weights = normalised({path: np.exp(weight) for path, weight in weighing.log_weights(logits).items()})
    for path, weight in weights.items():
        mass = sum(share for ids, share in expected.items() if ids[:-1] == (*healed.input_ids, *path))
        assert weight == pytest.approx(mass)
    for _ in range(1000):
        chosen = weighing.choose(logits, rng)
        assert spell(vocabulary, chosen.input_ids) + chosen.pending == prompt.encode()
        allowed = chosen.matcher().allowed_tokens()
        [leaf] = rng.choices(allowed, tiny_model(vocabulary, chosen.input_ids)[allowed])
        drawn[(*chosen.input_ids, leaf)] += 1
    assert drawn.keys() <= expected.keys()
    assert all(abs(drawn[ids] / 1000 - share) < 0.05 for ids, share in expected.items())
    assert weighing.choose(logits, None).input_ids == list(max(expected, key=expected.get)[:-1])


def test_a_bare_piece_list_weighs_every_spelling():
    vocabulary = Vocabulary([None, b"x", b"a", b"b", b"ab", b"ba", b"aba"], eos_token_ids=[0])
    healed = heal([1, 4], vocabulary, mode="cover")
    weighing = Weighing(healed)
    weights = weighing.log_weights(logits_for(weighing, healed, vocabulary))
    assert np.exp(weights[()]) == pytest.approx(chance(vocabulary, (1, 4)) + chance(vocabulary, (1, 6)))
    assert np.exp(weights[2,]) == pytest.approx(chance(vocabulary, (1, 2, 3)) + chance(vocabulary, (1, 2, 5)))
    with pytest.raises(LimitError, match="cover"):
        Weighing(heal([1] + [4] * 20, vocabulary, mode="cover"))


def test_no_pass_is_spent_where_there_is_no_choice(gpt2):
    for prompt in ("", "It is "):
        weighing = Weighing(heal(prompt, gpt2, mode="cover"))
        assert weighing.paths == []
        assert weighing.choose([], None).mode == "exact"


def test_broken_logits_are_a_fault(gpt2):
    weighing = Weighing(heal("Hello, worl", gpt2, mode="cover"))
    with pytest.raises(GenerationError):
        weighing.choose([np.full(len(gpt2), np.nan) for _ in weighing.paths], None)
