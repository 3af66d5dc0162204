"""The twin of logits.c."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def mask_logits(logits: NDArray[Any], bitmask: NDArray[Any], rows: bytes | None, value: bytes) -> None:
    """Overwrites with `value` each logit whose bit is clear or lies past the bitmask.

    A bitmask of one dimension serves every row. `rows` holds int64, and None is all rows.
    """
    if logits.ndim not in (1, 2) or bitmask.ndim not in (1, 2):
        raise ValueError("the logits and the bitmask must have one or two dimensions")
    if bitmask.dtype not in (np.int32, np.uint32):
        raise ValueError("the bitmask must be of int32")
    if logits.itemsize != len(value) or logits.dtype not in (np.float16, np.float32, np.float64, np.int16):
        raise ValueError("the logits must be floats of the value's size")
    logits = np.atleast_2d(logits)
    height, width = logits.shape
    if bitmask.ndim == 2 and len(bitmask) != height:
        raise ValueError("the bitmask must have a row for each row of the logits")
    expanded = any(size > 1 and not stride for size, stride in zip(logits.shape, logits.strides, strict=True))
    if not logits.flags.writeable or (logits.size and expanded):
        raise ValueError("the logits must be writable, and not an expanded view")
    chosen = range(height) if rows is None else np.frombuffer(rows, np.int64).tolist()
    if not all(0 <= row < height for row in chosen):
        raise ValueError("a row is out of range")

    for row in chosen:
        words = bitmask[row] if bitmask.ndim == 2 else bitmask
        bits = np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")[:width]
        allowed = np.pad(bits, (0, width - len(bits)))
        logits[row, allowed == 0] = np.frombuffer(value, logits.dtype)[0]
