"""lm-format-enforcer's functions for llama-cpp-python."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmfe_heal.drop_in.analyzer import FormatEnforcerAnalyzer
from lmfe_heal.drop_in.enforcer import TokenEnforcer
from lmfe_heal.drop_in.tokenizer_data import TokenEnforcerTokenizerData, data_of
from lmfe_heal.generation.constraints import as_healed
from lmfe_heal.integrations.llamacpp.processor import Generation, Logits, TokenEnforcerLogitsProcessor
from lmfe_heal.integrations.llamacpp.repairs import Draw, current_draw, repair
from lmfe_heal.masking.logits import apply_bitmask
from lmfe_heal.parsers.characters.protocol import CharacterLevelParser


def build_token_enforcer_tokenizer_data(llm: Any) -> TokenEnforcerTokenizerData:
    """The data of a loaded `Llama`."""
    repair(llm)
    return data_of(llm, eos_token_id=llm.token_eos())


class LlamaCppLogitsProcessor(TokenEnforcerLogitsProcessor):
    """With `analyze`, its `analyzer` notes the logits of each step."""

    def __init__(self, token_enforcer: TokenEnforcer, analyze: bool) -> None:
        super().__init__(token_enforcer._running(), token_enforcer._vocabulary)
        self.token_enforcer = token_enforcer
        self.analyzer = FormatEnforcerAnalyzer(token_enforcer) if analyze else None

    def __call__(self, input_ids: NDArray[np.intc], scores: Logits) -> Logits:
        draw = current_draw()
        if self.analyzer:
            self.analyzer.report_raw_logits(input_ids[: draw and draw.length].tolist(), scores)
        if draw is not None:
            return super().__call__(input_ids, scores)
        # A loop of the user's own may take its sequences in any order.
        apply_bitmask(scores, self.token_enforcer.get_allowed_tokens(input_ids)._row)
        return scores

    def _start(self, input_ids: NDArray[np.intc], draw: Draw) -> Generation:
        self._healed = as_healed(self.token_enforcer._running(), self.token_enforcer._vocabulary)
        return super()._start(input_ids, draw)


def build_llamacpp_logits_processor(
    llm: Any, character_level_parser: CharacterLevelParser, analyze: bool = False
) -> LlamaCppLogitsProcessor:
    """For the `logits_processor` list of a call. It takes a `Llama` or its data."""
    data = llm if isinstance(llm, TokenEnforcerTokenizerData) else build_token_enforcer_tokenizer_data(llm)
    return LlamaCppLogitsProcessor(TokenEnforcer(data, character_level_parser), analyze)
