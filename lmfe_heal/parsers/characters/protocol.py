"""`CharacterLevelParser`: the parser that users write themselves."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable

from lmfe_heal.parsers.characters.config import CharacterLevelParserConfig
from lmfe_heal.parsers.characters.consts import WHITESPACE_CHARACTERS


class CharacterLevelParser(ABC):
    """One place in a text that is read character by character. A subclass works wherever a parser does."""

    # A subclass is free to name its members as it likes, to have no hash and to be frozen. Its `__init__`
    # need not call this one.

    def __init__(self, config: CharacterLevelParserConfig | None = None) -> None:
        vars(self)["_config"] = config or CharacterLevelParserConfig()

    @abstractmethod
    def add_character(self, new_character: str) -> CharacterLevelParser:
        """The parser after an allowed character. This one must stay as it is."""

    @abstractmethod
    def get_allowed_characters(self) -> str:
        """The characters that may come next."""

    @abstractmethod
    def can_end(self) -> bool:
        """Whether the text so far is a whole output."""

    def cache_key(self) -> Hashable | None:
        """Equal for places that allow the same tokens, which then share a mask."""
        return None

    def shortcut_key(self) -> Hashable | None:
        """A parser that wraps one of ours may pass on its key, for quicker masks. No other key is used."""
        return None

    @property
    def config(self) -> CharacterLevelParserConfig:
        members = vars(self)
        config: CharacterLevelParserConfig | None = members.get("_config")
        if config is None:
            config = members["_config"] = CharacterLevelParserConfig()
        return config

    @config.setter
    def config(self, new_config: CharacterLevelParserConfig) -> None:
        vars(self)["_config"] = new_config


class ForceStopParser(CharacterLevelParser):
    """Allows the end of the output and nothing else, or whitespace too."""

    def __init__(self, allow_whitespace: bool = False) -> None:
        self.allow_whitespace = allow_whitespace

    def add_character(self, new_character: str) -> CharacterLevelParser:
        return self

    def get_allowed_characters(self) -> str:
        return WHITESPACE_CHARACTERS if self.allow_whitespace else ""

    def can_end(self) -> bool:
        return True
