"""`choose`, against scoring each label by itself."""

import numpy as np
import pytest

from integrations.conformance_evidence import Branching
from integrations.plain_engine import plain
from integrations.predictors import Noisy, flat
from lmfe_heal import GenerationError, UsageError

LABELS = ["refund", "refund request", "refunds", "re", "billing", "日本語", "<|im_end|>", "12", "a.b", "a"]


def scored_separately(predict, vocabulary, sequences, ends):
    """The probability of every token but the first, and then of an end that is no other label's token."""
    scores = []
    for ids in sequences:
        others = {other[len(ids)] for other in sequences if other[: len(ids)] == ids and other != ids}
        score = 0
        for size, tokens in enumerate([*([token] for token in ids[1:]), list(ends - others)], 1):
            weights = np.exp(predict(tuple(ids[:size])).astype(float))
            score += np.log(weights[tokens].sum() / weights.sum())
        scores.append(score)
    return np.array(scores) - np.logaddexp.reduce(scores)


@pytest.mark.parametrize(
    "prompt", ["The topic: ", "The topic:\n", "The topic is pre", 'Topic = "', "Topic 日"]
)
def test_a_label_has_the_probability_of_its_text_after_the_prompt(smollm2, prompt):
    predict, signs = (
        Noisy(smollm2),
        tuple(sign.encode() for sign in "\n\r.,;:!?\"'`)]}<|。，、；：！？」』）”»।؟،"),
    )
    ends = {token for token, piece in enumerate(smollm2.pieces) if piece and piece.startswith(signs)}
    sequences = [smollm2._encoder.encode(prompt + label) for label in LABELS]
    expected = scored_separately(predict, smollm2, sequences, ends | set(smollm2.eos_token_ids))
    chosen = plain(smollm2, predict).choose(prompt, LABELS)
    assert np.log([chosen[label] for label in LABELS]) == pytest.approx(expected, abs=1e-4)
    assert list(chosen.values()) == sorted(chosen.values(), reverse=True)
    assert plain(smollm2, predict).choose(smollm2._encoder.encode(prompt), LABELS) == chosen


def test_in_a_chat_a_label_is_the_whole_reply(smollm2):
    predict, encoder = Noisy(smollm2), smollm2._encoder
    start = encoder.encode_special("<|im_start|>Hi<|im_end|><|im_start|>")
    sequences = [start + encoder.encode(label) for label in LABELS]
    expected = scored_separately(predict, smollm2, sequences, set(smollm2.eos_token_ids))
    chosen = plain(smollm2, predict).choose([{"role": "user", "content": "Hi"}], LABELS)
    assert np.log([chosen[label] for label in LABELS]) == pytest.approx(expected, abs=1e-4)


def test_a_word_that_only_starts_with_a_label_is_not_that_label(smollm2):
    predict = Branching(smollm2, {":": {" no": 0.8, " yes": 0.2}, " no": {"on": 0.875, ".": 0.125}})
    assert plain(smollm2, predict).choose("Go: ", ("no", "yes")) == pytest.approx({"yes": 2 / 3, "no": 1 / 3})
    assert plain(smollm2, predict).choose("Go: ", ["no"]) == {"no": 1}


@pytest.mark.parametrize("labels", ["yes", [], ["a", "a"], ["a", ""], ["a", 1], None, ["\ud800"]])
def test_bad_labels_are_refused(smollm2, labels):
    with pytest.raises(UsageError, match="label"):
        plain(smollm2, None).choose("Go: ", labels)


def test_a_sampler_setting_or_a_broken_model_raises(smollm2):
    with pytest.raises(UsageError, match="takes no temperature"):
        plain(smollm2, None).choose("Go: ", ["a"], temperature=1)
    with pytest.raises(GenerationError, match="NaN"):
        plain(smollm2, lambda _: flat(smollm2, np.nan)).choose("Go: ", ["a", "b"])
