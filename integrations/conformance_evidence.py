"""Confidence and labels, on every engine. The fixtures are those of `conformance`."""

import math

import pytest
from pydantic import BaseModel

from integrations.predictors import flat, spell


class Branching:
    """After each ending of a text it has the given probabilities, by piece. None is the end token."""

    def __init__(self, vocabulary, odds):
        self.vocabulary = vocabulary
        self.odds = sorted(odds.items(), key=lambda item: -len(item[0]))

    def __call__(self, context):
        vocabulary = self.vocabulary
        text, logits = spell(vocabulary, context).decode(), flat(vocabulary, -40)
        for piece, share in next((odds for end, odds in self.odds if text.endswith(end)), {None: 1}).items():
            if piece is None:
                logits[vocabulary.eos_token_ids[0]] = math.log(share)
            else:
                token = vocabulary._tree.prefixes_of(piece.encode())[-1]
                assert vocabulary.pieces[token] == piece.encode(), f"{piece!r} is not a token"
                logits[token] = math.log(share)
        return logits


class Payment(BaseModel):
    amount: int
    currency: str = "EUR"


PAYMENT = {
    "Paid:\n": {'{"': 1},
    '{"': {"amount": 1},
    "amount": {'":': 1},
    '":': {" ": 1},
    '": ': {"4": 0.8, "5": 0.2},
    " 4": {"/": 0.9, "3": 0.06, "}": 0.04},
    " 43": {"}": 1},
}


def test_confidence_shows_what_the_mask_took(wrap_predictor, smollm2):
    sure, plain = wrap_predictor(Branching(smollm2, PAYMENT)).generate_batch(
        ["Paid:\n"] * 2, Payment, confidence=[True, False], heal=0
    )
    amount = sure.fields["/amount"]
    assert sure.value == plain.value == Payment(amount=43)
    assert (amount.probability, amount.removed_probability) == pytest.approx((0.8 * 0.6, 0.9), abs=0.01)
    assert plain.fields["/amount"].probability is None
    assert sure.fields["/currency"].is_default and plain.fields["/currency"].is_default


def test_labels_are_weighed_as_whole_texts(wrap_predictor, smollm2):
    odds = {
        "Topic:": {" refund": 0.6, " billing": 0.4},
        " refund": {"\n": 0.4, " request": 0.35, " policy": 0.25},
    }
    labels = ["refund", "refund request", "refund policy", "billing"]
    chosen = wrap_predictor(Branching(smollm2, odds)).choose("Topic: ", labels)
    assert list(chosen) == ["billing", "refund", "refund request", "refund policy"]
    assert list(chosen.values()) == pytest.approx([0.4, 0.24, 0.21, 0.15], abs=0.01)
