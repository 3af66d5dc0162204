"""One output in progress. An engine masks its logits with it and hands it each token."""

from __future__ import annotations

import codecs
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lmfe_heal.errors import CutOffError, GenerationError, LimitError
from lmfe_heal.generation.result import FinishReason, Result
from lmfe_heal.generation.stops import Stops, stopped_early
from lmfe_heal.healing import Healed, heal
from lmfe_heal.masking.logits import apply_bitmask
from lmfe_heal.masking.steps import word_count
from lmfe_heal.vocabulary import Vocabulary


class Row:
    """Decides by itself when it is finished, and why. A fault finishes it, and spares the rest of a batch."""

    def __init__(self, healed: Healed, *, input_ids: list[int], max_tokens: int, context_length: int) -> None:
        room = context_length - len(input_ids) - 1
        if room < 1:
            raise LimitError(
                f"a prompt of {len(input_ids)} tokens leaves no room for an output",
                limit="context_length",
                value=context_length,
            )
        self.ids = input_ids
        """The prompt's tokens, then those written so far."""
        self.bitmask = np.empty(word_count(healed._vocabulary), np.int32)
        """The tokens allowed next."""
        self.finish_reason: FinishReason | None = None

        self._healed = healed
        self._vocabulary = healed._vocabulary
        self.matcher = healed.matcher()
        self._limit = ("max_tokens", max_tokens) if max_tokens <= room else ("context_length", context_length)
        self._tokens_left = min(max_tokens, room)
        self._written = bytearray()  # The pending bytes come first.
        self._stops = Stops((), self._vocabulary)
        self._error: Exception | None = None
        self._look_ahead()

    @property
    def is_finished(self) -> bool:
        return self.finish_reason is not None

    @property
    def steps_left(self) -> int:
        """The most tokens that the engine may still sample. The last counts only if it ends the row."""
        return self._tokens_left + 1

    def stop_at(self, conditions: Iterable[str | int]) -> None:
        """Takes over the user's stop strings and tokens: the engine would find them in pending bytes too."""
        self._stops = Stops(conditions, self._vocabulary)

    def accept(self, token_id: int) -> None:
        """Takes the sampled token. A finished row ignores it."""
        if self.is_finished:
            return
        try:
            self._advance(token_id)
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        self.finish_reason, self._error = "error", error

    def end(self, cause: str = "the engine") -> None:
        """Ends the row from outside, which is a fault unless the output is whole."""
        if self.is_finished:
            return
        if self.matcher.can_end():
            self.finish_reason = "stop"
        else:
            self.fail(stopped_early(cause))

    def result(self) -> Result:
        self.end()
        assert self.finish_reason is not None
        healed = self._healed
        new = bytes(self._written[len(healed.pending) :])
        continues_prompt = healed._parser is None or healed._prefill_bytes
        completion = _whole_characters(healed._split_character + new if continues_prompt else new)
        text = healed.prefill + completion
        obstacle = self._error
        if self.finish_reason == "length":
            obstacle = CutOffError(text, limit=self._limit[0], value=self._limit[1])
        return Result(
            text=text,
            completion=completion,
            finish_reason=self.finish_reason,
            _parser=healed._parser,
            _obstacle=obstacle,
        )

    def _advance(self, token_id: int) -> None:
        is_past_prompt = len(self._written) >= len(self._healed.pending)
        if token_id in self._stops.tokens and is_past_prompt:
            self.end(f"stop token {token_id}")
            return
        self.matcher.advance(token_id)
        if token_id in self._vocabulary.eos_token_ids:
            self.finish_reason = "stop"
        elif self._tokens_left == 0:
            self.finish_reason = "length"
        else:
            self._tokens_left -= 1
            self.ids.append(token_id)
            self._write(self._vocabulary._piece(token_id) or b"")

    def _write(self, piece: bytes) -> None:
        healed = self._healed
        self._written += piece
        if self._stops.cut(
            self._written, start=len(healed.pending), new_bytes=len(piece), state=healed._state
        ):
            self.finish_reason = "stop"
        else:
            self._look_ahead()

    def _look_ahead(self) -> None:
        """Fills the next mask, and finishes at once where the model's choice could change nothing."""
        can_end = self.matcher.can_end()
        if self._tokens_left == 0 and not can_end:
            self.finish_reason = "length"
            return
        self.matcher.fill_bitmask(self.bitmask)
        if can_end and self._allows_only_end_tokens():
            self.finish_reason = "stop"

    def _allows_only_end_tokens(self) -> bool:
        allowed_count = np.count_nonzero(np.unpackbits(self.bitmask.view(np.uint8)))
        return bool(allowed_count == len(self._vocabulary.eos_token_ids))


class Probe(Row):
    """Writes nothing: it keeps the model's logits after its ids, for `exact` healing."""

    def __init__(self, input_ids: list[int], vocabulary: Vocabulary, context_length: int) -> None:
        unhealed = heal(input_ids, vocabulary, mode=0)
        super().__init__(unhealed, input_ids=input_ids, max_tokens=1, context_length=context_length)
        self._logits: Any = None

    def keep(self, logits: Any) -> None:
        self._logits = np.array(logits[: len(self._vocabulary)].float().cpu().numpy())
        self.finish_reason = "stop"

    @property
    def logits(self) -> Any:
        if self._logits is None:
            raise self._error or GenerationError("the engine gave no logits to weigh", setting="heal")
        return self._logits


def mask_rows(rows: Sequence[Row], logits: Any) -> None:
    """Masks a (rows, vocabulary) array of logits in place, and fails the rows that have no token left."""
    apply_bitmask(logits, np.stack([row.bitmask for row in rows]))
    for row, row_logits in zip(rows, logits, strict=True):
        if not row.is_finished and not has_candidate(row_logits):
            row.fail(all_banned_error())
        if isinstance(row, Probe) and not row.is_finished:
            row.keep(row_logits)
        if row.is_finished:
            row_logits[:] = 0  # The engine may sample once more, and needs something to choose from.


def has_candidate(logits: Any) -> bool:
    """Without one, samplers pick a forbidden token or crash."""
    return bool(logits.max() > -math.inf)


def all_banned_error() -> GenerationError:
    return GenerationError(
        "no token is left to sample: the settings ban all that the constraint allows, or the logits are NaN",
        setting="banned tokens",
    )


def _whole_characters(data: bytes) -> str:
    """An incremental decoder holds back a last character that is unfinished."""
    return codecs.getincrementaldecoder("utf-8")(errors="replace").decode(data)
