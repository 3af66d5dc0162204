"""Filling a batch's bitmasks, and applying them to logits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmfe_heal.errors import UsageError
from lmfe_heal.kernel import mask_logits
from lmfe_heal.masking.devices import is_remote, is_tensor, mask_on_device, on_host, send, torch_module
from lmfe_heal.masking.matcher import Matcher

_MINUS_INFINITY = {np.dtype(kind): np.array(-np.inf, kind).tobytes() for kind in ("f2", "f4", "f8")}
_BFLOAT16_MINUS_INFINITY = np.uint16(0xFF80).tobytes()


def fill_bitmasks(matchers: Sequence[Matcher | None], bitmask: Any) -> None:
    """Fills each row of an int32 NumPy or torch `bitmask` from its matcher. None allows every token."""
    _check_bitmask(bitmask)
    if bitmask.ndim != 2 or len(bitmask) != len(matchers):
        shape = tuple(bitmask.shape)
        raise UsageError(f"{len(matchers)} matchers need a row each, but the bitmask's shape is {shape}")
    words = np.empty(bitmask.shape, np.int32) if is_remote(bitmask) else on_host(bitmask)
    if not words.flags.writeable:
        raise UsageError("the bitmask is read-only")
    for matcher, row in zip(matchers, words, strict=True):
        if matcher is None:
            row.fill(-1)
        else:
            matcher.fill_bitmask(row)
    if is_remote(bitmask):
        bitmask.copy_(*send([words], bitmask.device))


def apply_bitmask(logits: Any, bitmask: Any, *, rows: Any = None) -> None:
    """Sets the logits of forbidden tokens to minus infinity, in place and on their own device.

    `logits` is one row or a batch, in NumPy or torch. `bitmask` has a row for each, or has one dimension
    and serves all. Columns past the bitmask are forbidden. With `rows`, a list or an array of row numbers,
    only those rows are masked: row i of the logits still takes row i of the bitmask.
    """
    _check_bitmask(bitmask)
    if isinstance(logits, np.ndarray):
        array, value = logits, _MINUS_INFINITY.get(logits.dtype)
    elif not is_tensor(logits):
        raise UsageError(f"the logits must be a NumPy array or a torch tensor, not {type(logits).__name__}")
    elif not logits.is_cpu or logits.requires_grad:
        return _apply_with_torch(logits, bitmask, rows)
    elif logits.dtype is torch_module().bfloat16:  # NumPy has no such type.
        array, value = logits.view(torch_module().int16).numpy(), _BFLOAT16_MINUS_INFINITY
    else:
        array = logits.numpy()
        value = _MINUS_INFINITY.get(array.dtype)
    if value is None:
        raise UsageError(f"the logits must be floats, not {logits.dtype}")
    chosen = None if rows is None else _row_numbers(rows, len(np.atleast_2d(array))).tobytes()
    try:
        mask_logits(array, on_host(bitmask), chosen, value)
    except ValueError as error:
        raise _misfit(logits, bitmask, str(error)) from None


def as_numpy_if_free(logits: Any) -> Any:
    """A view. A forward pass leaves the CPU's caches cold, which slows torch's calls more than NumPy's."""
    is_plain = is_tensor(logits) and logits.is_cpu and not logits.requires_grad
    return logits.numpy() if is_plain and logits.dtype is torch_module().float32 else logits


def rows_without_candidate(logits: Any) -> list[int]:
    """Those with a NaN, or nothing above minus infinity. Samplers would pick a forbidden token or crash."""
    if isinstance(logits, np.ndarray):
        best = [logits.item(row, logits[row].argmax()) for row in range(len(logits))]
    else:
        best = logits.amax(dim=1).tolist()
    return [row for row, score in enumerate(best) if not score > -np.inf]


def _apply_with_torch(logits: Any, bitmask: Any, rows: Any) -> None:
    if not logits.is_floating_point():
        raise UsageError(f"the logits must be floats, not {logits.dtype}")
    if logits.ndim not in (1, 2) or bitmask.ndim not in (1, 2):
        raise _misfit(logits, bitmask, "the logits and the bitmask must have one or two dimensions")
    batch = logits if logits.ndim == 2 else logits[None]
    if bitmask.ndim == 2 and bitmask.shape[0] != batch.shape[0]:
        raise _misfit(logits, bitmask, "the bitmask must have a row for each row of the logits")
    if rows is not None and not is_remote(rows):
        rows = _row_numbers(rows, batch.shape[0])
    mask_on_device(batch, bitmask, rows)


def _row_numbers(rows: Any, height: int) -> NDArray[np.int64]:
    numbers = np.asarray(on_host(rows))
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise UsageError("rows must be a list or an array of row numbers")
    if numbers.size and not 0 <= numbers.min() <= numbers.max() < height:
        raise UsageError(f"rows must be from 0 to {height - 1}, not {numbers.min()} to {numbers.max()}")
    return numbers.astype(np.int64)


def _check_bitmask(bitmask: Any) -> None:
    if isinstance(bitmask, np.ndarray):
        if bitmask.dtype == np.int32:
            return
    elif is_tensor(bitmask) and bitmask.dtype is torch_module().int32:
        return
    found = getattr(bitmask, "dtype", type(bitmask).__name__)
    raise UsageError(f"the bitmask must be a NumPy array or a torch tensor of int32, not {found}")


def _misfit(logits: Any, bitmask: Any, reason: str) -> UsageError:
    return UsageError(
        f"can't apply a bitmask {tuple(bitmask.shape)} to logits {tuple(logits.shape)}: {reason}"
    )
