"""logits.c for a GPU: unpacks the bitmask and masks the logits in one pass, with no temporary."""

from typing import Any

import triton
import triton.language as tl

BLOCK_WORDS = 64
WARPS = 4


@triton.jit  # type: ignore[untyped-decorator]
def mask_block(  # type: ignore[no-untyped-def]
    logits, bitmask, rows, width, word_count, row_stride, column_stride, bitmask_stride, WORDS: tl.constexpr
):
    """Masks one block of one row: so many words of the bitmask, each over 32 logits."""
    row = (tl.program_id(0) if rows is None else tl.load(rows + tl.program_id(0))).to(tl.int64)
    places = (tl.program_id(1) * WORDS + tl.arange(0, WORDS))[:, None]
    words = tl.load(bitmask + row * bitmask_stride + places, places < word_count, other=0)
    bits = tl.arange(0, 32)[None, :]
    columns = places * 32 + bits
    pointers = logits + row * row_stride + columns.to(tl.int64) * column_stride
    # Deciding by whole words keeps each load and store 16 bytes wide, and most words are all ones or zeros.
    is_written = (columns < width) & (words != -1)
    values = tl.load(pointers, is_written & (words != 0))
    lowest = tl.full(values.shape, -float("inf"), tl.float32).to(values.dtype)
    tl.store(pointers, tl.where((words >> bits) & 1 != 0, values, lowest), is_written)


def mask_logits(logits: Any, bitmask: Any, rows: Any) -> None:
    """All are on the current device. The bitmask's words are adjacent, and `rows` are in range, or None."""
    height, width = logits.shape
    grid = height if rows is None else rows.shape[0], -(-width // (32 * BLOCK_WORDS))
    strides = *logits.stride(), bitmask.stride(0) if bitmask.ndim == 2 else 0
    mask_block[grid](logits, bitmask, rows, width, bitmask.shape[-1], *strides, BLOCK_WORDS, num_warps=WARPS)
