"""lm-format-enforcer's path to its parser classes."""

from lmfe_heal.drop_in.config import CharacterLevelParserConfig
from lmfe_heal.drop_in.parsers import SequenceParser, StringParser, UnionParser
from lmfe_heal.drop_in.protocol import CharacterLevelParser, ForceStopParser

__all__ = [
    "CharacterLevelParser",
    "CharacterLevelParserConfig",
    "ForceStopParser",
    "SequenceParser",
    "StringParser",
    "UnionParser",
]
