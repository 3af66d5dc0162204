"""Compiles ExLlamaV2's C++ sampler from the installed wheel, once, without CUDA."""

import hashlib
import os
import subprocess
import sys
import sysconfig
import tempfile
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch
from platformdirs import user_cache_path
from torch.utils.cpp_extension import include_paths, library_paths

BINDINGS = Path(__file__).with_suffix(".cpp")
COMPILER = os.environ.get("CXX", "g++")
# The sampler includes these and uses nothing from them.
CUDA_HEADERS = ["c10/cuda/CUDAGuard.h", "ATen/cuda/CUDAContext.h", "cuda_runtime.h", "cuda_fp16.h"]


def built_folder():
    """A folder that holds the module `exllamav2_ext`. The first call takes about a minute."""
    inputs = [version("exllamav2"), torch.__version__, sys.version, BINDINGS.read_text()]
    key = hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
    module = user_cache_path("lmfe-heal-tests") / f"exllamav2-{key}" / "exllamav2_ext.so"
    if not module.exists():
        print("Compiling ExLlamaV2's sampler, once.", file=sys.stderr)
        module.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=module.parent) as scratch:
            _compile(Path(scratch)).replace(module)
    return module.parent


def _compile(scratch):
    for header in CUDA_HEADERS:
        (scratch / header).parent.mkdir(parents=True, exist_ok=True)
        (scratch / header).touch()
    engine = Path(find_spec("exllamav2").origin).parent / "exllamav2_ext"
    output = scratch / "built.so"
    subprocess.run(
        [
            COMPILER,
            *["-std=c++20", "-O1", "-w", "-shared", "-fPIC", "-o", output],
            f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
            *[f"-I{path}" for path in (scratch, engine, sysconfig.get_path("include"), *include_paths())],
            BINDINGS,
            *[engine / "cpp" / f"{name}.cpp" for name in ("sampling", "sampling_avx2", "profiling")],
            *[f"-L{path}" for path in library_paths()],
            *["-lc10", "-ltorch_cpu", "-ltorch_python"],
        ],
        check=True,
    )
    return output
