"""lm-format-enforcer's path to its parser classes."""

from lmfe_heal.parsers.characters.config import CharacterLevelParserConfig
from lmfe_heal.parsers.characters.protocol import CharacterLevelParser, ForceStopParser
from lmfe_heal.parsers.public.combinators import SequenceParser, StringParser, UnionParser

__all__ = [
    "CharacterLevelParser",
    "CharacterLevelParserConfig",
    "ForceStopParser",
    "SequenceParser",
    "StringParser",
    "UnionParser",
]
