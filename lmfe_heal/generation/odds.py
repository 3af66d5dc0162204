"""What the model thought at one step, summed up on the logits' own device in a few numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lmfe_heal.lazy import cached_property
from lmfe_heal.masking.devices import Readback
from lmfe_heal.masking.logits import apply_bitmask, as_numpy_if_free

LIKELIEST = 20
"""How many of the allowed tokens, and of the forbidden ones, are known by name."""

_NEGLIGIBLE = 1e-4

Shares = list[tuple[bytes | None, float]]
"""Pieces, each with its share of the probability on its side of the mask. None is an end token."""


class Odds(NamedTuple):
    kept: float
    """The model's probability for the allowed tokens together."""
    taken: float
    """The share of that on the token that was written."""
    allowed: Shares
    """The likeliest of the others."""
    forbidden: Shares


class _Side(NamedTuple):
    """The allowed tokens of one row, or the forbidden ones."""

    log_total: float
    token_ids: list[int]
    logits: list[float]

    def shares(self) -> dict[int, float]:
        if not math.isfinite(self.log_total):
            return {}
        shares = (math.exp(logit - self.log_total) for logit in self.logits)
        pairs = zip(self.token_ids, shares, strict=True)
        return {token_id: share for token_id, share in pairs if share > _NEGLIGIBLE}


class Reading:
    """A batch's logits before the mask. Nothing waits for the device until a token has been sampled."""

    def __init__(self, logits: Any, bitmask: Any) -> None:
        self._height = len(bitmask)
        if isinstance(logits, np.ndarray):
            both = np.concatenate([logits, logits], dtype=np.float32)
        else:
            both = as_numpy_if_free(logits.detach().float().repeat(2, 1))
        apply_bitmask(both, np.concatenate([bitmask, ~bitmask]))
        self._both = both
        """The allowed tokens of every row, then the forbidden ones."""
        self._summary = None if isinstance(both, np.ndarray) else Readback(_summary_on_device(both))

    def odds(self, index: int, token_id: int, piece_of: Callable[[int], bytes | None]) -> Odds:
        """For a row, which has taken an allowed token."""
        allowed, forbidden = self._sides[index], self._sides[self._height + index]
        shares = allowed.shares()
        taken = shares.pop(token_id, 0) or math.exp(float(self._both[index, token_id]) - allowed.log_total)
        return Odds(
            kept=math.exp(allowed.log_total - np.logaddexp(allowed.log_total, forbidden.log_total)),
            taken=taken,
            allowed=[(piece_of(token), share) for token, share in shares.items()],
            forbidden=[(piece_of(token), share) for token, share in forbidden.shares().items()],
        )

    @cached_property
    def _sides(self) -> list[_Side]:
        if self._summary is None:
            return [_side_on_host(row) for row in self._both]
        summary = self._summary.wait()
        count = summary.shape[1] // 2
        return [_Side(row[-1], list(map(int, row[:count])), row[count:-1]) for row in summary.tolist()]


def _summary_on_device(logits: Any) -> Any:
    """One tensor, for one transfer: the likeliest ids, their logits, and the log of the total."""
    import torch

    values, token_ids = logits.topk(min(LIKELIEST, logits.shape[1]), sorted=False)
    return torch.cat([token_ids.float(), values, logits.logsumexp(1, keepdim=True)], 1)


def _side_on_host(logits: Any) -> _Side:
    highest = float(logits.max())
    if not math.isfinite(highest):
        return _Side(highest, [], [])
    weights = logits - highest
    log_total = highest + math.log(np.exp(weights, out=weights).sum())
    token_ids = np.flatnonzero(logits > log_total + math.log(_NEGLIGIBLE))
    if len(token_ids) > LIKELIEST:
        token_ids = token_ids[np.argpartition(logits[token_ids], -LIKELIEST)[-LIKELIEST:]]
    return _Side(log_total, token_ids.tolist(), logits[token_ids].tolist())
