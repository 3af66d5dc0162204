"""The logits processor that users hand to llama-cpp-python themselves."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from lmfe_heal.errors import GenerationError, UsageError
from lmfe_heal.generation.constraints import as_healed, check_spellable, is_allowed
from lmfe_heal.generation.row import Row, all_banned_error
from lmfe_heal.healing import Healed, seam_of
from lmfe_heal.integrations.llamacpp import repairs
from lmfe_heal.integrations.llamacpp.repairs import Draw
from lmfe_heal.masking.logits import apply_bitmask, rows_without_candidate
from lmfe_heal.vocabulary import Vocabulary

Logits = NDArray[np.float32]


class TokenEnforcerLogitsProcessor(repairs.Guarded):
    """Holds each call that it is given to, to a schema, a pattern, a parser or the result of `heal`.

    With `max_tokens`, the output is finished within so many tokens. A fault raises from the engine's call.
    """

    def __init__(self, schema: Any, llm: Any, *, max_tokens: int | None = None) -> None:
        if schema is None:
            raise UsageError("expected a schema, a parser or the result of heal(), not None")
        self._healed = as_healed(schema, llm)
        self._prompt = schema.input_ids if isinstance(schema, Healed) else []
        vocabulary = Vocabulary.from_tokenizer(llm)
        self._engine_ends = vocabulary.eos_token_ids
        if len(seam_of(self._healed).vocabulary) > len(vocabulary):
            raise UsageError("the prompt was healed with another model's vocabulary")
        check_spellable(self._healed)
        self._healed.matcher(max_tokens=max_tokens)  # A budget that is too small raises now.
        self._max_tokens = max_tokens
        self._generations: WeakKeyDictionary[object, Generation] = WeakKeyDictionary()
        repairs.repair(llm)

    def __iter__(self) -> Iterator[TokenEnforcerLogitsProcessor]:
        """The engine takes a list of processors, and this may stand for a list of one."""
        yield self

    def __call__(self, input_ids: NDArray[np.intc], scores: Logits) -> Logits:
        draw = repairs.current_draw()
        if draw is None:
            self._generation_at(input_ids, Draw()).mask(scores)
            return scores
        try:
            generation = self._generation_at(input_ids[: draw.length], draw)
            generation.mask(scores)
            draw.may_end &= generation.is_whole
            draw.checks[self] = generation.check if draw.call is None else generation.take
        except BaseException as error:
            draw.fault = error
            scores[:] = 0  # The samplers may crash on NaN. What they draw is thrown away.
            scores[len(scores) // 2] = 100  # No end token, so that a late draw is followed by another.
        return scores

    def _generation_at(self, input_ids: NDArray[np.intc], draw: Draw) -> Generation:
        """Outside `generate`, only the ids can tell the next step from a new prompt."""
        key = draw.call or threading.current_thread()
        generation = self._generations.get(key)
        if generation is None or (draw.call is None and not generation.follows(input_ids)):
            generation = self._generations[key] = self._start(input_ids, draw)
        return generation

    def _start(self, input_ids: NDArray[np.intc], draw: Draw) -> Generation:
        if self._prompt and not np.array_equal(input_ids, self._prompt):
            raise UsageError("a processor for a healed prompt needs healed.input_ids as the prompt")
        for stop in draw.stops:
            if stop.encode() in self._healed.pending:
                raise UsageError(f"the stop string {stop!r} is in the healed end of the prompt; use wrap()")
        row = Row(
            self._healed,
            input_ids=[],
            max_tokens=sys.maxsize if self._max_tokens is None else self._max_tokens,
            context_length=sys.maxsize,
            closes=self._max_tokens is not None,
        )
        row.stop_at([*draw.stops, *self._engine_ends])
        return Generation(row, input_ids)


class Generation:
    """One call of the engine. Once it is finished, only end tokens are allowed."""

    def __init__(self, row: Row, input_ids: NDArray[np.intc]) -> None:
        self._row = row
        self._end_ids = list(row.vocabulary.eos_token_ids)
        self._seen = np.array(input_ids)  # The engine writes over its own array.

    @property
    def is_whole(self) -> bool:
        return self._row.is_finished or self._row.matcher.can_end()

    def follows(self, input_ids: NDArray[np.intc]) -> bool:
        """Whether these are the same ids again or have one more, which is then taken."""
        known = len(self._seen)
        if len(input_ids) > known + 1 or not np.array_equal(input_ids[:known], self._seen):
            return False
        if len(input_ids) > known:
            self.take(int(input_ids[-1]))
            self._seen = np.array(input_ids)
        return True

    def mask(self, scores: Logits) -> None:
        self._raise_fault()
        if self._row.is_finished:
            masked = np.full_like(scores, -np.inf)
            masked[self._end_ids] = scores[self._end_ids]
        else:
            masked = scores.copy()  # The engine's array has gaps, which make masking in place slower.
            apply_bitmask(masked, self._row.bitmask)
        if rows_without_candidate(masked[None]):
            raise all_banned_error()
        scores[:] = masked

    def check(self, token_id: int) -> None:
        row = self._row
        if not (token_id in self._end_ids if row.is_finished else is_allowed(row.bitmask, token_id)):
            raise GenerationError(
                f"token {token_id} was sampled, which the constraint forbids: a later processor or a "
                "grammar has lifted the mask, or banned all that it allows",
                setting="logits_processor",
            )

    def take(self, token_id: int) -> None:
        self.check(token_id)
        self._row.accept(token_id)
        self._raise_fault()

    def _raise_fault(self) -> None:
        if self._row.error is not None:
            raise self._row.error
