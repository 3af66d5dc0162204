"""lm-format-enforcer's path to `TokenList`."""

from lmfe_heal.drop_in.token_list import TokenList

__all__ = ["TokenList"]
