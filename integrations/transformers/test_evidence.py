"""Confidence and labels on a real model, against one plain forward pass over the whole text."""

import re

import numpy as np
import pytest
import torch

from integrations.conformance import Person
from lmfe_heal import JsonSchemaParser, Matcher
from lmfe_heal.integrations.transformers import wrap


@torch.inference_mode()
def probabilities(model, ids):
    """Row i is for the token after the first i + 1."""
    return model(torch.tensor([ids])).logits[0].double().softmax(1).numpy()


def test_a_values_numbers_are_those_of_the_whole_vocabulary(real_model, tokenizer, smollm2):
    prompt = 'Tom, 1990: {"name": "Tom", "born": 1990}\nAda Byron, 18/15: {"name":'
    result = wrap(real_model, tokenizer).generate(prompt, Person, confidence=True, trace=True, heal=0)
    assert re.fullmatch(r' "[A-Za-z ]+", "born": \d+\}', result.completion)
    start, written = tokenizer.encode(prompt), [step.token_id for step in result.trace]
    rows = probabilities(real_model, start + written)[len(start) - 1 :]
    matcher = Matcher(JsonSchemaParser(Person), smollm2)
    for token in tokenizer.encode('{"name":'):
        matcher.advance(token)

    def matching(pattern):
        return np.array([bool(piece and re.match(pattern, piece)) for piece in smollm2.pieces])

    expected, pointer = {"/name": [1, 1], "/born": [1, 1]}, "/name"
    for step, row in zip(result.trace, rows, strict=False):
        allowed = np.isin(np.arange(len(row)), matcher.allowed_tokens())
        matcher.advance(step.token_id)
        same, ignored = np.arange(len(row)) == step.token_id, np.zeros(len(row), bool)
        if pointer is None:
            if step.piece != b" ":
                continue
            pointer, same = "/born", matching(rb"\s+\Z")
        elif step is result.trace[0]:
            same, ignored = matching(rb'\s*"\Z'), matching(rb"\s+\Z")
        elif step.piece in (b'",', b"}"):
            same = matching(rb'"' if pointer == "/name" else rb"[\s\]}]|,.")
        expected[pointer][0] *= row[same & allowed].sum() / row[allowed & ~ignored].sum()
        expected[pointer][1] *= 1 - row[~(allowed | same | ignored)].sum()
        pointer = None if step.piece == b'",' else pointer
    for pointer, (probability, kept) in expected.items():
        field = result.fields[pointer]
        assert 0.02 < probability < 0.98
        assert (field.probability, field.removed_probability) == pytest.approx(
            (probability, 1 - kept), abs=0.005
        )


def test_labels_score_as_each_does_by_itself_and_the_prompt_is_read_once(real_model, tokenizer):
    messages = [{"role": "user", "content": "Which city has Central Park? Give only its name."}]
    prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    labels, size, scores = ["New York", "New York City", "Newark", "Paris"], len(tokenizer.encode(prompt)), []
    for label in labels:
        ids = [*tokenizer.encode(prompt + label), tokenizer.eos_token_id]
        rows = probabilities(real_model, ids)
        scores.append(np.prod([rows[index - 1, ids[index]] for index in range(size, len(ids))]))

    read = []
    with real_model.get_input_embeddings().register_forward_hook(
        lambda _, ids, __: read.append(ids[0].numel())
    ):
        chosen = wrap(real_model, tokenizer).choose(messages, labels)
    assert [chosen[label] for label in labels] == pytest.approx(np.array(scores) / sum(scores), rel=1e-3)
    assert size <= sum(read) < size + 15
