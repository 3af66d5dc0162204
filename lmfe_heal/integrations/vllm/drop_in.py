"""lm-format-enforcer's functions for vLLM."""

from typing import Any

from lmfe_heal.drop_in.analyzer import FormatEnforcerAnalyzer
from lmfe_heal.drop_in.enforcer import TokenEnforcer
from lmfe_heal.drop_in.tokenizer_data import TokenEnforcerTokenizerData, data_of
from lmfe_heal.masking.logits import apply_bitmask
from lmfe_heal.parsers.characters.protocol import CharacterLevelParser


def build_vllm_token_enforcer_tokenizer_data(
    tokenizer: Any, use_bitmask: bool = False, vocab_size: int | None = None
) -> TokenEnforcerTokenizerData:
    """It takes a tokenizer, or a `vllm.LLM`, which also gives `vocab_size`: the width of its logits."""
    if hasattr(tokenizer, "llm_engine"):
        vocab_size = vocab_size or tokenizer.llm_engine.model_config.get_vocab_size()
    if hasattr(tokenizer, "get_tokenizer"):
        tokenizer = tokenizer.get_tokenizer()
    eos_token_id = getattr(tokenizer, "eos_token_id", None)
    return data_of(tokenizer, eos_token_id=eos_token_id, use_bitmask=use_bitmask, vocab_size=vocab_size)


build_token_enforcer_tokenizer_data = build_vllm_token_enforcer_tokenizer_data


class VLLMLogitsProcessor:
    """A processor for one request at a time: it takes the output's ids and one row of logits."""

    def __init__(self, token_enforcer: TokenEnforcer, analyze: bool) -> None:
        self.token_enforcer = token_enforcer
        self.analyzer = FormatEnforcerAnalyzer(token_enforcer) if analyze else None

    def __call__(self, input_ids: list[int], scores: Any) -> Any:
        if self.analyzer:
            self.analyzer.report_raw_logits(input_ids, scores)
        masked = scores.clone()
        apply_bitmask(masked, self.token_enforcer.get_allowed_tokens(input_ids)._row)
        return masked


def build_vllm_logits_processor(
    llm: Any, character_level_parser: CharacterLevelParser, analyze: bool = False
) -> VLLMLogitsProcessor:
    """It takes a `vllm.LLM`, a tokenizer or their data."""
    data = llm if isinstance(llm, TokenEnforcerTokenizerData) else build_token_enforcer_tokenizer_data(llm)
    return VLLMLogitsProcessor(TokenEnforcer(data, character_level_parser), analyze)
