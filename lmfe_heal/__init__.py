"""Make a language model write valid JSON or match a regex, even when the prompt stops mid-word."""

from lmfe_heal.errors import (
    CutOffError,
    DeadEndError,
    Error,
    GenerationError,
    LimitError,
    PatternError,
    PrefillError,
    SchemaError,
    TokenError,
    UsageError,
    VocabularyError,
)
from lmfe_heal.generation import Result
from lmfe_heal.healing import Healed, heal
from lmfe_heal.masking import Matcher
from lmfe_heal.masking.logits import apply_bitmask, fill_bitmasks
from lmfe_heal.parsers.json_schema.parser import JsonSchemaParser
from lmfe_heal.parsers.regex.parser import RegexParser
from lmfe_heal.vocabulary import Vocabulary

__all__ = [
    "CutOffError",
    "DeadEndError",
    "Error",
    "GenerationError",
    "Healed",
    "JsonSchemaParser",
    "LimitError",
    "Matcher",
    "PatternError",
    "PrefillError",
    "RegexParser",
    "Result",
    "SchemaError",
    "TokenError",
    "UsageError",
    "Vocabulary",
    "VocabularyError",
    "apply_bitmask",
    "fill_bitmasks",
    "heal",
]
