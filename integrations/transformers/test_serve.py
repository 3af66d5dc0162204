import pytest

from integrations.conformance_openai import *  # noqa: F403
from integrations.conformance_serve import *  # noqa: F403
from tests.test_docs import ROOT, blocks


@pytest.fixture(scope="module")
def served(model_folder):
    return model_folder, "transformers"


def test_the_manuals_example_runs(base_url):
    [(_, code)] = blocks(ROOT / "docs" / "servers.md", "python")
    exec(code.replace("http://127.0.0.1:8000/v1", base_url), {"__name__": "__main__"})
