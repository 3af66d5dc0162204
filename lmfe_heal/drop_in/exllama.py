"""lm-format-enforcer's function for ExLlamaV2, which serves ExLlamaV3 too."""

from typing import Any

from lmfe_heal.drop_in.tokenizer_data import TokenEnforcerTokenizerData, data_of


def build_token_enforcer_tokenizer_data(
    tokenizer: Any, use_bitmask: bool = False
) -> TokenEnforcerTokenizerData:
    """The data of the engine's tokenizer, which its filter takes in place of that."""
    data = data_of(tokenizer, eos_token_id=tokenizer.eos_token_id, use_bitmask=use_bitmask)
    data._tokenizer = tokenizer
    return data
