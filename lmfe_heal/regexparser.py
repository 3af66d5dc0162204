"""lm-format-enforcer's path to `RegexParser`."""

from lmfe_heal.parsers.public.regex import RegexParser

__all__ = ["RegexParser"]
