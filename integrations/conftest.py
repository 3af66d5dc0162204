import asyncio

import pytest

from tests.support import sources

pytest.register_assert_rewrite("integrations.conformance", "integrations.conformance_extraction")
pytest.register_assert_rewrite("integrations.conformance_real", "integrations.conformance_structure")
pytest.register_assert_rewrite("integrations.conformance_safety", "integrations.conformance_evidence")
pytest.register_assert_rewrite("integrations.conformance_options", "integrations.conformance_gpu")
pytest.register_assert_rewrite("integrations.conformance_openai", "integrations.conformance_serve")
pytest.register_assert_rewrite("integrations.conformance_jobs")


@pytest.fixture(scope="session")
def model_folder():
    from huggingface_hub import snapshot_download

    return snapshot_download(sources.SMOLLM2, allow_patterns=["*.json", "model.safetensors"])


@pytest.fixture
def run():
    """Runs coroutines, all on one loop."""
    loop = asyncio.new_event_loop()
    yield loop.run_until_complete
    for task in asyncio.all_tasks(loop):
        task.cancel()
    loop.run_until_complete(asyncio.sleep(0))
    loop.close()
