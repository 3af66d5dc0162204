from importlib.util import find_spec

from integrations.skipping import SkippedModule

IS_INSTALLED = find_spec("sglang") is not None
if IS_INSTALLED:
    import integrations.sglang.cpu_shim  # noqa: F401


def pytest_pycollect_makemodule(module_path, parent):
    if not IS_INSTALLED:
        problem = "SGLang is not installed; run integrations/run sglang"
        return SkippedModule.from_parent(parent, path=module_path, problem=problem)
