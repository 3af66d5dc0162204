"""Masking on a real GPU. `scripts/gpu` runs it."""

import numpy as np
import pytest
import torch

from lmfe_heal import apply_bitmask
from lmfe_heal.masking.devices import Readback
from tests.masking import kernel_cases

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_the_kernel_agrees_with_torch():
    assert kernel_cases.compare("cuda") == len(list(kernel_cases.cases("cuda")))


def test_a_large_batch_agrees_with_the_cpu_with_no_wait_and_no_temporary():
    expected, bitmask = torch.randn(256, 128256).half(), kernel_cases.random_bitmask(256, 4008)
    logits, rows = expected.cuda(), range(0, 256, 3)
    apply_bitmask(expected, bitmask, rows=rows)
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.set_sync_debug_mode("error")
    try:
        apply_bitmask(logits, bitmask, rows=rows)
        bitmask.fill(0)
        extra = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
        result = Readback(logits)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert np.array_equal(result.wait(), expected.numpy())
    assert extra < 2 * bitmask.nbytes
