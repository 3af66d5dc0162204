from contextlib import ExitStack

import pytest
import tenacity.nap

from lmfe_heal import Vocabulary
from tests.integrations.vllm.mock_server import serving
from tests.support.sources import SMOLLM2


@pytest.fixture
def serve(smollm2, monkeypatch):
    """Starts a mock server for a predictor. Its clients share one vocabulary, and so its caches."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("VLLM_API_KEY", raising=False)
    load = Vocabulary.load
    monkeypatch.setattr(Vocabulary, "load", lambda source: smollm2 if source == SMOLLM2 else load(source))
    with ExitStack() as stack:
        yield lambda predict: stack.enter_context(serving(smollm2, predict))


@pytest.fixture
def pauses(monkeypatch):
    """The waits between tries, which are noted and not waited."""
    noted = []
    monkeypatch.setattr(tenacity.nap, "time", type("Time", (), {"sleep": noted.append}))
    return noted
