"""lm-format-enforcer's path to `TokenEnforcer`."""

from lmfe_heal.drop_in.enforcer import TokenEnforcer
from lmfe_heal.drop_in.token_list import TokenList
from lmfe_heal.drop_in.tokenizer_data import TokenEnforcerTokenizerData

__all__ = ["TokenEnforcer", "TokenEnforcerTokenizerData", "TokenList"]
