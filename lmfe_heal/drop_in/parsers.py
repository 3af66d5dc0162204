"""The other parsers that we export: the core's, with the methods of a `CharacterLevelParser`."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

from lmfe_heal.drop_in.built_in import BuiltIn
from lmfe_heal.drop_in.config import (
    CharacterLevelParserConfig,
    alphabet_from_environment,
    checked_config,
    is_restriction,
)
from lmfe_heal.drop_in.protocol import CharacterLevelParser
from lmfe_heal.parsers.combinators import parsers as combinators
from lmfe_heal.parsers.combinators import thinking
from lmfe_heal.parsers.limits import Limits
from lmfe_heal.parsers.protocol import Enforceable
from lmfe_heal.parsers.regex import parser as regex
from lmfe_heal.parsers.tools import parser as tools

if TYPE_CHECKING:
    import interegular


class RegexParser(regex.RegexParser, BuiltIn):
    __doc__ = regex.RegexParser.__doc__

    def __init__(
        self,
        pattern: str | re.Pattern[str] | interegular.Pattern | interegular.FSM,
        config: CharacterLevelParserConfig | None = None,
        *,
        flags: int = 0,
        limits: Limits | None = None,
    ) -> None:
        self._config = None if config is None else checked_config(config)
        self._alphabet = alphabet_from_environment()
        regex.RegexParser.__init__(self, pattern, flags=flags, limits=limits)


class StringParser(combinators.StringParser, BuiltIn):
    __doc__ = combinators.StringParser.__doc__

    def __init__(self, string: str, config: CharacterLevelParserConfig | None = None) -> None:
        self._config = None if config is None else checked_config(config)
        super().__init__(string)

    @property
    def target_str(self) -> str:
        """The text that is left to write."""
        text: str = self._arguments["string"]
        return text

    def add_character(self, new_character: str) -> CharacterLevelParser:
        if isinstance(new_character, str) and self.target_str.startswith(new_character):
            return StringParser(self.target_str[len(new_character) :], self.config)
        return super().add_character(new_character)  # Raises, with what was expected.

    def get_allowed_characters(self) -> str:
        first, alphabet = self.target_str[:1], self.config.alphabet
        return first if first in alphabet or not is_restriction(alphabet) else ""

    def can_end(self) -> bool:
        return not self.target_str

    def cache_key(self) -> Hashable | None:
        return None if self._is_customised else (self.target_str, self.config.alphabet)


class _OfParts(BuiltIn):
    _arguments: dict[str, list[Enforceable]]

    @property
    def parsers(self) -> tuple[Enforceable, ...]:
        return tuple(self._arguments["parsers"])


class SequenceParser(combinators.SequenceParser, _OfParts):
    __doc__ = combinators.SequenceParser.__doc__

    def __init__(
        self, parsers: Iterable[Enforceable], config: CharacterLevelParserConfig | None = None
    ) -> None:
        self._config = None if config is None else checked_config(config)
        super().__init__(parsers)


class UnionParser(combinators.UnionParser, _OfParts):
    __doc__ = combinators.UnionParser.__doc__

    def __init__(
        self, parsers: Iterable[Enforceable], config: CharacterLevelParserConfig | None = None
    ) -> None:
        self._config = None if config is None else checked_config(config)
        super().__init__(parsers)


class RepeatParser(combinators.RepeatParser, BuiltIn):
    __doc__ = combinators.RepeatParser.__doc__


class FreeTextParser(combinators.FreeTextParser, BuiltIn):
    __doc__ = combinators.FreeTextParser.__doc__


class SpecialToken(combinators.SpecialToken, BuiltIn):
    __doc__ = combinators.SpecialToken.__doc__


class ThinkingParser(thinking.ThinkingParser, BuiltIn):
    __doc__ = thinking.ThinkingParser.__doc__


class ToolCallParser(tools.ToolCallParser, BuiltIn):
    __doc__ = tools.ToolCallParser.__doc__
