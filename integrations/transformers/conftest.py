import pytest


@pytest.fixture(scope="session")
def tokenizer(model_folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(model_folder, padding_side="left")


@pytest.fixture(scope="session")
def real_model(model_folder):
    from integrations.real_model import load

    return load(model_folder)
