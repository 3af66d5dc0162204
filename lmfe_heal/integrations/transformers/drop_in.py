"""lm-format-enforcer's functions for transformers."""

import copy
from functools import partial
from typing import Any

from lmfe_heal.drop_in.analyzer import FormatEnforcerAnalyzer
from lmfe_heal.drop_in.enforcer import TokenEnforcer
from lmfe_heal.drop_in.token_list import TokenList
from lmfe_heal.drop_in.tokenizer_data import TokenEnforcerTokenizerData, data_of
from lmfe_heal.errors import GenerationError, TokenError
from lmfe_heal.generation.constraints import as_healed
from lmfe_heal.integrations.transformers.call import Call
from lmfe_heal.integrations.transformers.generations import Generations, outputs_in
from lmfe_heal.integrations.transformers.losses import guard
from lmfe_heal.parsers.characters.protocol import CharacterLevelParser
from lmfe_heal.parsers.recognizer import Recognizer


def build_token_enforcer_tokenizer_data(
    tokenizer: Any, use_bitmask: bool = False, vocab_size: int | None = None
) -> TokenEnforcerTokenizerData:
    """`vocab_size` is the width of the model's logits, if that is not the tokenizer's length."""
    return data_of(
        tokenizer,
        eos_token_id=getattr(tokenizer, "eos_token_id", None),
        use_bitmask=use_bitmask,
        vocab_size=vocab_size,
        decoder=partial(_whole_characters, tokenizer),
    )


def _whole_characters(tokenizer: Any, tokens: list[int]) -> str:
    text: str = tokenizer.decode(tokens)
    return text.rstrip("\ufffd")


class TransformersPrefixAllowedTokensFn:
    """A `prefix_allowed_tokens_fn`. It serves any number of calls of `generate`."""

    def __init__(self, token_enforcer: TokenEnforcer) -> None:
        self.token_enforcer = token_enforcer
        self._latest: tuple[Recognizer, Generations] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.token_enforcer,)

    def __call__(self, batch_id: int, sent: Any) -> list[int]:
        call = Call.find()
        if call is None:
            return self.token_enforcer.get_allowed_tokens(sent)._ids()
        if call.has_foreign_tokens:
            return [0]  # We can't judge an assistant's other vocabulary. The model checks each draft.
        generation = self._generations().of_call(call)
        guard(call, generation, self)
        if len(sent) < generation.start and generation.settings.forced_start_id is not None:
            return [generation.settings.forced_start_id]
        prefix = generation.prefix(0, outputs_in(sent[None], generation.start)[0])  # One parser for all.
        allowed = TokenList(False, generation.width)
        generation.fill(prefix, allowed._row)
        if prefix.fault is None:
            return allowed._ids()
        # A search fills its beams with forbidden tokens where too few are allowed, and a draft may hold any.
        is_dropped = generation.settings.beams > 1 or call.is_draft(len(sent))
        if is_dropped and isinstance(prefix.fault, TokenError | GenerationError):
            return list(generation.stop_ids)
        raise copy.copy(prefix.fault)

    def _generations(self) -> Generations:
        parser, latest = self.token_enforcer._running(), self._latest
        if latest is None or latest[0] is not parser:
            healed = as_healed(parser, self.token_enforcer._vocabulary)
            latest = self._latest = parser, Generations(healed, None)
        return latest[1]


def build_transformers_prefix_allowed_tokens_fn(
    tokenizer_data: Any, character_level_parser: CharacterLevelParser
) -> TransformersPrefixAllowedTokensFn:
    """For `prefix_allowed_tokens_fn=` of `generate` or of a pipeline. It takes a tokenizer or its data."""
    if not isinstance(tokenizer_data, TokenEnforcerTokenizerData):
        tokenizer_data = build_token_enforcer_tokenizer_data(tokenizer_data)
    return TransformersPrefixAllowedTokensFn(TokenEnforcer(tokenizer_data, character_level_parser))


def generate_enforced(
    model: Any, tokenizer: Any, character_level_parser: CharacterLevelParser, **kwargs: Any
) -> Any:
    """`model.generate(**kwargs)`, held to the parser.

    With `return_dict_in_generate` and `output_scores`, and no beams, the result of one prompt has
    `enforced_scores`: the report of a `FormatEnforcerAnalyzer` on its first sequence.
    """
    allowed = build_transformers_prefix_allowed_tokens_fn(tokenizer, character_level_parser)
    if not (kwargs.get("return_dict_in_generate") and kwargs.get("output_scores")) or _is_wide(model, kwargs):
        return model.generate(**kwargs, prefix_allowed_tokens_fn=allowed)
    output = model.generate(**kwargs | {"output_logits": True}, prefix_allowed_tokens_fn=allowed)
    analyzer, tokens = FormatEnforcerAnalyzer(allowed.token_enforcer), output.sequences[0].tolist()
    for size, logits in enumerate(output.logits, len(tokens) - len(output.logits)):
        analyzer.report_raw_logits(tokens[:size], logits[0])
    if not kwargs.get("output_logits"):
        output = type(output)(**{name: value for name, value in output.items() if name != "logits"})
    output.enforced_scores = analyzer.generate_report_dict(tokens)
    return output


def _is_wide(model: Any, options: dict[str, Any]) -> bool:
    """Whether there are several prompts or beams."""
    configs = (options.get("generation_config"), model.generation_config)
    beams = [options.get("num_beams"), *[getattr(config, "num_beams", None) for config in configs]]
    prompts = [options.get(name) for name in ("input_ids", "inputs", "inputs_embeds")]
    return next(filter(None, beams), 1) > 1 or any(len(each) > 1 for each in prompts if each is not None)
