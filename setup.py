"""Builds the C kernel. Everything else is in pyproject.toml."""

import sys
from glob import glob

from setuptools import Extension, setup

# The buffer protocol joined the stable ABI in 3.11.
STABLE_ABI = sys.version_info >= (3, 11)

setup(
    ext_modules=[
        Extension(
            "lmfe_heal.kernel._native",
            sources=sorted(glob("lmfe_heal/kernel/*.c")),
            depends=sorted(glob("lmfe_heal/kernel/*.h")),
            define_macros=[("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else [],
            py_limited_api=STABLE_ABI,
            optional=True,  # Without a compiler the Python twin serves.
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
)
