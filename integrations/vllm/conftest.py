from importlib import import_module
from importlib.util import find_spec

import pytest

IS_INSTALLED = find_spec("vllm") is not None
if IS_INSTALLED:
    from integrations.vllm import engines

    # The shim must choose Triton's interpreter before anything imports Triton.
    import_module("vllm.platforms").current_platform.is_cpu()


def pytest_pycollect_makemodule(module_path, parent):
    if not IS_INSTALLED:
        return SkippedModule.from_parent(parent, path=module_path)


class SkippedModule(pytest.Module):
    def collect(self):
        pytest.skip("vLLM is not installed; run integrations/run vllm")


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory, model_folder):
    return engines.write_tiny_model(tmp_path_factory.mktemp("tiny"), model_folder)


@pytest.fixture(scope="session")
def tiny(tiny_folder):
    return engines.start(tiny_folder)
