"""Runs ExLlamaV3's real tokenizer, generators, jobs, filters and samplers on a machine with no GPU."""

import contextlib
import sys
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from unittest import mock

import torch

from . import kernels, stand_in


def obstacle():
    """Why the engine can't run on this machine, or None."""
    return None if find_spec("exllamav3") else "exllamav3 is not installed"


class _Extension(ModuleType):
    """The engine takes many kernels by name as it is imported. To call one that has no twin is an error."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(kernels, name, None) or mock.Mock(
            side_effect=NotImplementedError(f"{name} needs CUDA")
        )


def make_importable():
    """Importing the engine builds its CUDA extension, unless it finds one, and defines Triton kernels."""
    if torch.cuda.is_available() or "exllamav3" in sys.modules:
        return
    name = "exllamav3_ext"
    sys.modules[name] = extension = _Extension(name)
    extension.__spec__ = ModuleSpec(name, loader=object(), origin=name + EXTENSION_SUFFIXES[0])
    # Triton is a gigabyte, and nothing of it runs here. Other packages must not take it for installed.
    absent = [] if "triton" in sys.modules else ["triton", "triton.language"]
    sys.modules.update({name: mock.MagicMock() for name in absent})
    try:
        import_module("exllamav3.architecture.architectures")  # `Config` would import these later.
    finally:
        for name in absent:
            del sys.modules[name]


def _unpinned(make):
    return lambda *sizes, pin_memory=False, **options: make(*sizes, **options)


@contextlib.contextmanager
def on_cpu():
    """Within this block, ordinary ExLlamaV3 programs get the stand-in model and cache."""
    make_importable()
    with (
        mock.patch("exllamav3.Model", stand_in.Model),
        mock.patch("exllamav3.Cache", stand_in.Cache),
        # As EXL3_FUSED_SAMPLER=0 does: the samplers then run step by step, in the engine's own Python.
        mock.patch("exllamav3.generator.sampler.custom.fused_sampler_enable", False),
        mock.patch("torch.empty", _unpinned(torch.empty)),
        mock.patch("torch.zeros", _unpinned(torch.zeros)),
        # 1.6 waits for the device, and 1.7 for its stream.
        mock.patch("torch.cuda.synchronize"),
        mock.patch("torch.cuda.current_stream"),
    ):
        yield
