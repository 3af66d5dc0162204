"""Runs ExLlamaV2's real tokenizer, generators and sampler on a machine with no GPU."""

import contextlib
import platform
import shutil
import sys
from importlib.util import find_spec
from unittest import mock

import torch

from . import sampler, stand_in


def obstacle():
    """Why the engine can't run on this machine, or None."""
    if find_spec("exllamav2") is None:
        return "exllamav2 is not installed"
    if torch.cuda.is_available():
        return None
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or not shutil.which(sampler.COMPILER):
        return "without a GPU, ExLlamaV2's sampler needs x86-64 Linux and g++"
    return None


def make_importable():
    """Importing the engine builds its CUDA extension, unless it finds one."""
    if not torch.cuda.is_available() and (folder := str(sampler.built_folder())) not in sys.path:
        sys.path.append(folder)


@contextlib.contextmanager
def on_cpu():
    """Within this block, ordinary ExLlamaV2 programs get the stand-in model and cache."""
    make_importable()
    with (
        mock.patch("exllamav2.ExLlamaV2", stand_in.Model),
        mock.patch("exllamav2.ExLlamaV2Cache", stand_in.Cache),
        mock.patch("exllamav2.ext.exllamav2_ext.cache_rotate", stand_in.rotate_pages, create=True),
        mock.patch("exllamav2.attn.has_flash_attn_with_paged", True),
    ):
        yield
