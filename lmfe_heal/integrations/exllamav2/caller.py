"""What a filter must know of the generation that it serves, and is not told.

The dynamic generator samples its healed token behind the filter's back, and the streaming generator
rewinds banned strings the same way. No generator tells a filter of stop conditions. Only the caller's own
state shows these things, so `begin` reads that.
"""

from __future__ import annotations

import inspect
from dataclasses import dataclass, field
from typing import Any

from exllamav2.generator import ExLlamaV2DynamicJob, ExLlamaV2StreamingGenerator


@dataclass(frozen=True)
class Caller:
    job: Any = None
    """The job, in the dynamic generators."""
    rolled_back: int | None = None
    """The prompt's last token, if the engine's own healing took it off."""
    already_sampled: int | None = None
    """The token that took its place, if the engine did not wait for the filter."""
    stop_conditions: tuple[str | int, ...] = ()
    prefers_end: bool = False
    bans_strings: bool = False
    padding_for_end: int | None = None
    """The token that the filter is fed in place of an end token."""
    hooks: list[Any] = field(default_factory=list)
    """The user's own list of post-sampling hooks."""

    def runs_beside(self, other: Caller) -> bool:
        if self.job is None or other.job in (None, self.job):
            return False
        return other.job in self.job.generator.active_jobs and not other.job.is_finished


def find_caller() -> Caller:
    """Describes the nearest generator on the stack."""
    return _describe(variables) if (variables := _variables()) else Caller()


def has_stopped() -> bool:
    """Whether `generate_simple` has put padding in place of its stop token. Padding may be plain text too."""
    return any(_variables().get("batch_eos", ()))


def _variables() -> dict[str, Any]:
    frame = inspect.currentframe()
    while frame and not frame.f_globals.get("__name__", "").startswith("exllamav2.generator."):
        frame = frame.f_back
    return frame.f_locals if frame else {}


def _describe(variables: dict[str, Any]) -> Caller:
    owner = variables["self"]
    if isinstance(owner, ExLlamaV2DynamicJob):
        heals = owner.prefix_token is not None
        return Caller(
            job=owner,
            rolled_back=int(owner.prefix_token[0]) if heals else None,
            already_sampled=int(owner.sequences[0].sequence_ids.torch()[0, -1]) if heals else None,
            stop_conditions=(*owner.stop_tokens, *owner.stop_strings),
            prefers_end=owner.filter_prefer_eos,
        )
    if "unhealed_token" in variables:  # generate_simple, which the streaming generator has too.
        token = variables["unhealed_token"]
        return Caller(
            rolled_back=None if token is None else int(token[0]),
            prefers_end=variables["filter_prefer_eos"],
            padding_for_end=owner.tokenizer.pad_token_id,
            hooks=variables["gen_settings"].post_sampling_hooks,
        )
    if isinstance(owner, ExLlamaV2StreamingGenerator):
        return Caller(
            rolled_back=int(variables["last_token"][0]) if owner.heal_next_token else None,
            stop_conditions=(*owner.stop_tokens, *owner.stop_strings),
            prefers_end=owner.filter_prefer_eos,
            bans_strings=bool(owner.banned_strings),
            hooks=owner.settings.post_sampling_hooks,
        )
    return Caller()
