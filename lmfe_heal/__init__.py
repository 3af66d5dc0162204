"""Make a language model write valid JSON or match a regex, even when the prompt stops mid-word."""

from lmfe_heal.errors import (
    DeadEndError,
    Error,
    LimitError,
    PatternError,
    PrefillError,
    SchemaError,
    TokenError,
    UsageError,
    VocabularyError,
)
from lmfe_heal.healing import Healed, heal
from lmfe_heal.masking import Matcher
from lmfe_heal.masking.logits import apply_bitmask, fill_bitmasks
from lmfe_heal.parsers.json_schema.parser import JsonSchemaParser
from lmfe_heal.parsers.regex.parser import RegexParser
from lmfe_heal.vocabulary import Vocabulary

__all__ = [
    "DeadEndError",
    "Error",
    "Healed",
    "JsonSchemaParser",
    "LimitError",
    "Matcher",
    "PatternError",
    "PrefillError",
    "RegexParser",
    "SchemaError",
    "TokenError",
    "UsageError",
    "Vocabulary",
    "VocabularyError",
    "apply_bitmask",
    "fill_bitmasks",
    "heal",
]
