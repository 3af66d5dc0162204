"""The Triton kernel against torch's path. As a program, it runs in Triton's interpreter on the CPU."""

import itertools
import warnings
from unittest import mock

import numpy as np
import torch

from lmfe_heal.masking import devices
from lmfe_heal.masking.logits import _apply_with_torch

FLOATS = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
WORDS = 70  # More than one block.


def random_bitmask(height, words=WORDS):
    """A third of the words allow all, and a third nothing."""
    generator = np.random.default_rng(0)
    mixed = generator.integers(-(2**31), 2**31, (height, words), dtype=np.int32)
    return np.choose(generator.integers(3, size=mixed.shape), [mixed, 0, -1]).astype(np.int32)


def cases(device):
    """Each is a type, the width of a (3, 2, width) tensor, the view of it to mask, a bitmask, and rows."""
    bitmask, last = random_bitmask(3), np.s_[:, 1]
    for dtype, width in itertools.product(FLOATS, [5, 2048, 32 * WORDS - 7, 32 * WORDS, 32 * WORDS + 2001]):
        yield dtype, width, last, bitmask, None
    for dtype, view in itertools.product(FLOATS, [np.s_[:, 0, 3:-2], np.s_[:, 1, ::2], np.s_[:, 1, :0]]):
        yield dtype, 2300, view, bitmask, None
    for rows in ([], [2], [2, 0, 2], torch.tensor([1], device=device)):
        yield torch.float16, 2300, last, bitmask, rows
        yield torch.float32, 2300, last, bitmask[0], rows
    yield torch.float32, 2300, np.s_[2, 1], bitmask[0], None
    yield torch.float32, 2300, last, random_bitmask(6, 2 * WORDS)[::-2, ::2], None
    yield torch.float32, 2300, last, torch.from_numpy(random_bitmask(6, 2 * WORDS)).to(device)[::2, ::2], None


def compare(device):
    """Gives the number of cases. All that lies around a view must stay as it was."""
    kernel, count = devices._kernel(), 0
    for dtype, width, view, bitmask, rows in cases(device):
        whole = torch.randn((3, 2, width), generator=torch.Generator().manual_seed(0)).to(device, dtype)
        whole[..., ::5], whole[..., 1::7] = torch.inf, torch.nan
        expected = whole.clone()
        with mock.patch.object(devices, "_suits_kernel", lambda logits: False):
            _apply_with_torch(expected[view], bitmask, rows)
        with mock.patch.object(kernel, "mask_logits", wraps=kernel.mask_logits) as launch:
            _apply_with_torch(whole[view], bitmask, rows)
        assert launch.call_count == 1 and not devices._devices_without_kernel
        torch.testing.assert_close(whole, expected, rtol=0, atol=0, equal_nan=True)
        count += 1
    return count


if __name__ == "__main__":
    warnings.simplefilter("error", UserWarning)
    devices._suits_kernel = lambda logits: True
    print(compare("cpu"))
