"""Runs SGLang's CUDA wheel on a CPU, for tests. Import this before SGLang, or run it as its server.

The front end, scheduler, model and sampler are SGLang's own, on its plain torch paths. What is left out is
only imported, so modules that raise when they are used stand in for it.
"""

import os
import runpy
import sys
from functools import partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec

LEFT_OUT = ("sgl_kernel", "torchvision", "sglang.srt.multimodal.exact_gpu_image_preprocess")


class _Absent(type):
    def __getattr__(cls, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return _Absent(name, (), {})

    def __call__(cls, *_, **__):
        raise NotImplementedError(f"{cls.__name__} is not installed")


class _StandIns(MetaPathFinder, Loader):
    def find_spec(self, name, path, target=None):
        is_left_out = name in LEFT_OUT or name.partition(".")[0] in LEFT_OUT
        return ModuleSpec(name, self, is_package=True) if is_left_out else None

    def exec_module(self, module):
        module.__getattr__ = partial(_Absent.__getattr__, None)


# Nothing leaves this machine, and nothing listens beyond loopback.
os.environ.update(SGLANG_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo", DO_NOT_TRACK="1", no_proxy="127.0.0.1")
OPTIONS = ""
if find_spec("sgl_kernel") is None:
    OPTIONS = "--device cpu --attention-backend torch_native --sampling-backend pytorch --dtype float32"
    os.environ.update(SGLANG_USE_CPU_ENGINE="1", TORCH_COMPILE_DISABLE="1")
    from transformers.utils import is_torchvision_available

    is_torchvision_available()  # It keeps its first answer.
    sys.meta_path.insert(0, _StandIns())

if __name__ == "__main__":
    runpy.run_module("sglang.launch_server", run_name="__main__")
