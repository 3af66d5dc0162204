"""The logits processor that users hand to `generate` or to a pipeline themselves."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
import torch
from transformers import LogitsProcessor

from lmfe_heal.errors import GenerationError, TokenError, UsageError
from lmfe_heal.generation.constraints import as_healed
from lmfe_heal.generation.row import all_banned_error
from lmfe_heal.integrations.transformers.call import Call, with_signature
from lmfe_heal.integrations.transformers.generations import Generation, Generations, on_host, outputs_in
from lmfe_heal.integrations.transformers.prefixes import Prefix
from lmfe_heal.masking.logits import apply_bitmask, as_numpy_if_free, rows_without_candidate

# Below any score of a live or a finished beam. A row of minus infinity would make a sampler's softmax NaN.
_HOPELESS = -1e20


class TokenEnforcerLogitsProcessor(LogitsProcessor):
    """Holds what `generate` writes to a schema, a compiled pattern, a parser or a healed prompt.

    `schema` may be a list, with one of those for each prompt of the batch. With `max_tokens`, the output is
    finished within so many tokens. One processor serves any number of calls, from any threads.
    """

    def __init__(self, schema: Any, tokenizer: Any, *, max_tokens: int | None = None) -> None:
        is_list = isinstance(schema, list | tuple)
        given = list(schema) if is_list else [schema]
        if not given:
            raise UsageError("the list of schemas is empty")
        distinct = {id(one): one for one in given}
        healed = {key: as_healed(one, tokenizer) for key, one in distinct.items()}
        for one in healed.values():
            one.matcher(max_tokens=max_tokens)  # A budget that is too small raises now.
        constraints = [healed[id(one)] for one in given]
        self._generations = Generations(constraints if is_list else constraints[0], max_tokens)

    @with_signature
    def __call__(self, input_ids: Any, scores: Any) -> Any:
        call = Call.find()
        if call is None:
            generation = self._generations.of_own_loop(on_host(input_ids))
        elif call.has_foreign_tokens:
            return scores  # The model itself checks each of these drafts, under the mask.
        else:
            generation = self._generations.of_call(call)
        length = input_ids.shape[1]
        if length < generation.start:
            return scores

        outputs = outputs_in(input_ids, generation.start)
        prefixes = [generation.prefix(row, output) for row, output in enumerate(outputs)]
        bitmask = np.empty((len(prefixes), (max(scores.shape[1], generation.width) + 31) // 32), np.int32)
        for row, prefix in enumerate(prefixes):
            generation.fill(prefix, bitmask[row])
        # transformers uses the original again, for prompt lookup and output_logits.
        view = as_numpy_if_free(scores)
        own = scores.clone() if view is scores else view.copy()
        apply_bitmask(own, bitmask)
        stuck = rows_without_candidate(own)
        masked = own if view is scores else torch.from_numpy(own)
        for row in stuck:
            _free(masked[row], prefixes[row], generation, length)
        if stuck:
            _raise_if_lost(prefixes, generation, call, length)
        return masked

    def reset(self) -> None:
        """Starts anew in a decoding loop of your own. `generate` and pipelines need no reset."""
        self._generations.forget_own_loop()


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
