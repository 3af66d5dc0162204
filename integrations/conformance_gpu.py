"""What `wrap` promises on a GPU, whatever the model's weights.

The fixtures are `wrapper`, on the model in `random_folder`, and its `vocabulary`.
"""

import json
import math
import re
import warnings

import jsonschema
import pytest
import torch

from integrations import gpu
from integrations.conformance import Order
from lmfe_heal import GenerationError, Vocabulary

CODE = re.compile("(red|blue),[0-9]{3}")


@pytest.fixture(scope="module")
def random_folder(tmp_path_factory):
    return gpu.write_model(tmp_path_factory.mktemp("random-model"))


@pytest.fixture(scope="module")
def vocabulary(random_folder):
    return Vocabulary.load(random_folder)


@pytest.mark.parametrize("heal", ["auto", "exact"])
def test_a_batch_is_valid_and_healed(wrapper, heal):
    prompts = ["An order: ", '{"item": "te', 'Order {"size": "日', '{"counts": [1']
    results = wrapper.generate_batch(prompts, Order, heal=heal, max_tokens=48, on_limit="close")
    for prompt, result in zip(prompts, results, strict=True):
        jsonschema.validate(json.loads(result.text), Order.model_json_schema())
        assert (prompt + result.completion).endswith(result.text)


@pytest.mark.parametrize(
    "options", [{}, {"temperature": 5.0}, {"top_k": 5, "top_p": 0.9}, {"min_p": 0.1}], ids=str
)
def test_no_sampler_escapes_the_mask(wrapper, options):
    for result in wrapper.generate_batch(["a", "b c"], CODE, max_tokens=20, skip_forced=False, **options):
        assert CODE.fullmatch(result.value)


def test_a_row_with_no_token_left_fails_alone(wrapper, vocabulary):
    ban, patterns = {vocabulary.pieces.index(b"7"): -math.inf}, [re.compile("7"), re.compile("8")]
    failed, spared = wrapper.generate_batch(["n=", "m="], patterns, heal=0, logit_bias=ban, temperature=1.0)
    assert isinstance(failed.error, GenerationError) and spared.value == "8"


def test_confidence_trace_and_labels_agree(wrapper):
    shares = wrapper.choose("Pick:", ["1", "2"], heal=0)
    result = wrapper.generate("Pick:", {"enum": [1, 2]}, prefill="", confidence=True, trace=True, heal=0)
    assert sum(shares.values()) == pytest.approx(1) and 0 < result.fields[""].probability <= 1
    assert result.trace[0].removed_probability > 0.5


@pytest.mark.skipif(gpu.IS_REHEARSAL, reason="only a real device is waited for")
@pytest.mark.parametrize("options", [{}, {"confidence": True}], ids=str)
def test_we_wait_for_the_device_at_most_once_a_step(wrapper, options):
    def waits(steps):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                pattern = re.compile(f"[😀-😏]{{{steps // 4}}}")  # A token for each byte.
                wrapper.generate_batch(["a"] * 4, pattern, skip_forced=False, max_tokens=99, **options)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        return sum("synchroniz" in str(each.message) and "/lmfe_heal/" in each.filename for each in caught)

    waits(4)
    assert waits(40) - waits(20) <= 20
