import numpy as np
import pytest

from lmfe_heal.kernel import logits_twin

native = pytest.importorskip("lmfe_heal.kernel._native")


def random_bitmask(random, height, words):
    """Has words of each density, since the C loop treats them differently."""
    density = random.choice([0, 0.05, 0.5, 0.9, 1], (height, words, 1))
    bits = random.random((height, words, 32)) < density
    return np.packbits(bits, axis=-1, bitorder="little").view("<i4")[..., 0]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_c_equals_its_twin(dtype):
    random = np.random.default_rng(0)
    value = dtype(-np.inf).tobytes()
    for _ in range(300):
        height, words, width = random.integers(0, [4, 12, 400])
        row_step, step, word_step = random.choice([1, 1, 1, 2, -1], 3)
        view = np.s_[::row_step, random.integers(3) :: step]
        expected = random.standard_normal((height, width)).astype(dtype)
        actual = expected.copy()
        height = len(actual[view])
        bitmask = random_bitmask(random, height, words)[:, ::word_step]
        rows = random.permutation(height)[1:].astype(np.int64).tobytes() if random.random() < 0.5 else None
        logits_twin.mask_logits(expected[view], bitmask, rows, value)
        native.mask_logits(actual[view], bitmask, rows, value)
        assert np.array_equal(actual, expected)


@pytest.mark.parametrize("loops", [native, logits_twin])
def test_unaligned_logits(loops):
    logits = np.frombuffer(bytearray(1 + 4 * 64), np.float32, offset=1)
    loops.mask_logits(logits, np.array([2, -1], np.int32), None, np.float32(7).tobytes())
    assert logits.tolist() == [7, 0] + [7] * 30 + [0] * 32


@pytest.mark.parametrize("loops", [native, logits_twin])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logits": np.zeros((), np.float32)}, "dimensions"),
        ({"bitmask": np.zeros((2, 1, 2), np.int32)}, "dimensions"),
        ({"bitmask": np.zeros((2, 2), np.float32)}, "int32"),
        ({"bitmask": np.zeros((2, 2), np.dtype(np.int32).newbyteorder())}, "int32"),
        ({"bitmask": np.zeros((1, 2), np.int32)}, "a row for each"),
        ({"logits": np.zeros((2, 64), np.float16)}, "value's size"),
        ({"logits": np.zeros((2, 64), object), "value": bytes(8)}, "floats"),
        ({"logits": np.frombuffer(bytes(512), np.float32).reshape(2, 64)}, "writable"),
        ({"rows": np.array([0, 2], np.int64).tobytes()}, "out of range"),
        ({"rows": np.array([-1], np.int64).tobytes()}, "out of range"),
    ],
)
def test_bad_buffers_are_refused_before_any_write(loops, change, message):
    arguments = {
        "logits": np.zeros((2, 64), np.float32),
        "bitmask": np.zeros((2, 2), np.int32),
        "rows": None,
        "value": np.float32(7).tobytes(),
        **change,
    }
    with pytest.raises(ValueError, match=message):
        loops.mask_logits(*arguments.values())
    assert not arguments["logits"].any()
