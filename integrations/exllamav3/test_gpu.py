"""The unmodified engine: its own model, cache, fused sampler and CUDA extension. `scripts/gpu` runs these."""

import pytest

from integrations import gpu
from integrations.conformance_gpu import *  # noqa: F403
from integrations.conformance_gpu import CODE
from integrations.exllamav3.generators import build, complete, on_gpu, wrapped
from lmfe_heal.integrations.exllamav3 import ExLlamaV3TokenEnforcerFilter

pytestmark = gpu.needs_gpu


@pytest.fixture(scope="module")
def loaded(random_folder):
    with on_gpu(random_folder) as parts:
        yield parts


@pytest.fixture
def generator(kind, loaded, run):
    return run(build(kind, *loaded))


@pytest.fixture
def wrapper(generator, run):
    return wrapped(generator, run)


@pytest.mark.skipif(gpu.IS_REHEARSAL, reason="penalties need CUDA")
def test_penalties_do_not_escape_the_mask(wrapper):
    assert CODE.fullmatch(wrapper.generate("a", CODE, rep_p=1.2, pres_p=0.5, min_p=0.1).value)


def test_the_filter_holds_and_is_reused(generator, run, loaded):
    filters = [ExLlamaV3TokenEnforcerFilter(CODE, loaded[2])]
    for prompt in ("The sky is ", "Two and two make "):
        assert CODE.fullmatch(run(complete(generator, prompt, filters=filters)))
