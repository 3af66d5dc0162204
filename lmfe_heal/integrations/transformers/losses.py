"""Finds the rows that can't keep to their constraint: no token is left, or a later processor overrules it."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from lmfe_heal.errors import Error, GenerationError, TokenError
from lmfe_heal.generation.row import all_banned_error
from lmfe_heal.integrations.transformers.call import Call, with_signature
from lmfe_heal.integrations.transformers.generations import Generation
from lmfe_heal.integrations.transformers.prefixes import Prefix
from lmfe_heal.masking.logits import apply_bitmask

# Below any score of a live or a finished beam. A row of minus infinity would make a sampler's softmax NaN.
_HOPELESS = -1e20
# The share of forbidden tokens where a processor has only made minus infinity finite.
_LOG_OF_NO_CHANCE = math.log(1e-12)
# The ends of the names of transformers' own processors that leave minus infinity as it is.
_HARMLESS = ("LogitsWarper", "LogitNormalization", "WatermarkLogitsProcessor")


def settle(
    lost: list[int],
    scores: Any,
    prefixes: list[Prefix],
    generation: Generation,
    call: Call | None,
    length: int,
) -> None:
    """Gives each lost row a token that does no harm, and raises unless the search can do without it."""
    for row in lost:
        _free(scores[row], prefixes[row], generation, length)
    if lost:
        _raise_if_lost(prefixes, generation, call, length)


def guard(call: Call, generation: Generation, constraint: Any) -> None:
    """Adds a check to the call's own list, if the constraint is followed there by what may overrule it.

    An end token that a later processor forces would end the call before the constraint could see it.
    """
    if generation.is_guarded:
        return
    generation.is_guarded, processors = True, call.identity
    owners = [getattr(each, "_prefix_allowed_tokens_fn", each) for each in processors]
    later = processors[owners.index(constraint) + 1 :] if constraint in owners else []
    if not all(_is_harmless(type(each)) for each in later):
        processors.append(_Guard(generation))


class _Guard:
    def __init__(self, generation: Generation) -> None:
        self._generation = generation

    @with_signature
    def __call__(self, input_ids: Any, scores: Any) -> Any:
        generation, call, length = self._generation, Call.find(), input_ids.shape[1]
        if length < generation.start or (call and call.has_foreign_tokens):
            return scores
        prefixes, bitmask = generation.masks(input_ids, scores.shape[1])
        lost = []
        for row, (total, leaked, token_id) in enumerate(_leaks(scores, bitmask)):
            if prefixes[row].has_ended or prefixes[row].fault:
                continue
            if not total > -math.inf:
                lost.append(row)
            elif leaked >= total + _LOG_OF_NO_CHANCE:
                prefixes[row].fail(_overruled_error(prefixes[row], int(token_id)))
                lost.append(row)
        scores = scores.clone() if lost else scores
        settle(lost, scores, prefixes, generation, call, length)
        return scores


def _is_harmless(kind: type) -> bool:
    return kind.__module__.startswith("transformers.") and kind.__name__.endswith(_HARMLESS)


def _leaks(scores: torch.Tensor, bitmask: NDArray[np.int32]) -> list[list[float]]:
    """For each row: the log of the weight of all tokens, that of the forbidden ones, and their likeliest."""
    forbidden = scores.to(torch.float32, copy=True)
    total = forbidden.logsumexp(1)
    apply_bitmask(forbidden, ~bitmask)
    return torch.stack([total, forbidden.logsumexp(1), forbidden.argmax(1).float()], dim=1).tolist()


def _overruled_error(prefix: Prefix, token_id: int) -> Error:
    cause = "a later logits processor or forced_eos_token_id has lifted the mask; put the constraint last"
    try:
        prefix.matcher.copy().advance(token_id)
    except TokenError as error:
        return TokenError(token_id, piece=error.piece, expected=f"{error.expected}. Here {cause}")
    return GenerationError(cause, setting="logits_processor")


def _free(scores: torch.Tensor, prefix: Prefix, generation: Generation, length: int) -> None:
    """Gives a row that has no token left one that does no harm."""
    settings = generation.settings
    scores.fill_(-math.inf)
    if not prefix.fault and generation.must_end(prefix):
        scores[generation.stop_ids[0]] = 0  # Even against a minimum length.
        return
    if not prefix.fault and settings.forces_end and length + 1 == settings.max_length:
        prefix.fault = GenerationError(
            "the model forces its end token at the length limit, before the output is complete; "
            "raise max_new_tokens, or give the processor max_tokens",
            setting="forced_eos_token_id",
        )
    prefix.fail(all_banned_error())
    # Never an end token: that would pass the row off as complete.
    filler = next(token_id for token_id in range(len(scores)) if token_id not in generation.end_ids)
    scores[filler] = max(_HOPELESS, torch.finfo(scores.dtype).min)


def _raise_if_lost(prefixes: list[Prefix], generation: Generation, call: Call | None, length: int) -> None:
    """A search may drop a beam or a draft that has a fault. It is an error once nothing else is left."""
    if call and call.is_draft(length):
        return
    beams = generation.settings.beams
    for prompt, first in enumerate(range(0, len(prefixes), beams)):
        faults = [prefix.fault for prefix in prefixes[first : first + beams] if prefix.fault]
        if len(faults) == beams and not (call and call.has_finished_beams(prompt)):
            # A dead beam's forbidden token is the least telling of faults.
            raise copy.copy(min(faults, key=lambda fault: isinstance(fault, TokenError)))
