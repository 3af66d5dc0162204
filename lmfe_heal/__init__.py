"""Make a language model write valid JSON or match a regex, even when the prompt stops mid-word."""

from lmfe_heal.errors import (
    BudgetError,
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
from lmfe_heal.generation import Result, TraceStep, Update
from lmfe_heal.healing import Healed, heal
from lmfe_heal.masking import Matcher
from lmfe_heal.masking.logits import apply_bitmask, fill_bitmasks
from lmfe_heal.parsers.combinators.parsers import (
    FreeTextParser,
    RepeatParser,
    SequenceParser,
    SpecialToken,
    StringParser,
    UnionParser,
)
from lmfe_heal.parsers.combinators.thinking import ThinkingParser
from lmfe_heal.parsers.json_schema.parser import JsonSchemaParser
from lmfe_heal.parsers.limits import Limits
from lmfe_heal.parsers.regex.parser import RegexParser
from lmfe_heal.parsers.tools.calls import ToolCall, ToolReply
from lmfe_heal.parsers.tools.parser import ToolCallParser
from lmfe_heal.vocabulary import Vocabulary

__all__ = [
    "BudgetError",
    "CutOffError",
    "DeadEndError",
    "Error",
    "FreeTextParser",
    "GenerationError",
    "Healed",
    "JsonSchemaParser",
    "LimitError",
    "Limits",
    "Matcher",
    "PatternError",
    "PrefillError",
    "RegexParser",
    "RepeatParser",
    "Result",
    "SchemaError",
    "SequenceParser",
    "SpecialToken",
    "StringParser",
    "ThinkingParser",
    "TokenError",
    "ToolCall",
    "ToolCallParser",
    "ToolReply",
    "TraceStep",
    "UnionParser",
    "Update",
    "UsageError",
    "Vocabulary",
    "VocabularyError",
    "apply_bitmask",
    "fill_bitmasks",
    "heal",
]
