"""Runs an ExLlamaV3 program without a GPU: python -m integrations.exllamav3.harness PROGRAM [ARGUMENT...]"""

import runpy
import sys

from . import obstacle, on_cpu

if problem := (__doc__ if len(sys.argv) < 2 else obstacle()):
    sys.exit(problem)
del sys.argv[0]
with on_cpu():
    runpy.run_path(sys.argv[0], run_name="__main__")
