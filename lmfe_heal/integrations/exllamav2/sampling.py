"""The arguments that make ExLlamaV2 sample for a row."""

import copy
import dataclasses
import random
from collections import deque
from collections.abc import Collection, Sequence
from typing import Any

import torch
from exllamav2.generator import ExLlamaV2Sampler
from exllamav2.generator.filters import ExLlamaV2Filter

from lmfe_heal.errors import UsageError
from lmfe_heal.generation.engine import Options, as_list
from lmfe_heal.generation.options import check_options, token_biases
from lmfe_heal.generation.row import Row, mask_rows
from lmfe_heal.integrations.exllama import healing_randomness, row_seed

_REFUSED = {"banned_strings": "ExLlamaV2 can't combine them with a filter"}
_SETTING_NAMES = {field.name for field in dataclasses.fields(ExLlamaV2Sampler.Settings)}
_OTHERS = {"seed", "logit_bias", "gen_settings", "stop_conditions", "filters", "filter_prefer_eos"}
_ASK_FOR_SAMPLING = {"temperature", "top_k", "top_p", "top_a", "min_p", "tfs", "typical", "mirostat"}


def arguments_for(
    rows: Sequence[Row], options: Options, passed_on: Collection[str], config: Any
) -> list[Options]:
    """For each row, the keywords of a job or a stream. The rows take over the stop conditions."""
    check_options(options, {*_OTHERS, *_SETTING_NAMES, *passed_on}, "this ExLlamaV2 generator", _REFUSED)
    settings = _sampler_settings(options)
    if biases := token_biases(options.pop("logit_bias", None), config.vocab_size):
        bias = torch.zeros(config.vocab_size + -config.vocab_size % 32)
        bias[list(biases)] = torch.tensor(list(biases.values()))
        settings.token_bias = bias if settings.token_bias is None else bias + settings.token_bias
    stop_conditions = as_list(options.pop("stop_conditions", None))
    other_filters = as_list(options.pop("filters", None))
    if other_filters and len(rows) > 1:
        raise UsageError("filters can't be used in a batch: a filter follows one sequence")

    # Each may ban a forced token, or counts on one unbroken job.
    against_skipping = (
        *(settings.token_bias is not None, settings.post_sampling_hooks, other_filters),
        *(options.get(name) for name in ("min_new_tokens", "filter_prefer_eos", "embeddings")),
    )
    arguments = []
    for index, row in enumerate(rows):
        row.stop_at(stop_conditions)
        if not any(against_skipping):
            row.allow_forcing()
            row.skip(row.skippable)
        row_filter = _RowFilter(row, can_mask=not options.get("filter_prefer_eos"))
        own = {
            "input_ids": torch.tensor([row.ids]),
            "gen_settings": _with_own_state(settings, row_filter),
            "filters": [*other_filters, row_filter],
            "seed": row_seed(options, index),
        }
        arguments.append(options | own)
    return arguments


def probe_options(options: Options) -> Options:
    """The options that change the model's own logits. A probe gets no penalty and no other filter."""
    settings = ExLlamaV2Sampler.Settings.greedy(token_repetition_penalty=1.0)
    own = {name: options[name] for name in ("loras", "embeddings") if name in options}
    return own | {"gen_settings": settings}


def randomness_for(options: Options) -> random.Random | None:
    settings = _sampler_settings(dict(options))
    return None if settings.top_k == 1 or settings.temperature == 0 else healing_randomness(options)


def _sampler_settings(options: Options) -> Any:
    """`gen_settings`, changed by any of its fields that are given as options. The default is greedy."""
    fields = {name: options.pop(name) for name in _SETTING_NAMES & options.keys()}
    settings = options.pop("gen_settings", None)
    if settings is None:
        samples = fields.keys() & _ASK_FOR_SAMPLING
        settings = ExLlamaV2Sampler.Settings() if samples else ExLlamaV2Sampler.Settings.greedy()
    settings = dataclasses.replace(settings, **fields)
    if settings.cfg_scale is not None:
        raise UsageError("cfg_scale can't be used here: it needs two prompts")
    return settings


def _with_own_state(settings: Any, row_filter: "_RowFilter") -> Any:
    """Mirostat and DRY keep a sequence's state in its settings."""
    hooks = settings.post_sampling_hooks
    return dataclasses.replace(
        settings,
        post_sampling_hooks=hooks and [*hooks, row_filter.feed_if_hidden],
        mirostat_mu=copy.copy(settings.mirostat_mu),
        ngram_trie=None,
        ngram_index=0,
        ngram_history=deque(),
    )


class _RowFilter(ExLlamaV2Filter):  # type: ignore[misc]
    """Never raises, as that would stop every job of the generator."""

    def __init__(self, row: Row, *, can_mask: bool) -> None:
        super().__init__(None, None)
        self._row = row
        self._can_mask = can_mask

    def begin(self, prefix_str: Any) -> None:
        """The row is ready."""

    def feed(self, token: torch.Tensor) -> None:
        self._row.accept(int(token))

    def feed_if_hidden(self, result: Any) -> None:
        """A hook may keep a token from the filters, but it is in the output all the same."""
        if not result.feed_filters:
            self.feed(result.sampled_token)

    def can_mask_logits(self) -> bool:
        return self._can_mask

    def prepare_logit_mask(self) -> bool:
        return True

    def mask_logits(self, logits: torch.Tensor) -> torch.Tensor:
        mask_rows([self._row], logits.view(1, -1))
        return logits

    def next(self) -> tuple[list[int] | None, list[int]]:
        if self._row.is_finished:
            return None, []
        return self._row.allowed_tokens(), []
