"""`TokenList`: a mask in lm-format-enforcer's two forms."""

import operator
from collections.abc import Iterable
from functools import lru_cache
from importlib import import_module
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from lmfe_heal.errors import UsageError
from lmfe_heal.lazy import cached_property

_DENSE_WORDS = 100


class TokenList:
    """A set of tokens. `allowed_tokens` is their ids or, with `use_bitmask`, a torch tensor of int32 in
    which token t is bit t % 32 of word t // 32."""

    def __init__(self, use_bitmask: bool, vocab_size: int) -> None:
        self.use_bitmask = use_bitmask
        self._row = np.zeros((vocab_size + 31) // 32, np.int32)

    @cached_property
    def allowed_tokens(self) -> Any:
        if not self.use_bitmask:
            return self._ids()
        try:
            return import_module("torch").from_numpy(self._row)
        except ImportError as error:
            raise UsageError("use_bitmask=True gives a torch tensor, but torch is not installed") from error

    def is_token_allowed(self, token_id: SupportsIndex) -> bool:
        word, bit = divmod(operator.index(token_id), 32)
        return 0 <= word < len(self._row) and bool(self._row.item(word) >> bit & 1)

    def append(self, token_id: int) -> None:
        if not 0 <= token_id < 32 * len(self._row):
            raise UsageError(f"token {token_id} lies outside the vocabulary")
        if not self.use_bitmask:
            self.allowed_tokens.append(token_id)
        self._row.view(np.uint32)[token_id // 32] |= 1 << int(token_id) % 32

    def extend(self, token_ids: Iterable[int]) -> None:
        """Takes ids or, with `use_bitmask`, another list's tensor."""
        if self.use_bitmask and hasattr(token_ids, "is_cpu"):
            self.allowed_tokens.bitwise_or_(token_ids)
        else:
            for token_id in token_ids:
                self.append(token_id)

    def _ids(self) -> list[int]:
        if np.count_nonzero(self._row) < _DENSE_WORDS:
            return _ids_in(self._row)
        return _dense_ids(self._row.tobytes()).copy()


def _ids_in(row: NDArray[np.int32]) -> list[int]:
    bits = np.unpackbits(row.astype("<i4", copy=False).view(np.uint8), bitorder="little")
    ids: list[int] = np.flatnonzero(bits.view(np.bool_)).tolist()
    return ids


@lru_cache(maxsize=4)  # Each is at most 40 bytes for a token of the vocabulary.
def _dense_ids(row: bytes) -> list[int]:
    """A string's mask comes again at each of its tokens, and making its integers is most of the cost."""
    return _ids_in(np.frombuffer(row, np.int32))
