import pytest

from integrations.conformance_jobs import *  # noqa: F403
from integrations.conformance_serve import *  # noqa: F403
from integrations.exllamav3 import harness


@pytest.fixture(scope="module")
def served(model_folder):
    with harness.on_cpu():
        yield model_folder, "exllamav3"


@pytest.fixture
def blocking(make_generator):
    from lmfe_heal.integrations.exllamav3 import wrap

    def make(predict):
        generator = make_generator("sync", predict)
        return wrap(generator), generator.model

    return make
