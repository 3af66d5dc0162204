import pytest

from integrations.conformance_serve import *  # noqa: F403


@pytest.fixture(scope="module")
def served(smollm2_file):
    return str(smollm2_file), "llamacpp"
