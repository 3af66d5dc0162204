"""One step of a batch: the masks go on, the engine samples, and the rows take its tokens."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lmfe_heal.generation.row import Row, all_banned_error, mask_rows, observe_rows
from lmfe_heal.masking.devices import Readback, is_remote
from lmfe_heal.masking.logits import apply_bitmask


class Draw:
    """Masks a (rows, vocabulary) array of logits in place, and never waits for their device."""

    def __init__(self, rows: Sequence[Row], logits: Any) -> None:
        self._rows = rows
        self._is_stuck: Readback | None = None
        if not is_remote(logits):
            mask_rows(rows, logits)
            return
        observe_rows(rows, logits)
        apply_bitmask(logits, np.array([row.bitmask for row in rows]))
        is_stuck = ~(logits.amax(dim=1) > -np.inf)
        logits.masked_fill_(is_stuck[:, None], 0)  # Or the sampler would crash. What it draws is thrown away.
        self._is_stuck = Readback(is_stuck)

    def accept(self, token_ids: Sequence[int]) -> None:
        """Hands each row its token, or fails it if it had none to choose from."""
        stuck = () if self._is_stuck is None else np.flatnonzero(self._is_stuck.wait())
        for index, (row, token_id) in enumerate(zip(self._rows, token_ids, strict=True)):
            if index in stuck and not row.is_finished:
                row.fail(all_banned_error())
            row.accept(token_id)
