"""The logits processor that users hand to `generate` or to a pipeline themselves."""

from __future__ import annotations

import math
from typing import Any

import torch
from transformers import LogitsProcessor

from lmfe_heal.errors import UsageError
from lmfe_heal.generation.constraints import as_healed
from lmfe_heal.integrations.transformers.call import Call, with_signature
from lmfe_heal.integrations.transformers.generations import Generations, on_host
from lmfe_heal.integrations.transformers.losses import guard, settle
from lmfe_heal.integrations.transformers.paged import refuse_paged_calls
from lmfe_heal.masking.devices import Readback, is_remote
from lmfe_heal.masking.logits import apply_bitmask, as_numpy_if_free, rows_without_candidate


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
        refuse_paged_calls(TokenEnforcerLogitsProcessor)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        refuse_paged_calls(TokenEnforcerLogitsProcessor)  # This may be another process.

    @with_signature
    def __call__(self, input_ids: Any, scores: Any) -> Any:
        # This comes back with the ids, in one wait. Only a token that was banned before us needs another.
        lowest = Readback(scores.detach().amin().float()) if is_remote(scores) else None
        call = Call.find()
        if call is None:
            input_ids = input_ids.cpu()
            generation = self._generations.of_own_loop(on_host(input_ids))
        elif call.has_foreign_tokens:
            return scores  # The model itself checks each of these drafts, under the mask.
        else:
            generation = self._generations.of_call(call)
            guard(call, generation, self)
        length = input_ids.shape[1]
        if length < generation.start:
            return scores

        prefixes, bitmask = generation.masks(input_ids, scores.shape[1])
        # transformers uses the original again, for prompt lookup and output_logits.
        view = as_numpy_if_free(scores)
        own = scores.clone() if view is scores else view.copy()
        apply_bitmask(own, bitmask)
        has_choice = lowest and lowest.wait() > -math.inf and bitmask[:, : own.shape[1] // 32].any(1).all()
        masked = own if view is scores else torch.from_numpy(own)
        settle([] if has_choice else rows_without_candidate(own), masked, prefixes, generation, call, length)
        return masked

    def reset(self) -> None:
        """Starts anew in a decoding loop of your own. `generate` and pipelines need no reset."""
        self._generations.forget_own_loop()
