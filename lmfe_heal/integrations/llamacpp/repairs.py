"""Mends the places where llama-cpp-python would break a logits processor's constraint without a word.

`wrap` needs none of this: it runs no callback, and spells its own text.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

from llama_cpp import Llama, LogitsProcessorList
from llama_cpp._internals import LlamaModel

from lmfe_heal.errors import GenerationError
from lmfe_heal.generation.engine import as_list
from lmfe_heal.vocabulary.readers.llamacpp import pieces_of

_thread = threading.local()


class Guarded:
    """A processor that must run at each step of a call that it was given to."""


@dataclass
class Draw:
    """The choice of one token. Processors run in a callback from C, which swallows what they raise."""

    call: object | None = None
    """Stands for the call of `generate`. None when the user calls `sample`."""
    length: int | None = None
    """How many of the input ids come before the token. The rest are a draft model's guesses."""
    stops: Sequence[str] = ()
    checks: dict[Guarded, Callable[[int], None]] = field(default_factory=dict)
    """Each processor that has run leaves one here, for the token that is drawn."""
    fault: BaseException | None = None


def current_draw() -> Draw | None:
    return getattr(_thread, "draw", None)


def install() -> None:
    for owner, name, replacement in _REPLACEMENTS:
        setattr(owner, name, replacement)


def _raising_faults(sample: Callable[..., int]) -> Callable[..., int]:
    @wraps(sample)
    def checked_sample(llm: Any, *arguments: Any, **options: Any) -> int:
        processors = options.get("logits_processor") or ()
        outer, draw = current_draw(), Draw(stops=getattr(processors, "stops", ()))
        if (position := options.get("idx")) is not None:
            draw.call, draw.length = llm._sampler, position + 1
        try:
            _thread.draw = draw
            token_id = sample(llm, *arguments, **options)
        finally:
            _thread.draw = outer
        if draw.fault is not None:
            raise draw.fault
        if any(isinstance(each, Guarded) and each not in draw.checks for each in processors):
            raise GenerationError(
                "llama-cpp-python sampled without running the constraint: a processor before it raised, "
                "an interrupt was swallowed, or sample() kept the sampler of an earlier call",
                setting="logits_processor",
            )
        for check in draw.checks.values():
            check(token_id)
        return token_id

    return checked_sample


def _keeping_processors(complete: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(complete)
    def complete_with_processors(llm: Any, *arguments: Any, **options: Any) -> Any:
        if (processors := options.get("logits_processor")) is not None:
            options["logits_processor"] = _Processors(processors, as_list(options.get("stop")))
        return complete(llm, *arguments, **options)

    return complete_with_processors


class _Processors(LogitsProcessorList):  # type: ignore[misc]
    """The processors of one completion, which also carry its stop strings down to `sample`."""

    def __init__(self, processors: Iterable[Any], stops: Sequence[str]) -> None:
        super().__init__(processors)
        self.stops = [stop for stop in stops if stop]

    def extend(self, bias: Iterable[Any]) -> _Processors:
        """Given a `logit_bias`, the engine goes on with what this returns: of a plain list, None."""
        return _Processors([*bias, *self], self.stops)


def _detokenize(model: Any, tokens: Sequence[int], special: bool = False) -> bytes:
    """The original leaves out every token of more than 32 bytes."""
    text = b"".join(pieces_of(model, tokens, special=special))
    return text.removeprefix(b" ") if len(tokens) and tokens[0] == model.token_bos() else text


_REPLACEMENTS = (
    (Llama, "sample", _raising_faults(Llama.sample)),
    (Llama, "_create_completion", _keeping_processors(Llama._create_completion)),
    (LlamaModel, "detokenize", _detokenize),
)
