"""logits.c for a GPU. One pass over the logits masks them, weighs them, or does both."""

from typing import Any

import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def _add_exponentials(best, total, values):  # type: ignore[no-untyped-def]
    """Takes more values into a sum of exponentials, which is kept relative to the highest so far."""
    new_best = tl.maximum(best, tl.max(values))
    shift = _finite_or_zero(new_best)
    return new_best, total * tl.exp(best - shift) + tl.sum(tl.exp(values - shift))


@triton.jit  # type: ignore[untyped-decorator]
def _finite_or_zero(value):  # type: ignore[no-untyped-def]
    return tl.where(tl.abs(value) < float("inf"), value, 0.0)


@triton.jit  # type: ignore[untyped-decorator]
def mask_and_weigh(  # type: ignore[no-untyped-def]
    logits,
    bitmask,
    rows,
    weights,
    width,
    word_count,
    row_stride,
    column_stride,
    bitmask_stride,
    MASKS: tl.constexpr,
    WORDS: tl.constexpr,
    BLOCKS: tl.constexpr,
):
    """A program takes BLOCKS blocks of one row. A block is WORDS words of the mask, each over 32 logits."""
    row = (tl.program_id(0) if rows is None else tl.load(rows + tl.program_id(0))).to(tl.int64)
    bits = tl.arange(0, 32)[None, :]
    best = best_allowed = tl.full((), -float("inf"), tl.float32)
    total = total_allowed = tl.zeros((), tl.float32)
    for block in range(BLOCKS):
        places = ((tl.program_id(1) * BLOCKS + block) * WORDS + tl.arange(0, WORDS))[:, None]
        words = tl.load(bitmask + row * bitmask_stride + places, places < word_count, other=0)
        is_allowed = (words >> bits) & 1 != 0
        columns = places * 32 + bits
        pointers = logits + row * row_stride + columns.to(tl.int64) * column_stride
        # Deciding by whole words keeps loads and stores 16 bytes wide. To mask, only a mixed word is read.
        is_inside = columns < width
        is_read = is_inside & (words != 0) & (words != -1) if weights is None else is_inside
        values = tl.load(pointers, is_read, other=-float("inf"))
        masked = tl.where(is_allowed, values, -float("inf"))
        if MASKS:
            tl.store(pointers, masked, is_inside & (words != -1))
        if weights is not None:
            best, total = _add_exponentials(best, total, values.to(tl.float32))
            best_allowed, total_allowed = _add_exponentials(
                best_allowed, total_allowed, masked.to(tl.float32)
            )
    if weights is not None:
        tl.store(weights + 3 * row, _finite_or_zero(best) + tl.log(total))
        tl.store(weights + 3 * row + 1, _finite_or_zero(best_allowed) + tl.log(total_allowed))
        # A maximum passes over NaN, and a sum does not.
        tl.store(weights + 3 * row + 2, tl.where(total_allowed >= 0, best_allowed, total_allowed))


def launch(logits: Any, bitmask: Any, rows: Any, weights: Any, *, masks: bool) -> None:
    """All are on the current device. The bitmask's words are adjacent, and `rows` are in range, or None."""
    height, width = logits.shape
    # To mask, a row is spread over many programs. A sum needs it in one, which gets more threads.
    words, warps = (64, 4) if weights is None else (256, 16)
    blocks = -(-width // (32 * words))
    programs = blocks if weights is None else 1
    mask_and_weigh[height if rows is None else len(rows), programs](
        logits,
        bitmask,
        rows,
        weights,
        width,
        bitmask.shape[-1],
        *logits.stride(),
        bitmask.stride(0) if bitmask.ndim == 2 else 0,
        MASKS=masks,
        WORDS=words,
        BLOCKS=blocks // programs,
        num_warps=warps,
    )
