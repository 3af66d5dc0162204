"""lm-format-enforcer's path to its exception, which is the base of all in `errors`."""

from lmfe_heal.errors import Error

LMFormatEnforcerException = Error

__all__ = ["LMFormatEnforcerException"]
