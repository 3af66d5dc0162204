"""Fixtures for every test folder: real vocabularies, and a disk cache that is not the user's."""

import pytest

from lmfe_heal.vocabulary import Vocabulary
from tests.support import sources


@pytest.fixture(scope="session", autouse=True)
def _temporary_disk_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LMFE_HEAL_CACHE_DIR", str(tmp_path_factory.mktemp("disk-cache")))
        patch.delenv("LMFE_HEAL_NO_CACHE", raising=False)
        yield


@pytest.fixture(scope="session")
def gpt2():
    return Vocabulary.load(sources.GPT2)


@pytest.fixture(scope="session")
def smollm2():
    return Vocabulary.load(sources.SMOLLM2)


@pytest.fixture(scope="session")
def mistral():
    return Vocabulary.load(sources.mistral_file())


@pytest.fixture(scope="session", params=["gpt2", "smollm2", "mistral"])
def vocabulary(request):
    return request.getfixturevalue(request.param)
