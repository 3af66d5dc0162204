"""As much of the path on a GPU as a CPU can show."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

from lmfe_heal.masking import devices
from tests.masking import kernel_cases

needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="Triton is not installed")


@needs_triton
def test_the_kernel_agrees_with_torch_in_tritons_interpreter():
    command, root = [sys.executable, "-m", "tests.masking.kernel_cases"], Path(__file__).parents[2]
    output = subprocess.check_output(command, cwd=root, env=os.environ | {"TRITON_INTERPRET": "1"})
    assert int(output) == len(list(kernel_cases.cases("cpu")))


@needs_triton
@pytest.mark.parametrize(("kind", "rows"), [("fp32", None), ("bf16", "*i32")])
def test_the_kernel_compiles_for_an_h100_with_wide_loads_and_stores(kind, rows, tmp_path, monkeypatch):
    import triton
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel = devices._kernel()
    names = kernel.mask_block.arg_names
    # As Triton specialises a launch on contiguous logits whose width is a multiple of 16.
    constants = {"WORDS": kernel.BLOCK_WORDS, "column_stride": 1} | ({} if rows else {"rows": None})
    types = dict.fromkeys(names, "i32") | {"logits": f"*{kind}", "bitmask": "*i32", "rows": rows}
    aligned = {(names.index(name),): [["tt.divisibility", 16]] for name in ("logits", "width", "row_stride")}
    source = triton.compiler.ASTSource(
        kernel.mask_block, types | dict.fromkeys(constants, "constexpr"), constants, aligned
    )
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32), options={"num_warps": kernel.WARPS})
    assert compiled.asm["cubin"]
    assert set(re.findall(r"st\.global\S*", compiled.asm["ptx"])) == {"st.global.v4.b32"}


def test_where_triton_fails_torch_takes_over_with_one_warning(monkeypatch):
    broken = mock.Mock(**{"mask_logits.side_effect": RuntimeError("Failed to find C compiler")})
    monkeypatch.setattr(devices, "_kernel", lambda: broken)
    monkeypatch.setattr(devices, "_suits_kernel", lambda logits: True)
    monkeypatch.setattr(devices, "_devices_without_kernel", set())
    logits = torch.zeros(1, 3)
    with pytest.warns(UserWarning, match="C compiler") as caught:
        for word in (0b011, 0b110):
            devices.mask_on_device(logits, np.int32([word]), None)
    assert logits.tolist() == [[-np.inf, 0, -np.inf]] and len(caught) == 1


def test_masks_and_rows_go_in_one_transfer_from_pinned_memory(monkeypatch):
    empty, pinned, transfers = torch.empty, [], []

    def allocate(*sizes, pin_memory, **options):
        pinned.append(pin_memory)
        return empty(*sizes, **options)

    monkeypatch.setattr(torch, "empty", allocate)
    monkeypatch.setattr(torch.Tensor, "to", lambda self, _, **options: transfers.append(options) or self)
    bitmask = kernel_cases.random_bitmask(3)
    expected = bitmask.tolist()
    sent, rows = devices.send([bitmask, np.array([2, 0])], torch.device("cuda"))
    bitmask.fill(0)
    assert (sent.tolist(), rows.tolist()) == (expected, [2, 0])
    assert (pinned, transfers) == ([True], [{"non_blocking": True}])
