"""The unmodified engine: its own model, cache and CUDA extension. `scripts/gpu` runs these."""

import pytest
from exllamav2 import attn

from integrations import gpu
from integrations.conformance_gpu import *  # noqa: F403
from integrations.conformance_gpu import CODE
from integrations.exllamav2.generators import build, complete, on_gpu, wrapped
from lmfe_heal import RegexParser
from lmfe_heal.integrations.exllamav2 import ExLlamaV2TokenEnforcerFilter

pytestmark = gpu.needs_gpu


@pytest.fixture(scope="module")
def loaded(random_folder):
    with on_gpu(random_folder) as parts:
        yield parts


@pytest.fixture
def generator(kind, loaded, run):
    if kind == "dynamic" and not attn.has_flash_attn_with_paged:
        pytest.skip("paged attention needs flash-attn")
    is_unpaged = kind == "async" and not attn.has_flash_attn_with_paged
    return run(build(kind, *loaded, **({"paged": False, "max_batch_size": 1} if is_unpaged else {})))


@pytest.fixture
def wrapper(generator, run):
    return wrapped(generator, run)


def test_the_filter_holds_and_is_reused(generator, run, loaded):
    filters = [ExLlamaV2TokenEnforcerFilter(RegexParser(CODE), loaded[2])]
    for prompt in ("The sky is ", "Two and two make "):
        assert CODE.fullmatch(run(complete(generator, prompt, filters=filters)))
