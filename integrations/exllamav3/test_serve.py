import pytest

from integrations.conformance_serve import *  # noqa: F403
from integrations.exllamav3 import harness


@pytest.fixture(scope="module")
def served(model_folder):
    with harness.on_cpu():
        yield model_folder, "exllamav3"
