"""Mends the places where one `Llama` would break a logits processor's constraint without a word.

`wrap` needs none of this: it runs no callback, and spells its own text.
"""

from __future__ import annotations

import inspect
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from llama_cpp import Llama, LogitsProcessorList

from lmfe_heal.errors import GenerationError
from lmfe_heal.generation.engine import as_list
from lmfe_heal.generation.stops import stopped_early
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
    may_end: bool = True
    """Whether the output is whole without the token."""
    fault: BaseException | None = None

    @classmethod
    def of(cls, llm: Any, position: int | None, stop: Any) -> Draw:
        stops = [each for each in as_list(stop) if each]
        return cls(stops=stops) if position is None else cls(llm._sampler, position + 1, stops)


def repair(llm: Any) -> None:
    """Changes this model alone, and only once."""
    if isinstance(llm, Llama) and "_lmfe_heal_late_draw" not in vars(llm):
        llm._lmfe_heal_late_draw = None
        _replace(llm, "sample", _sample)
        _replace(llm, "_create_completion", _create_completion)
        _replace(llm._model, "detokenize", _detokenize)


def current_draw() -> Draw | None:
    """None if the user calls the processor, and not the engine."""
    return getattr(_thread, "draw", None) or _late_draw()


def _late_draw() -> Draw | None:
    """A model that no processor was made for is repaired at its first token, which the next draw checks."""
    calls: dict[Any, dict[str, Any]] = {}
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code in (Llama.sample.__code__, Llama._create_completion.__code__):
            calls.setdefault(frame.f_code.co_name, frame.f_locals)
    if "sample" not in calls:
        return None
    llm, position = calls["sample"]["self"], calls["sample"]["idx"]
    repair(llm)
    draw = Draw.of(llm, position, calls.get("_create_completion", {}).get("stop"))
    known = llm._lmfe_heal_late_draw  # Another processor's, for the same token.
    draw = llm._lmfe_heal_late_draw = known if known and known.length == draw.length else draw
    return draw


def _replace(owner: Any, name: str, method: Callable[..., Any]) -> None:
    """`method` gets the owner and the original. A bound one would be a cycle, and keep the weights loaded."""
    reference, own = weakref.ref(owner), vars(owner).get(name)

    def replacement(*arguments: Any, **options: Any) -> Any:
        instance = reference()
        return method(
            instance, own or partial(getattr(type(instance), name), instance), *arguments, **options
        )

    setattr(owner, name, replacement)


def _sample(llm: Any, sample: Callable[..., int], *arguments: Any, **options: Any) -> int:
    processors = options.get("logits_processor") or ()
    stops = getattr(processors, "stops", ())
    late, llm._lmfe_heal_late_draw = llm._lmfe_heal_late_draw, None
    if late and late.call is None and late.fault:
        raise late.fault
    if late and late.call is not None and late.call is llm._sampler:
        _settle(late, int(llm.input_ids[late.length]), processors)
    outer, draw = getattr(_thread, "draw", None), Draw.of(llm, options.get("idx"), stops)
    try:
        _thread.draw = draw
        token_id = sample(*arguments, **options)
    finally:
        _thread.draw = outer
    _settle(draw, token_id, processors)
    if isinstance(processors, _Processors):
        processors.may_end = draw.may_end
    return token_id


def _settle(draw: Draw, token_id: int, processors: Iterable[Any]) -> None:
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


def _create_completion(llm: Any, complete: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    if (given := options.get("logits_processor")) is not None:
        processors = options["logits_processor"] = _Processors(given, options.get("stop"))
        if (criteria := options.get("stopping_criteria")) is not None:
            options["stopping_criteria"] = partial(processors.stop_if_whole, criteria)
    return complete(*arguments, **options)


class _Processors(LogitsProcessorList):  # type: ignore[misc]
    """The processors of one completion, which also carry news between it and `sample`."""

    def __init__(self, processors: Iterable[Any], stops: Any) -> None:
        super().__init__(processors)
        self.stops = stops
        self.may_end = True

    def extend(self, bias: Iterable[Any]) -> _Processors:
        """Given a `logit_bias`, the engine goes on with what this returns: of a plain list, None."""
        self[:0] = bias
        return self

    def stop_if_whole(self, criteria: Callable[..., bool], *arguments: Any) -> bool:
        """When a criterion holds, the engine drops the latest token and reports a normal stop."""
        if (wants_stop := criteria(*arguments)) and not self.may_end:
            raise stopped_early("a stopping criterion")
        return wants_stop


def _detokenize(model: Any, original: Any, tokens: Sequence[int], special: bool = False) -> bytes:
    """The original leaves out every token of more than 32 bytes."""
    text = b"".join(pieces_of(model, tokens, special=special))
    return text.removeprefix(b" ") if len(tokens) and tokens[0] == model.token_bos() else text
