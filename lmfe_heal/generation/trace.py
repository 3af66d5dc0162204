"""What the model wanted at each step, beside what it was allowed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmfe_heal.masking import Matcher
from lmfe_heal.masking.matcher import path_of
from lmfe_heal.masking.store import word_count
from lmfe_heal.vocabulary import Vocabulary, table_of


@dataclass(frozen=True, kw_only=True)
class TraceStep:
    """One token of an output. What the model wanted is None where the engine did not show its logits."""

    token_id: int
    piece: bytes
    """The token's bytes, or the name of a special token."""
    wanted_id: int | None
    """The model's likeliest token before the mask."""
    wanted_piece: bytes | None
    removed_probability: float | None
    """The share of the model's probability that was on forbidden tokens."""
    place: str
    """Where in the schema the token starts, such as `$.people[*].name`."""
    healed_bytes: int
    """How many of the piece's first bytes write the prompt's end again."""
    is_forced: bool
    """Whether the constraint left the model no choice."""


class Tracer:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.steps: list[TraceStep] = []
        self._vocabulary = vocabulary
        self._names = {token: name.encode() for name, token in vocabulary.special_tokens.items()}
        self._seen: tuple[int, float] | None = None

    def observe(self, scores: NDArray[Any], allowed: NDArray[np.bool_]) -> None:
        if np.isfinite(highest := scores.max()):
            weights = np.exp(scores.astype(np.float64) - highest)
            self._seen = int(scores.argmax()), min(1.0, float(weights[~allowed].sum() / weights.sum()))

    def record(self, token_id: int, matcher: Matcher, pending_left: int, *, is_forced: bool) -> None:
        """Takes the matcher before it advances."""
        wanted_id, removed_probability = self._seen or (None, None)
        self._seen = None
        step = TraceStep(
            token_id=token_id,
            piece=self._piece(token_id),
            wanted_id=wanted_id,
            wanted_piece=None if wanted_id is None else self._piece(wanted_id),
            removed_probability=removed_probability,
            place=path_of(matcher),
            healed_bytes=min(pending_left, len(self._piece(token_id))),
            is_forced=is_forced or bool(flags_of(matcher, len(self._vocabulary)).sum() == 1),
        )
        self.steps.append(step)

    def _piece(self, token_id: int) -> bytes:
        return table_of(self._vocabulary).piece(token_id) or self._names.get(token_id, b"")


def as_array(logits: Any, size: int) -> NDArray[Any]:
    """The first logits of a NumPy or torch row. The array may share their memory."""
    first = logits[:size]
    return np.asarray(first.float().cpu().numpy() if hasattr(first, "cpu") else first)


def flags_of(matcher: Matcher, size: int) -> NDArray[np.bool_]:
    """Whether each of the first `size` tokens is allowed."""
    bitmask = np.empty(word_count(matcher._vocabulary), np.int32)
    matcher.fill_bitmask(bitmask)
    octets = bitmask.astype("<i4", copy=False).view(np.uint8)
    return np.unpackbits(octets, count=size, bitorder="little").view(np.bool_)
