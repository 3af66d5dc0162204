"""The adapter's path for logits on a device, with a tensor that plays one and counts what is read from it."""

import math
import re
import sys

import pytest
import torch

from integrations.transformers.models import outputs, random_model, tuning
from lmfe_heal import GenerationError
from lmfe_heal.integrations.transformers import TokenEnforcerLogitsProcessor, wrap
from lmfe_heal.masking.devices import Readback

DIGITS = re.compile("[0-9]{6}")
READS = {"cpu", "item", "tolist", "numpy", "__bool__", "__float__", "__int__", "__index__", "nonzero"}


class Remote(torch.Tensor):
    """Its reads are those of our own code: transformers has some too."""

    is_cpu = False
    reads = 0

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), options=None):
        result = super().__torch_function__(function, types, arguments, options)
        if getattr(function, "__name__", "") in READS:
            cls.reads += "lmfe_heal" in sys._getframe(1).f_code.co_filename
            return result.as_subclass(torch.Tensor) if isinstance(result, cls) else result
        return result


@pytest.fixture
def model(monkeypatch):
    start = Readback.__init__

    def queue(self, values):
        """On CUDA this copy does not wait, and has arrived with the next read."""
        start(self, values.cpu().clone() if isinstance(values, Remote) else values)

    monkeypatch.setattr(Readback, "__init__", queue)
    monkeypatch.setattr(Remote, "reads", 0)
    model = random_model()
    model.lm_head.register_forward_hook(lambda module, inputs, logits: logits.as_subclass(Remote))
    return model


@pytest.mark.parametrize(
    "options", [{}, {"confidence": True}, {"trace": True}, {"on_limit": "close", "max_tokens": 6}], ids=str
)
def test_wrap_reads_once_a_step_and_writes_the_same(model, tokenizer, options):
    prompts, options = ["a", "b c", "d"], options | {"heal": 0}
    texts = [result.value for result in wrap(model, tokenizer).generate_batch(prompts, DIGITS, **options)]
    assert Remote.reads == 6
    on_host = wrap(random_model(), tokenizer).generate_batch(prompts, DIGITS, **options)
    assert texts == [result.value for result in on_host]


@pytest.mark.parametrize("score", [-math.inf, math.nan])
def test_a_row_with_no_token_left_fails_alone(model, tokenizer, score):
    spoil = tuning(lambda ids, scores: ids.shape[1] == 3 and scores[0].fill_(score))
    options = {"logits_processor": [spoil], "temperature": 1.0, "heal": 0}
    failed, spared = wrap(model, tokenizer).generate_batch(["a", "b"], DIGITS, **options)
    assert isinstance(failed.error, GenerationError) and len(failed.text) == 2
    assert DIGITS.fullmatch(spared.value)


def test_the_processor_reads_once_a_step_and_still_sees_a_ban(model, tokenizer):
    processor, prompts = TokenEnforcerLogitsProcessor(DIGITS, tokenizer), ["a", "b c", "d"]
    assert outputs(model, tokenizer, prompts, processor) == outputs(
        random_model(), tokenizer, prompts, processor
    )
    assert 0 < Remote.reads <= 7
    with pytest.raises(GenerationError, match="ban"):
        outputs(model, tokenizer, prompts, processor, suppress_tokens=tokenizer.encode("0123456789"))
