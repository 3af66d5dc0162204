"""Make a language model write valid JSON or match a regex, even when the prompt stops mid-word."""

from lmfe_heal import consts as consts
from lmfe_heal import tokenlist as tokenlist
from lmfe_heal.analyzer import FormatEnforcerAnalyzer
from lmfe_heal.characterlevelparser import (
    CharacterLevelParser,
    CharacterLevelParserConfig,
    SequenceParser,
    StringParser,
    UnionParser,
)
from lmfe_heal.chat.replies.parser import ToolCallParser
from lmfe_heal.chat.thinking import ThinkingParser
from lmfe_heal.chat.tools.calls import ToolCall, ToolReply
from lmfe_heal.errors import (
    BudgetError,
    CutOffError,
    DeadEndError,
    Error,
    GenerationError,
    GrammarError,
    LimitError,
    PatternError,
    PrefillError,
    SchemaError,
    SchemaWarning,
    TokenError,
    UsageError,
    VocabularyError,
)
from lmfe_heal.exceptions import LMFormatEnforcerException
from lmfe_heal.generation import Result, TraceStep, Update
from lmfe_heal.healing import Healed, heal
from lmfe_heal.jsonschemaparser import JsonSchemaParser
from lmfe_heal.masking import Matcher
from lmfe_heal.masking.logits import apply_bitmask, fill_bitmasks
from lmfe_heal.parsers.json_schema.reading.python_types.quote import Quote
from lmfe_heal.parsers.limits import Limits
from lmfe_heal.parsers.public.combinators import FreeTextParser, RepeatParser, SpecialToken
from lmfe_heal.parsers.public.grammar import GrammarParser
from lmfe_heal.regexparser import RegexParser
from lmfe_heal.tokenenforcer import TokenEnforcer, TokenEnforcerTokenizerData
from lmfe_heal.vocabulary import Vocabulary

__all__ = [
    "BudgetError",
    "CharacterLevelParser",
    "CharacterLevelParserConfig",
    "CutOffError",
    "DeadEndError",
    "Error",
    "FormatEnforcerAnalyzer",
    "FreeTextParser",
    "GenerationError",
    "GrammarError",
    "GrammarParser",
    "Healed",
    "JsonSchemaParser",
    "LMFormatEnforcerException",
    "LimitError",
    "Limits",
    "Matcher",
    "PatternError",
    "PrefillError",
    "Quote",
    "RegexParser",
    "RepeatParser",
    "Result",
    "SchemaError",
    "SchemaWarning",
    "SequenceParser",
    "SpecialToken",
    "StringParser",
    "ThinkingParser",
    "TokenEnforcer",
    "TokenEnforcerTokenizerData",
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
