"""`wrap` for a transformers model."""

import copy
import inspect
import random
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from transformers import DynamicCache, LogitsProcessorList, StoppingCriteriaList

from lmfe_heal.chat.model import TokenizerChat
from lmfe_heal.errors import UsageError
from lmfe_heal.generation.engine import Engine, Options, as_list, refuse_options
from lmfe_heal.generation.row import Probe, Row, mask_rows
from lmfe_heal.generation.wrapper import Wrapper
from lmfe_heal.integrations.transformers.call import with_signature
from lmfe_heal.vocabulary import Vocabulary

_ONE_AT_A_TIME = "wrap follows one sequence for each prompt, a token at a time"
_REFUSED = {
    "max_new_tokens": "use max_tokens",
    "max_length": "use max_tokens",
    "token_healing": "use heal, which is on by default",
    "assistant_model": _ONE_AT_A_TIME,
    "custom_generate": _ONE_AT_A_TIME,
}
_SAMPLER_OPTIONS = {"temperature", "top_k", "top_p", "min_p", "typical_p"}
# Each may ban a forced token, or counts on one unbroken call of `generate`.
_AGAINST_SKIPPING = (
    *("bad_words_ids", "begin_suppress_tokens", "no_repeat_ngram_size", "sequence_bias", "suppress_tokens"),
    *("exponential_decay_length_penalty", "forced_bos_token_id", "forced_eos_token_id", "max_time"),
    *("min_length", "min_new_tokens", "guidance_scale", "watermarking_config", "cache_implementation"),
    *("logits_processor", "prefix_allowed_tokens_fn", "stopping_criteria", "streamer"),
    *("cache", "past_key_values"),
)


def wrap(model: Any, tokenizer: Any, *, batch_size: int = 16) -> Wrapper:
    """Gives a causal language model `generate`, `generate_batch` and `stream`, healed and constrained."""
    return Wrapper(_TransformersEngine(model, tokenizer, batch_size))


