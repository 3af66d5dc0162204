from importlib.util import find_spec

import numpy as np
import pytest

from integrations.conformance import CONTEXT
from integrations.skipping import SkippedModule


def pytest_pycollect_makemodule(module_path, parent):
    if find_spec("llama_cpp") is None:
        problem = "llama-cpp-python is not installed; run integrations/run llamacpp"
        return SkippedModule.from_parent(parent, path=module_path, problem=problem)


@pytest.fixture(scope="session")
def load():
    from llama_cpp import Llama

    def load(path, kind=Llama, **options):
        return kind(str(path), n_threads=1, n_threads_batch=1, verbose=False, **{"n_ctx": CONTEXT} | options)

    return load


@pytest.fixture(scope="session")
def smollm2_file():
    from integrations.llamacpp import models

    return models.smollm2()


@pytest.fixture(scope="session")
def tiny_file(tmp_path_factory):
    from integrations.llamacpp import models

    return models.tiny(tmp_path_factory.mktemp("models") / "tiny.gguf")


@pytest.fixture(scope="session")
def llm(load, smollm2_file):
    return load(smollm2_file)


@pytest.fixture(scope="session")
def tiny(load, tiny_file):
    return load(tiny_file)


@pytest.fixture(scope="session")
def predicting(load, tiny_file):
    """Gives a real model whose logits are replaced by a function of its context. One serves at a time."""
    import llama_cpp

    class Predicting(llama_cpp.Llama):
        def eval(self, tokens):
            super().eval(tokens)
            logits = np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(self.ctx, -1), (self.n_vocab(),))
            logits[:] = self.predict(tuple(self.input_ids[: self.n_tokens].tolist()))

    model = load(tiny_file, Predicting)

    def predicting(predict):
        model.predict = predict
        return model

    return predicting
