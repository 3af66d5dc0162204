import shutil

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from tests.support import sources


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Each test starts with an empty disk cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("LMFE_HEAL_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(scope="session")
def smollm2_json():
    return hf_hub_download(sources.SMOLLM2, "tokenizer.json")


@pytest.fixture
def smollm2_tokenizer(smollm2_json):
    return Tokenizer.from_file(smollm2_json)


@pytest.fixture
def mistral_copy(tmp_path):
    return shutil.copy(sources.mistral_file(), tmp_path / "tokenizer.model")
