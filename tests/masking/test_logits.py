import subprocess
import sys

import numpy as np
import pytest
import torch

from lmfe_heal import Matcher, RegexParser, Vocabulary, apply_bitmask, fill_bitmasks
from lmfe_heal.errors import UsageError
from lmfe_heal.masking.logits import _apply_with_torch

FLOATS = [torch.float32, torch.float16, torch.bfloat16, torch.float64]


def apply_as_on_a_device(logits, bitmask, *, rows=None):
    _apply_with_torch(logits, bitmask, rows)


@pytest.fixture(params=[apply_bitmask, apply_as_on_a_device])
def apply(request):
    return request.param


def random_bitmask(height, words):
    return np.random.default_rng(0).integers(-(2**31), 2**31, (height, words), dtype=np.int32)


def random_logits(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype)


def masked(logits, bitmask, rows=None):
    expected = logits.detach().clone()
    for row in range(len(logits)) if rows is None else rows:
        words = bitmask[row].tolist()
        for token in range(logits.shape[1]):
            if token // 32 >= len(words) or not words[token // 32] >> token % 32 & 1:
                expected[row, token] = -np.inf
    return expected


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("width", [5, 64, 90, 96, 130])
@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_masks_logits_of_any_width(apply, dtype, width, convert):
    logits, bitmask = random_logits(3, width, dtype=dtype), random_bitmask(3, 3)
    expected = masked(logits, bitmask)
    apply(logits, convert(bitmask))
    assert torch.equal(logits, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64])
def test_masks_numpy_logits(dtype):
    logits, bitmask = random_logits(3, 100, dtype=dtype), random_bitmask(3, 3)
    expected = masked(logits, bitmask)
    apply_bitmask(logits.numpy(), torch.from_numpy(bitmask))
    assert torch.equal(logits, expected)


@pytest.mark.parametrize(
    "rows", [[], [3, 0], [1, 1], range(1, 3), np.array([2], np.int32), torch.tensor([2])]
)
def test_other_rows_are_untouched_even_past_the_bitmask(apply, rows):
    logits, bitmask = random_logits(4, 100), random_bitmask(4, 3)
    expected = masked(logits, bitmask, rows)
    apply(logits, bitmask, rows=rows)
    assert torch.equal(logits, expected)


@pytest.mark.parametrize("bitmask_shape", [(3,), (1, 3)])
def test_one_row(apply, bitmask_shape):
    logits, bitmask = random_logits(1, 100), random_bitmask(1, 3)
    expected = masked(logits, bitmask)
    apply(logits[0], bitmask.reshape(bitmask_shape))
    assert torch.equal(logits, expected)


def test_a_flat_bitmask_serves_every_row(apply):
    logits, bitmask = random_logits(4, 100), random_bitmask(1, 3)
    expected = masked(logits, bitmask.repeat(4, axis=0), [1, 2])
    apply(logits, bitmask[0], rows=[1, 2])
    assert torch.equal(logits, expected)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("view", [np.s_[:, -1, :], np.s_[:, 0, 1:70], np.s_[:, 1, ::2]])
def test_a_view_is_masked_and_nothing_around_it(apply, dtype, view):
    whole, bitmask = random_logits(3, 2, 130, dtype=dtype), random_bitmask(6, 6)[::-2, ::2]
    expected = whole.clone()
    expected[view] = masked(whole[view], bitmask)
    apply(whole[view], bitmask)
    assert torch.equal(whole, expected)


def test_a_forbidden_nan_or_infinity_is_masked(apply):
    logits = torch.tensor([np.nan, np.inf, np.inf, 1.0])
    apply(logits, np.array([0b1100], np.int32))
    assert logits.tolist() == [-np.inf, -np.inf, np.inf, 1.0]


def test_gradients_reach_only_allowed_tokens():
    weights = torch.ones(4, requires_grad=True)
    logits = weights * 2
    apply_bitmask(logits, np.array([0b0101], np.int32))
    logits.backward(torch.ones(4))
    assert weights.grad.tolist() == [2, 0, 2, 0]


@pytest.mark.parametrize("rows", [None, [1], torch.tensor([1], device="meta")])
def test_nothing_is_read_back_from_a_device(rows):
    # Tensors on the meta device hold no data, so reading one raises.
    logits = torch.empty((2, 100), device="meta")
    apply_bitmask(logits, random_bitmask(2, 3), rows=rows)
    assert logits._version == 1


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(
    ("shape", "dtype", "bitmask", "rows", "message"),
    [
        ((2, 64), torch.int16, random_bitmask(2, 2), None, "must be floats"),
        ((2, 64), torch.float32, random_bitmask(1, 2), None, "a row for each"),
        ((2, 1, 64), torch.float32, random_bitmask(2, 2), None, "dimensions"),
        ((2, 64), torch.float32, np.zeros((2, 2), np.int64), None, "int32, not int64"),
        ((2, 64), torch.float32, [[0, 0], [0, 0]], None, "int32, not list"),
        ((2, 64), torch.float32, random_bitmask(2, 2), [0, 2], "from 0 to 1"),
        ((2, 64), torch.float32, random_bitmask(2, 2), [-1], "from 0 to 1"),
        ((2, 64), torch.float32, random_bitmask(2, 2), [True, False], "row numbers"),
    ],
)
def test_bad_arguments_are_refused(device, shape, dtype, bitmask, rows, message):
    with pytest.raises(UsageError, match=message):
        apply_bitmask(torch.zeros(shape, dtype=dtype, device=device), bitmask, rows=rows)


def test_rows_that_share_memory_are_refused():
    with pytest.raises(UsageError, match="expanded"):
        apply_bitmask(torch.zeros(64).expand(2, 64), random_bitmask(2, 2))


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_fills_a_row_for_each_matcher(convert):
    vocabulary = Vocabulary([b"a", b"b", b"ab", None], eos_token_ids=[3])
    matchers = [Matcher(RegexParser("ab"), vocabulary), None, Matcher(RegexParser("b?"), vocabulary)]
    bitmask = convert(random_bitmask(3, 2))
    fill_bitmasks(matchers, bitmask)
    assert bitmask.tolist() == [[0b0101, 0], [-1, -1], [0b1010, 0]]
    with pytest.raises(UsageError, match="2 matchers need a row each"):
        fill_bitmasks(matchers[:2], bitmask)


def test_fills_a_bitmask_on_a_device():
    bitmask = torch.empty((2, 3), dtype=torch.int32, device="meta")
    fill_bitmasks([None, None], bitmask)
    assert bitmask._version == 1


def test_numpy_needs_no_torch():
    program = (
        "import sys, numpy, lmfe_heal\n"
        "bitmask = numpy.zeros((1, 1), 'int32')\n"
        "lmfe_heal.fill_bitmasks([None], bitmask)\n"
        "lmfe_heal.apply_bitmask(numpy.zeros(4), bitmask)\n"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
