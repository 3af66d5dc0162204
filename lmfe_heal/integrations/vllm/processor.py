"""The logits processor that runs in vLLM's workers."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from itertools import groupby
from math import inf
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch
from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor

from lmfe_heal.integrations.vllm import lending
from lmfe_heal.integrations.vllm.front_end import as_refusal, read_constraints
from lmfe_heal.masking.logits import apply_bitmask
from lmfe_heal.masking.store import word_count
from lmfe_heal.serving.arguments import Arguments, ours
from lmfe_heal.serving.constraints import Constraints
from lmfe_heal.serving.follower import Follower
from lmfe_heal.serving.parser_cache import shared_cache

_logger = logging.getLogger("vllm.lmfe_heal")  # vLLM shows only the loggers under its own.
_in_charge: WeakValueDictionary[int, Processor] = WeakValueDictionary()


class _Rows(NamedTuple):
    """A request's rows of the logits: one for its next token, and one more for each draft token."""

    follower: Follower
    first: int
    draft: list[int]


class Processor(LogitsProcessor):  # type: ignore[misc]
    """vLLM gives each request a slot. One that was preempted comes back as new, with its output so far."""

    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        from vllm.v1.worker.worker_base import WorkerBase

        self._model_config = vllm_config.model_config
        self._states = req_states
        self._followers: dict[int, Follower] = {}
        self._constraints: Constraints | None = None
        # These serve to fail a request until the vocabulary is read.
        self._fault_token, self._words = req_states.vocab_size - 1, (req_states.vocab_size + 31) // 32
        # If it is named as well as installed, vLLM makes two.
        self._is_spare = _in_charge.setdefault(id(req_states), self) is not self
        setattr(WorkerBase, lending.WORKER_METHOD, lending.keep_parser)
        shared_cache()  # A mistake in the operator's limits shows at the start.

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        if ours(sampling_params.extra_args):
            with as_refusal():
                shared_cache().parser_for(Arguments.read(sampling_params.extra_args))

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        self._followers.pop(req_idx, None)
        if self._is_spare or not ours(sampling_params.extra_args):
            return False
        self._followers[req_idx] = Follower(self._read_vocabulary, sampling_params.extra_args, _logger)
        return True

    def apply(self, logits: torch.Tensor, ctx: Any) -> torch.Tensor:
        if self._followers.keys().isdisjoint(ctx.idx_mapping_np.tolist()):
            return logits
        fault, bitmask = self._fault_token, np.empty((len(logits), self._words), np.int32)
        requests = list(self._caught_up(ctx))
        masked: list[int] = []
        for follower, first, draft in requests:
            follower.fill(bitmask[first : first + len(draft) + 1], draft)
            masked += range(first, first + len(draft) + 1)
        if not masked:
            return logits
        bitmask.view(np.uint32)[:, fault // 32] &= ~np.uint32(1 << fault % 32)
        apply_bitmask(logits, bitmask, rows=masked)

        # From a row with no candidate, the sampler would pick a forbidden token.
        has_candidate = (logits.amax(dim=-1) > -inf).tolist()
        if empty := [row for row in masked if not has_candidate[row]]:
            logits[empty] = -inf
            logits[empty, fault] = 0
            for follower, first, _ in requests:
                if not has_candidate[first]:
                    follower.fail()
        return logits

    def _read_vocabulary(self) -> Constraints:
        """Not before a request needs it."""
        if self._constraints is None:
            self._constraints = constraints = read_constraints(self._model_config)
            self._fault_token, self._words = constraints.fault_token, word_count(constraints.vocabulary)
        return self._constraints

    def _caught_up(self, ctx: Any) -> Iterator[_Rows]:
        """Reads tokens from the device, which under async scheduling alone knows the last ones."""
        states = self._states
        columns = (ctx.expanded_idx_mapping, ctx.pos, ctx.input_ids)
        slots, positions, fed = torch.stack([column.long() for column in columns]).tolist()
        for slot, group in groupby(range(len(slots)), slots.__getitem__):
            first, *others = group
            follower, length = self._followers.get(slot), positions[first] + 1
            # What is sampled in the middle of a chunked prefill is thrown away.
            if follower is None or length < states.prefill_len.np[slot]:
                continue
            prompt_length = int(states.prompt_len.np[slot])
            known = prompt_length + follower.taken
            if length == known + 1:
                new_tokens = [fed[first]]
            else:
                new_tokens = states.all_token_ids.gpu[slot, known:length].tolist()
            follower.catch_up(length - prompt_length, new_tokens)
            yield _Rows(follower, first, [fed[row] for row in others])
