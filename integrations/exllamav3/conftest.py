import pytest

from integrations.conformance import CONTEXT
from integrations.exllamav3 import harness
from integrations.skipping import SkippedModule

if harness.obstacle() is None:
    harness.make_importable()


def pytest_pycollect_makemodule(module_path, parent):
    if problem := harness.obstacle():
        return SkippedModule.from_parent(parent, path=module_path, problem=problem)


@pytest.fixture(scope="session")
def config(model_folder):
    from exllamav3 import Config

    return Config.from_directory(model_folder)


@pytest.fixture(scope="session")
def tokenizer(config):
    from exllamav3 import Tokenizer

    return Tokenizer.from_config(config)


@pytest.fixture(params=["sync", "async"])
def kind(request):
    return request.param


@pytest.fixture
def make_generator(config, tokenizer, run):
    """A real generator over the stand-in model. Without `predict`, SmolLM2 gives the logits."""
    from integrations.exllamav3.generators import build

    def make(kind, predict=None, **options):
        model = harness.stand_in.Model(config, predict)
        return run(build(kind, model, harness.stand_in.Cache(model, CONTEXT), tokenizer, **options))

    with harness.on_cpu():
        yield make
