"""`wrap`, its running batch and the logits processor, on a GPU. `scripts/gpu` runs these."""

import pytest

from integrations import gpu
from integrations.blocking import Blocking
from integrations.conformance_gpu import *  # noqa: F403
from integrations.conformance_gpu import CODE
from integrations.transformers.models import on_gpu, outputs
from lmfe_heal.integrations.transformers import TokenEnforcerLogitsProcessor, wrap

pytestmark = gpu.needs_gpu


@pytest.fixture(scope="module")
def loaded(random_folder):
    return on_gpu(random_folder)


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def wrapper(loaded, request, run):
    return Blocking(wrap(*loaded, asynchronous=request.param), run)


@pytest.mark.parametrize(
    "options", [{}, {"do_sample": True}, {"num_beams": 3}, {"min_new_tokens": 3}], ids=str
)
def test_the_processor_holds(loaded, options):
    model, tokenizer = loaded
    processor = TokenEnforcerLogitsProcessor(CODE, tokenizer)
    assert all(map(CODE.fullmatch, outputs(model, tokenizer, ["a", "b c"], processor, **options)))
