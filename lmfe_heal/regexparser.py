"""lm-format-enforcer's path to `RegexParser`."""

from lmfe_heal.drop_in.parsers import RegexParser

__all__ = ["RegexParser"]