class _TransformersEngine(TokenizerChat, Engine):
    def __init__(self, model: Any, tokenizer: Any, batch_size: int) -> None:
        if not hasattr(model, "generate") or model.config.is_encoder_decoder:
            raise UsageError(
                f"wrap needs a causal language model, not {type(model).__name__}; "
                "give an encoder-decoder model's generate() a TokenEnforcerLogitsProcessor"
            )
        if batch_size < 1:
            raise UsageError(f"batch_size must be positive, not {batch_size}")
        self._model, self._tokenizer, self._batch_size = model, tokenizer, batch_size
        self.vocabulary = Vocabulary.from_tokenizer(tokenizer)
        end_ids = {*self.vocabulary.eos_token_ids, *as_list(model.generation_config.eos_token_id)}
        if end_ids != set(self.vocabulary.eos_token_ids):
            self.vocabulary = Vocabulary.from_tokenizer(tokenizer, eos_token_ids=sorted(end_ids))
        self.context_length = getattr(model.config.get_text_config(), "max_position_embeddings", sys.maxsize)
        takes_cache = "cache" in inspect.signature(model.forward).parameters
        self._cache_name = "cache" if takes_cache else "past_key_values"  # Its older name.
        start_id = tokenizer.bos_token_id
        self.start_token_id = tokenizer.eos_token_id if start_id is None else start_id

    def run(self, rows: Sequence[Row], options: Options) -> Generator[None, None, None]:
        refuse_options(options, _REFUSED)
        seed = options.pop("seed", None)
        options = _with_defaults(options)
        config = copy.deepcopy(self._model.generation_config)
        try:
            config.update(**options)
        except ValueError as error:
            raise UsageError(str(error)) from error
        if (config.num_return_sequences or 1) > 1:
            raise UsageError("num_return_sequences can't be used here: repeat the prompt in generate_batch")
        if (mode := config.get_generation_mode().value) not in ("greedy_search", "sample"):
            raise UsageError(f"{mode} can't be used here: {_ONE_AT_A_TIME}")
        settings = (options.get(name, getattr(config, name, None)) for name in _AGAINST_SKIPPING)
        may_skip = not _is_recurrent(self._model) and all(value in (None, 0, []) for value in settings)
        for row in rows:
            row.stop_at([*as_list(config.stop_strings), *as_list(config.eos_token_id)])
            if may_skip:
                row.allow_forcing()
                row.skip(row.skippable)
        with _seeded(seed):
            waiting = sorted(rows, key=lambda row: len(row.ids))  # Similar lengths need little padding.
            for start in range(0, len(waiting), self._batch_size):
                group = waiting[start : start + self._batch_size]
                # When the longest row fills the context, the others go on without it.
                while group := [row for row in group if not row.is_finished]:
                    self._generate(group, options)
                    yield

    @torch.inference_mode()
    def score(self, probes: Sequence[Probe], options: Options) -> None:
        model, cache, cached = self._model, None, 0
        use_cache = options.get("use_cache", model.generation_config.use_cache)
        settings: Options = {"use_cache": use_cache is not False}
        cache_name = self._cache_name
        if "logits_to_keep" in inspect.signature(model.forward).parameters:
            settings["logits_to_keep"] = 1
        for probe in probes:
            ids = torch.tensor([probe.ids[cached:]], device=model.device)
            known: Options = {} if cache is None else {cache_name: copy.deepcopy(cache)}
            output = model(input_ids=ids, **known, **settings)
            probe.keep(output.logits[0, -1])
            if probe is probes[0] and (cache := output.get(cache_name)) is not None:
                cached = len(probe.ids)

    def randomness(self, options: Options) -> random.Random | None:
        if not _with_defaults(dict(options)).get("do_sample", self._model.generation_config.do_sample):
            return None
        with _seeded(options.get("seed")):
            return random.Random(int(torch.randint(2**62, ())))

    def _generate(self, rows: list[Row], options: Options) -> None:
        """Breaks off wherever all rows have forced tokens, and goes on from the cache with those added."""
        width = max(len(row.ids) for row in rows)
        full_length = width + min(max(row.steps_left for row in rows), self.context_length - width)
        end_ids, device = list(self.vocabulary.eos_token_ids), self._model.device
        # Padding that repeats a token of the prompt does not change a repetition penalty.
        ids = torch.tensor([row.ids[:1] * (width - len(row.ids)) + row.ids for row in rows], device=device)
        padding = torch.tensor([[width - len(row.ids)] for row in rows], device=device)
        processors = as_list(options.get("logits_processor"))
        criteria = as_list(options.get("stopping_criteria"))
        cache: Options = {}
        while True:
            hooks = _Hooks(rows)
            own = {
                "attention_mask": (torch.arange(ids.shape[1], device=device) >= padding).long(),
                "max_new_tokens": full_length - ids.shape[1],
                "eos_token_id": end_ids,
                "pad_token_id": end_ids[0],
                "stop_strings": None,
                "return_dict_in_generate": True,
                # The mask comes last, so that no processor of the user's can lift it.
                "logits_processor": LogitsProcessorList([*processors, hooks]),
                "stopping_criteria": StoppingCriteriaList([hooks.accept, *criteria]),
            }
            output = self._model.generate(ids, **(options | own | cache))
            ids, count = output.sequences, hooks.skippable
            if not count:
                break
            skipped = [end_ids[:1] * count if row.is_finished else row.skip(count) for row in rows]
            ids = torch.cat([ids, torch.tensor(skipped, device=ids.device)], dim=1)
            if ids.shape[1] >= full_length or all(row.is_finished for row in rows):
                return
            if output.get(self._cache_name) is not None:
                cache = {self._cache_name: output[self._cache_name]}
        if ids.shape[1] < full_length:
            for row in rows:
                row.end("a stopping criterion")


class _Hooks:
    """Follows one call of `generate`. On a GPU that may run a step past its stop, which is ignored."""

    def __init__(self, rows: list[Row]) -> None:
        self._rows = rows
        self.skippable = 0

    @with_signature
    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if not self.skippable:
            mask_rows(self._rows, scores)
        return scores

    def accept(self, input_ids: torch.Tensor, scores: Any) -> torch.Tensor:
        if not self.skippable:
            for row, token_id in zip(self._rows, input_ids[:, -1].tolist(), strict=True):
                row.accept(token_id)
            self.skippable = min((row.skippable for row in self._rows if not row.is_finished), default=0)
        stops = [row.is_finished or self.skippable > 0 for row in self._rows]
        return torch.tensor(stops, device=input_ids.device)


def _is_recurrent(model: Any) -> bool:
    """Such a model's cache can't be relied on to take several tokens in one pass."""
    is_stateful = getattr(model, "_is_stateful", False)  # How older releases say it.
    return is_stateful or any(getattr(DynamicCache(config=model.config), "is_linear", ()))


def _with_defaults(options: Options) -> Options:
    """The user's settings as plain keywords. A sampler setting turns sampling on, but for temperature 0."""
    config = options.pop("generation_config", None)
    configured = {} if config is None else config.to_diff_dict()
    for name in ("transformers_version", "_from_model_config", "max_length", "max_new_tokens"):
        configured.pop(name, None)
    if options.get("temperature") == 0:
        del options["temperature"]
        options["do_sample"] = False
    elif _SAMPLER_OPTIONS & options.keys():
        options.setdefault("do_sample", True)
    return {"num_beams": 1} | configured | options


@contextmanager
def _seeded(seed: int | None) -> Iterator[None]:
    with torch.random.fork_rng(devices=range(torch.cuda.device_count()), enabled=seed is not None):
        if seed is not None:
            torch.manual_seed(seed)
        yield
