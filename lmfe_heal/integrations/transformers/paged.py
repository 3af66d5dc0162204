"""Refuses continuous batching, where transformers would drop our logits processor without a word.

It never touches the processor there, and a processor is not given the model, so this wraps a method of the
class. Calls that have no processor of ours pass through unchanged.
"""

import inspect
from functools import cache, wraps
from typing import Any

from transformers import GenerationMixin

from lmfe_heal.errors import GenerationError
from lmfe_heal.generation.engine import as_list


@cache
def refuse_paged_calls(kind: type) -> None:
    """From now on, `generate_batch` raises if it, or the `generate` that hands over to it, has such a one."""
    original = GenerationMixin.generate_batch

    @wraps(original)
    def generate_batch(*arguments: Any, **options: Any) -> Any:
        given, caller = as_list(options.get("logits_processor")), inspect.currentframe()
        while caller := caller and caller.f_back:
            if caller.f_code.co_name == "generate" and caller.f_globals.get("GenerationMixin"):
                given += as_list(caller.f_locals.get("logits_processor"))
        if any(isinstance(processor, kind) for processor in given):
            raise GenerationError(
                'with cache_implementation="paged" or generate_batch, transformers runs no logits processor '
                "of yours, so the output would be unconstrained; use another cache, or wrap()",
                setting="cache_implementation",
            )
        return original(*arguments, **options)

    GenerationMixin.generate_batch = generate_batch  # type: ignore[method-assign]
