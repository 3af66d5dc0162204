"""The arguments that make ExLlamaV3 sample for a row."""

import inspect
import math
from collections.abc import Sequence
from typing import Any

import torch
from exllamav3 import Filter, Job
from exllamav3.generator.sampler import ComboSampler, Sampler, custom

from lmfe_heal.errors import UsageError
from lmfe_heal.generation.constraints import is_allowed
from lmfe_heal.generation.engine import Options, as_list
from lmfe_heal.generation.options import check_options
from lmfe_heal.generation.row import Probe, Row, all_banned_error
from lmfe_heal.integrations.exllama import row_seed
from lmfe_heal.masking.devices import Readback

_REFUSED = {
    "banned_strings": "they rewind the output; use ExLlamaV3TokenEnforcerFilter in a job of your own",
}
_PASSED_ON = {"seed", "min_new_tokens", "max_skips", "max_rq_tokens", "embeddings", "stop_on_loop"}
if "cache_salt" in inspect.signature(Job).parameters:
    _PASSED_ON.add("cache_salt")
else:
    _REFUSED["cache_salt"] = "it needs ExLlamaV3 1.7"
_SETTING_NAMES = set(inspect.signature(ComboSampler).parameters)
_ASK_FOR_SAMPLING = {"temperature", "top_k", "top_p", "min_p", "adaptive_target"}


def arguments_for(rows: Sequence[Row], options: Options) -> list[Options]:
    """For each row, the keywords of a job. The rows take over the stop conditions."""
    known = {"sampler", "stop_conditions", "filters", *_SETTING_NAMES, *_PASSED_ON}
    check_options(options, known, "ExLlamaV3", _REFUSED)
    other_filters = as_list(options.get("filters"))
    if other_filters and len(rows) > 1:
        raise UsageError("filters can't be used in a batch: a filter follows one sequence")
    # Each may ban a forced token, or counts on one unbroken job.
    against_skipping = (
        *(other_filters, _may_ban(_sampler(options))),
        *(options.get(name) for name in ("min_new_tokens", "embeddings", "stop_on_loop")),
    )
    arguments = []
    for index, row in enumerate(rows):
        row.stop_at(as_list(options.get("stop_conditions")))
        if not any(against_skipping):
            row.allow_forcing()
            row.skip(row.skippable)
        sampler = _RowSampler(row, _sampler(options))  # A sampler may keep a sequence's state.
        own = {
            "input_ids": torch.tensor([row.ids]),
            "sampler": sampler,
            "filters": [*other_filters, _RowFilter(row, sampler)],
            "seed": row_seed(options, index),
        }
        arguments.append({name: options[name] for name in _PASSED_ON & options.keys()} | own)
    return arguments


def is_greedy(options: Options) -> bool:
    *_, last = getattr(_sampler(options), "steps", [None])
    if isinstance(last, custom.SS_Fused):
        return bool(last.mode == last.MODE_GREEDY)
    return isinstance(last, custom.SS_Argmax)


def _sampler(options: Options) -> Any:
    """The user's own, or a `ComboSampler` of the settings among the options. The default is greedy."""
    settings = {name: options[name] for name in _SETTING_NAMES & options.keys()}
    if options.get("sampler") is None:
        return ComboSampler(**settings, **({} if settings.keys() & _ASK_FOR_SAMPLING else {"temperature": 0}))
    if settings:
        raise UsageError(f"give a sampler or its settings ({', '.join(sorted(settings))}), not both")
    return options["sampler"]


def _may_ban(sampler: Any) -> bool:
    """Of a sampler or a step that the user wrote, nothing is known."""
    return not isinstance(sampler, custom.CustomSampler) or any(
        isinstance(step, custom.SS_BanTokens | custom.SS_LogitBias)
        or type(step).__module__ != custom.__name__
        for step in sampler.steps
    )


class _RowSampler(Sampler):  # type: ignore[misc]
    """Shows the row the model's logits, which a filter never sees. The engine's own kernel masks them."""

    def __init__(self, row: Row, sampler: Any) -> None:
        super().__init__()
        self.reqs_past_ids, self.reqs_torch_seed = sampler.reqs_past_ids, sampler.reqs_torch_seed
        self._row, self._sampler = row, sampler
        self._sampled_logit: Readback | None = None

    def forward(self, logits: torch.Tensor, *arguments: Any, **options: Any) -> Any:
        flat = logits.view(-1)
        self._row.observe(flat)
        if isinstance(self._row, Probe):
            self._row.keep(flat)
        token = self._sampler.forward(logits, *arguments, **options)
        # This arrives with the token, which the engine reads for all its jobs at once.
        place = token.to(flat.device, torch.long).clamp(0, len(flat) - 1)
        self._sampled_logit = Readback(flat.take(place).float())
        return token

    def had_a_choice(self, token_id: int) -> bool:
        """With no token left, or with NaN, the engine gives some token all the same."""
        logit, self._sampled_logit = self._sampled_logit, None
        return (
            logit is not None and is_allowed(self._row.bitmask, token_id) and logit.wait().item() > -math.inf
        )


class _RowFilter(Filter):  # type: ignore[misc]
    """Never raises, as that would stop every job of the generator."""

    def __init__(self, row: Row, sampler: _RowSampler) -> None:
        super().__init__(None, None, None, True)
        self._row, self._sampler = row, sampler

    def reset(self) -> None:
        """The row is ready."""

    def use_background_worker(self) -> bool:
        return False

    def get_next_logit_mask(self) -> torch.Tensor:
        return torch.from_numpy(self._row.bitmask)[None]

    def accept_token(self, token: int) -> None:
        if not self._row.is_finished and not self._sampler.had_a_choice(token):
            self._row.fail(all_banned_error())
        self._row.accept(token)

    def is_completed(self) -> bool:
        return self._row.is_finished
