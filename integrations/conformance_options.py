"""Options that users bring from other engines. The fixtures are those of `conformance`."""

import re

import pytest

from lmfe_heal import UsageError

ADVICE = {
    "key_order": r"JsonSchemaParser\(schema, key_order=",
    "output_scores": "confidence=True",
    "logprobs": "trace=True",
    "response_format": "as the schema",
    "max_completion_tokens": "use max_tokens",
    "n": "generate_batch",
    "enable_thinking": "chat_template_kwargs",
    "stop_sequences": "use stop",
    "temprature": "did you mean temperature",
    "on_limt": "did you mean on_limit",
    "repeat_penalty rep_p": "did you mean rep|did you mean token_rep",
    "frobnicate": "neither",
}


def test_an_option_that_is_not_taken_names_the_right_way(scripted):
    model = scripted()
    for names, advice in ADVICE.items():
        with pytest.raises(UsageError, match=f"({names.replace(' ', '|')}) .*({advice})"):
            model.generate("a", **dict.fromkeys(names.split(), 2))
    assert model.generate("a", output_scores=False, logprobs=None).finish_reason == "stop"


def test_a_logit_bias_has_one_spelling(scripted, smollm2):
    bias = {smollm2.pieces.index(b"7"): 100}
    assert scripted("n=12").generate("n=", re.compile("[0-9]{2}"), heal=0, logit_bias=bias).value == "77"
