import pytest

from tests.support import sources

pytest.register_assert_rewrite("integrations.conformance", "integrations.conformance_extraction")
pytest.register_assert_rewrite("integrations.conformance_real", "integrations.conformance_structure")


@pytest.fixture(scope="session")
def model_folder():
    from huggingface_hub import snapshot_download

    return snapshot_download(sources.SMOLLM2, allow_patterns=["*.json", "model.safetensors"])
