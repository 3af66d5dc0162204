import pytest

from integrations.conformance import CONTEXT
from integrations.exllamav2 import harness
from integrations.skipping import SkippedModule

if harness.obstacle() is None:
    harness.make_importable()


def pytest_pycollect_makemodule(module_path, parent):
    if problem := harness.obstacle():
        return SkippedModule.from_parent(parent, path=module_path, problem=problem)


@pytest.fixture(scope="session")
def config(model_folder):
    from exllamav2 import ExLlamaV2Config

    return ExLlamaV2Config(model_folder)


@pytest.fixture(scope="session")
def tokenizer(config):
    from exllamav2 import ExLlamaV2Tokenizer

    return ExLlamaV2Tokenizer(config)


@pytest.fixture(params=["dynamic", "unpaged", "async", "streaming", "base"])
def kind(request):
    return request.param


@pytest.fixture
def make_generator(config, tokenizer, run):
    """A real generator over the stand-in model. Without `predict`, SmolLM2 gives the logits."""
    from integrations.exllamav2.generators import build

    def make(kind, predict=None, **options):
        model = harness.stand_in.Model(config, predict)
        cache = harness.stand_in.Cache(model, max_seq_len=CONTEXT)
        return run(build(kind, model, cache, tokenizer, **options))

    with harness.on_cpu():
        yield make
