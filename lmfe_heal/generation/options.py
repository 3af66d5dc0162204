"""Refuses the options that an engine would swallow or misread, and names the right way."""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import fields
from difflib import get_close_matches
from typing import Any

from lmfe_heal.errors import UsageError
from lmfe_heal.generation.engine import Options
from lmfe_heal.generation.request import Request
from lmfe_heal.parsers.public.json_schema import JsonSchemaParser

_ADVICE = {
    name: advice
    for names, advice in {
        "max_new_tokens max_length max_completion_tokens max_output_tokens n_predict": "use max_tokens",
        "token_healing": "use heal, which is on by default",
        "stop_strings stop_conditions stop_sequences stop_token_ids eos_token_id": "use stop",
        "n num_return_sequences best_of": "repeat the prompt in generate_batch",
        "stream streamer stream_options": "use the stream method",
        "enable_thinking reasoning_effort": "put it in chat_template_kwargs",
        "messages system inputs input_ids inputs_embeds attention_mask": "the prompt is the first argument",
        "response_format response_model json_schema structured_outputs guided_json guided_regex "
        "guided_choice guided_grammar grammar regex pattern parser": "give the constraint as the schema",
        "output_scores output_logits logprobs top_logprobs return_logits return_probs return_top_tokens": (
            "use confidence=True for the probability of each value, or trace=True for each token"
        ),
        "return_dict_in_generate output_attentions output_hidden_states": (
            "the output is always a Result; for the engine's own, give it our logits processor or filter"
        ),
    }.items()
    for name in names.split()
}
# One setting, as each engine spells it.
_SYNONYMS = [
    ("repetition_penalty", "repeat_penalty", "token_repetition_penalty", "rep_p"),
    ("presence_penalty", "token_presence_penalty", "pres_p"),
    ("frequency_penalty", "token_frequency_penalty", "freq_p"),
    ("typical_p", "typical"),
    ("min_new_tokens", "min_tokens"),
    ("logit_bias", "bad_words_ids", "suppress_tokens"),
    ("logits_processor", "logits_processors", "filters"),
    ("generation_config", "sampling_params", "gen_settings", "sampler"),
]


def check_options(
    options: Options, known: Collection[str], engine: str, refused: Mapping[str, str] | None = None
) -> None:
    """Raises for an option that is not `known`, or is `refused` and turned on. Takes out those turned off.

    An empty reason in `refused` stands for the advice that all engines share.
    """
    reasons = {name: advice for name, advice in _ADVICE.items() if name not in known}
    reasons |= {name: reason or _ADVICE[name] for name, reason in (refused or {}).items()}
    for name in list(options):
        if name in reasons:
            if not is_off(options.pop(name)):
                raise UsageError(f"{name} can't be used here: {reasons[name]}")
        elif name not in known and options[name] is None:
            del options[name]
        elif name not in known:
            usable = sorted(set(known) - reasons.keys())
            raise UsageError(f"unknown option {name} for {engine}: {_advice(name, usable)}")


def has_advice(name: str) -> bool:
    """Whether users are known to bring this option from elsewhere."""
    return name in _ADVICE or name in inspect.signature(JsonSchemaParser).parameters


def is_off(value: Any) -> bool:
    """An array has no truth value, and is never off."""
    return value is None or (isinstance(value, int | float | str | list | tuple) and not value)


def token_biases(logit_bias: Any, size: int) -> dict[int, float]:
    """The option `logit_bias`, whose ids may be strings, as in JSON. Minus infinity bans a token."""
    try:
        biases = {int(token): float(bias) for token, bias in dict(logit_bias or {}).items()}
    except (TypeError, ValueError):
        raise UsageError(f"logit_bias maps token ids to numbers, but is {logit_bias!r}") from None
    for token, bias in biases.items():
        if not 0 <= token < size:
            raise UsageError(f"logit_bias has token {token}, but the model has {size} tokens")
        if not bias <= 1e9:
            raise UsageError(f"logit_bias has {bias} for token {token}, where 1e9 is the most")
    return biases


def _advice(name: str, known: Collection[str]) -> str:
    ours = [field.name for field in fields(Request)]
    if name == "do_sample":
        return "a temperature turns sampling on, and 0 is greedy"
    if name in inspect.signature(JsonSchemaParser).parameters:
        return f"it is the parser's, so give JsonSchemaParser(schema, {name}=...) as the schema"
    synonyms = [other for group in _SYNONYMS if name in group for other in group if other in known]
    if meant := synonyms or get_close_matches(name, [*ours, *known], cutoff=0.75):
        return f"did you mean {meant[0]}?"
    return f"it is neither one of the engine's settings nor one of ours ({', '.join(ours)})"
