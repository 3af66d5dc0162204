"""The options that `wrap` takes on transformers, checked, over those of the model's generation config."""

import copy
import inspect
from collections.abc import Sequence
from numbers import Real
from typing import Any

from transformers import DynamicCache, GenerationConfig, GenerationMixin

from lmfe_heal.errors import UsageError
from lmfe_heal.generation.engine import Options, as_list
from lmfe_heal.generation.options import check_options, has_advice, is_off, token_biases
from lmfe_heal.generation.row import Row
from lmfe_heal.integrations.transformers.sampling import Biases, Sampler, Warping

_ONE_AT_A_TIME = "wrap follows one sequence for each prompt, a token at a time"
_REFUSED = {
    **dict.fromkeys(["assistant_model", "custom_generate"], _ONE_AT_A_TIME),
    **dict.fromkeys(["max_new_tokens", "max_length", "token_healing"], ""),
    **dict.fromkeys(["inputs", "input_ids", "inputs_embeds", "attention_mask"], ""),
    **dict.fromkeys(["output_scores", "output_logits", "output_attentions", "output_hidden_states"], ""),
    "return_dict_in_generate": "",
}
_OURS = ("seed", "logit_bias", "presence_penalty", "frequency_penalty")
_OF_CONFIG = {name for name in vars(GenerationConfig()) if not name.startswith("_")}  # type: ignore[no-untyped-call]
_OF_GENERATE = {
    *inspect.signature(GenerationMixin.generate).parameters,
    *("tokenizer", "past_key_values", "trust_remote_code"),
}
_WARPING: Options = {"temperature": 1.0, "top_k": 50, "top_p": 1.0, "min_p": 0.0, "typical_p": 1.0}
"""With `generate`'s defaults."""
# Outside these, logits overflow, and one row's NaN would stop the sampler of its whole batch.
_RANGES = {
    "temperature": (0, 1e9),
    "repetition_penalty": (1e-9, 1e9),
    "presence_penalty": (-1e9, 1e9),
    "frequency_penalty": (-1e9, 1e9),
    "seed": (-(2**63), 2**63),
}
_GREEDY_TEMPERATURE = 1e-9
# A `Sampler` and its row do the work of these, or they have no bearing on the output.
_WITHOUT_GENERATE = {
    *(*_WARPING, "do_sample", "repetition_penalty", "stop_strings", "eos_token_id", "num_beams", "use_cache"),
    *(
        "length_penalty",
        "early_stopping",
        "bos_token_id",
        "pad_token_id",
        "max_length",
        "max_new_tokens",
        "transformers_version",
        "tokenizer",
    ),
}
_NEUTRAL = {
    **dict.fromkeys(["num_return_sequences", "num_beam_groups", "encoder_repetition_penalty"], (1,)),
    "cache_implementation": ("dynamic", "hybrid"),
}
# Each may ban a forced token, or counts on one unbroken call of `generate`.
_AGAINST_SKIPPING = (
    *("bad_words_ids", "begin_suppress_tokens", "no_repeat_ngram_size", "sequence_bias", "suppress_tokens"),
    *("exponential_decay_length_penalty", "forced_bos_token_id", "forced_eos_token_id", "max_time"),
    *("min_length", "min_new_tokens", "guidance_scale", "watermarking_config", "cache_implementation"),
    *("logits_processor", "prefix_allowed_tokens_fn", "stopping_criteria", "streamer"),
    *("cache", "past_key_values"),
)


class Settings:
    """Raises `UsageError` for an option that can't be honoured."""

    def __init__(self, model: Any, options: Options) -> None:
        options = _with_defaults(dict(options))
        known = {*_OURS, *_OF_CONFIG, *_OF_GENERATE, *vars(model.generation_config), *_inputs_of(model)}
        if getattr(type(model), "generate", None) is not GenerationMixin.generate:
            known |= {name for name in options if not has_advice(name)}  # Such as PEFT's adapter_names.
        check_options(options, known - {"self", "kwargs"}, "transformers", _REFUSED)
        seed, logit_bias, presence, frequency = (options.pop(name, None) for name in _OURS)
        self.seed: int | None = seed
        self.for_generate = options
        config = copy.deepcopy(model.generation_config)
        try:
            config.update(**options)
            given = {name: getattr(config, name) for name in _WARPING if getattr(config, name) is not None}
            self._warping = Warping(**_WARPING | given) if config.do_sample else None
            if self._warping:
                self._warping.warpers()  # They check their values.
        except (TypeError, ValueError) as error:
            raise UsageError(str(error)) from error
        _refuse_searches(config)
        self._repetition_penalty = config.repetition_penalty or 1.0
        self._biases = Biases(
            logit_bias=token_biases(logit_bias, model.config.get_text_config().vocab_size),
            presence_penalty=presence or 0,
            frequency_penalty=frequency or 0,
        )
        self._stops = [*as_list(config.stop_strings), *as_list(config.eos_token_id)]

        values = {name: getattr(config, name, None) for name in _OF_CONFIG} | options
        in_use = {
            name for name, value in values.items() if not (is_off(value) or value in _NEUTRAL.get(name, ()))
        }
        is_recurrent = _is_recurrent(model)
        self._may_skip = not (is_recurrent or logit_bias or in_use.intersection(_AGAINST_SKIPPING))
        self.needs_generate = bool(is_recurrent or in_use - _WITHOUT_GENERATE)
        """Whether there is a setting that `sample` can't follow."""

    @property
    def is_greedy(self) -> bool:
        return self._warping is None

    def start(self, rows: Sequence[Row]) -> list[Sampler]:
        """Gives each row its stop conditions, its first forced tokens and a sampler."""
        samplers = []
        for index, row in enumerate(rows):
            seed = None if self.seed is None else self.seed + index
            samplers.append(Sampler(row, self._biases, self._repetition_penalty, self._warping, seed))
            row.stop_at(self._stops)
            if self._may_skip and row.images is None:  # Only the first pass of a call takes images.
                row.allow_forcing()
                row.skip(row.skippable)
        return samplers


def _refuse_searches(config: Any) -> None:
    if (config.num_return_sequences or 1) > 1:
        raise UsageError("num_return_sequences can't be used here: repeat the prompt in generate_batch")
    if (mode := config.get_generation_mode().value) not in ("greedy_search", "sample"):
        raise UsageError(f"{mode} can't be used here: {_ONE_AT_A_TIME}")
    if config.cache_implementation == "paged":
        raise UsageError(
            'cache_implementation="paged" can\'t be used here: transformers then runs no logits processor; '
            "to batch requests as they come, use wrap(..., asynchronous=True)"
        )


def _inputs_of(model: Any) -> list[str]:
    methods = (model.forward, model.prepare_inputs_for_generation)
    return [name for method in methods for name in inspect.signature(method).parameters]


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
    for name, (least, most) in _RANGES.items():
        if (value := options.get(name)) is not None:
            if not (isinstance(value, Real) and least <= float(value) <= most):
                raise UsageError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}")
            options[name] = (int if name == "seed" else float)(options[name])
    if options.get("temperature") is not None and options["temperature"] < _GREEDY_TEMPERATURE:
        del options["temperature"]
        options["do_sample"] = False
    elif _WARPING.keys() & options.keys():
        options.setdefault("do_sample", True)
    return {"num_beams": 1} | configured | options
