"""The filter that users hand to ExLlamaV3's jobs themselves."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from exllamav3 import Filter

from lmfe_heal.errors import GenerationError, TokenError, UsageError
from lmfe_heal.generation.constraints import allows_only_end_tokens, as_healed, check_spellable
from lmfe_heal.generation.stops import Stops, ends_after, stopped_early
from lmfe_heal.healing import Healed, seam_of
from lmfe_heal.integrations.exllamav3.faults import Ending
from lmfe_heal.masking.store import word_count
from lmfe_heal.parsers.engine.pending import preceded
from lmfe_heal.vocabulary import table_of


class ExLlamaV3TokenEnforcerFilter(Filter):  # type: ignore[misc]
    """Holds one job at a time to a schema, a compiled pattern, a parser or a healed prompt.

    With `max_tokens`, the output is finished within so many tokens. With `trigger_token`, the filter starts
    after each such token. Without `eos_after_completed`, the model goes on freely after a whole output.
    """

    def __init__(
        self,
        schema: Any,
        tokenizer: Any,
        *,
        max_tokens: int | None = None,
        trigger_token: int | None = None,
        eos_after_completed: bool = True,
    ) -> None:
        self._is_healed = isinstance(schema, Healed)
        if self._is_healed and trigger_token is not None:
            raise UsageError("a healed prompt goes on at once, so it can't wait for a trigger_token")
        self._healed = as_healed(schema, tokenizer)
        check_spellable(self._healed)
        self._ending: Ending | None = None
        super().__init__(tokenizer, trigger_token, None, eos_after_completed)
        self._vocabulary, self._max_tokens = seam_of(self._healed).vocabulary, max_tokens
        self._piece = table_of(self._vocabulary).piece
        self._bitmask = np.empty(word_count(self._vocabulary), np.int32)
        self.reset()

    @property
    def is_active(self) -> bool:
        return self._is_active

    @is_active.setter
    def is_active(self, value: bool) -> None:
        self._is_active = value
        if self._ending and self.job.filters_suspended and not self._is_completed:
            message = "constrain_output_now turns the filter off; take it off first, with job.set_filters([])"
            self._fail(GenerationError(message, setting="constrain_output_now"))

    def attach(self, job: Any) -> None:
        is_shared = self.job not in (None, job) and self._is_in_use()
        if is_shared:  # The first job goes on with a copy, as the engine is about to reset this one.
            twin = copy.copy(self)
            twin._journal = self._journal.copy()
            self.job.filters = [twin if each is self else each for each in self.job.filters]
        super().attach(job)
        self._ending = Ending.of(job)
        self._room = job.max_new_tokens - max(job.new_tokens, 0)  # `set_filters` comes in mid-output.
        if is_shared:
            self._fail(UsageError("two running jobs share one filter; give each job its own"))

    def reset(self) -> None:
        self._is_completed = False
        self._guarded(self._reset)

    def feed(self, token: int) -> bool:
        return bool(self._guarded(super().feed, token) or self._has_failed())

    def rewind(self, num_tokens: int) -> None:
        self._guarded(super().rewind, num_tokens)

    def use_background_worker(self) -> bool:
        """The engine asks for the mask while the device runs the model, so a thread would only cost time."""
        return False

    def get_next_logit_mask(self) -> torch.Tensor:
        self._guarded(self._fill_bitmask)
        if self._has_failed():
            self._bitmask.fill(-1)  # The token is thrown away.
        return torch.from_numpy(self._bitmask.copy())[None]

    def accept_token(self, token: int) -> None:
        token_id = int(token)
        if token_id in self._stops.tokens and not self._matcher.can_end():
            raise stopped_early(f"stop token {token_id}")
        try:
            self._matcher.advance(token_id)
        except TokenError as error:
            if self.job is None:
                raise
            raise GenerationError(
                "the engine sampled a forbidden token: the sampler, another filter or banned strings leave "
                "none of those that the constraint allows, or the logits are NaN",
                setting="banned tokens",
            ) from error
        piece = self._piece(token_id) or b""
        self._sizes.append(len(self._written))
        self._written += piece
        self._is_completed = token_id in self._vocabulary.eos_token_ids
        if self._is_completed and self.job is not None:
            self.job.stop_tokens.add(token_id)  # Or the engine would write the token's name into the text.
        self._is_completed = self._is_completed or self._is_at_its_end()
        if not self._is_completed:  # The engine looks for no stop string in a job's last token.
            is_whole = partial(ends_after, self._state)
            self._stops.cut(self._written, start=self._healed_bytes, new_bytes=len(piece), is_whole=is_whole)

    def is_completed(self) -> bool:
        return self._is_completed

    def rollback_tokens(self, num_tokens: int) -> bool:
        if num_tokens:
            self._matcher.rollback(num_tokens)
            del self._written[self._sizes[-num_tokens] :], self._sizes[-num_tokens:]
            self._is_completed = False
        return True

    def _guarded(self, action: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return None if self._has_failed() else action(*arguments)
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        if self._ending is None:
            raise error
        self._ending.fail(error)

    def _has_failed(self) -> bool:
        return self._ending is not None and self._ending.error is not None

    def _is_in_use(self) -> bool:
        job, generator = self.job, self.generator
        is_running = job in generator.active_jobs or (job.is_requeued and job in generator.pending_jobs)
        return is_running and self in job.filters and not job.is_finished and not self._has_failed()

    def _reset(self) -> None:
        job = self.job
        self._start(self._healed)
        self._stops = Stops((*job.stop_tokens, *job.stop_strings) if job else (), self._vocabulary)
        self._awaits_healed_token = job is not None and job.new_tokens < 0 and self.trigger_token is None

    def _rebuild(self) -> None:
        """After a rewind past a trigger. The engine's own replay would not show where each trigger stands."""
        tokens = [token for _, token in self._journal]
        self._journal.clear()
        self.is_active = False
        for token in tokens:
            self.feed(token)

    def _fill_bitmask(self) -> None:
        if self._awaits_healed_token:
            self._follow_engine_healing()
        self._matcher.fill_bitmask(self._bitmask)

    def _start(self, healed: Healed, healed_bytes: int = 0) -> None:
        budget = self._max_tokens
        if budget is not None and self.job is not None and (self.trigger_token is None or self.is_active):
            room = self._room - len(self._journal) - (self.trigger_token is not None)
            budget = min(budget, room) + bool(healed_bytes) if room else budget
        self._matcher = healed.matcher(max_tokens=budget)
        state = seam_of(healed).state
        self._state = state if healed_bytes else preceded(healed.pending, state)
        self._written = bytearray()
        self._sizes: list[int] = []  # Of `_written`, before each token.
        self._healed_bytes = healed_bytes  # Those at its start that the engine counts as the prompt's.
        self._is_completed = False

    def _is_at_its_end(self) -> bool:
        """Then the end token needs no forward pass. But the engine seeks no banned string in a last token."""
        if not self._matcher.can_end() or (self.job and self.job.banned_strings and self.eos_after_completed):
            return False
        self._matcher.fill_bitmask(self._bitmask)
        return allows_only_end_tokens(self._bitmask, self._vocabulary)

    def _follow_engine_healing(self) -> None:
        """The engine samples its healed token without a filter's mask, and never feeds it."""
        self._awaits_healed_token = False
        rolled_back = int(self.job.prefix_token[0])
        sampled = int(self.job.sequences[0].sequence_ids.torch()[0, -1])
        if sampled == rolled_back:
            return
        piece = self._piece(rolled_back)
        if piece and not self._is_healed:
            self._start(replace(self._healed, pending=piece), len(piece))
            if sampled in self._matcher.allowed_tokens():
                self.accept_token(sampled)
                return
        raise GenerationError(
            f"the engine's token_healing wrote {self._piece(sampled)!r} without asking the "
            "filter; turn it off, and use wrap() or heal() instead",
            setting="token_healing",
        )
