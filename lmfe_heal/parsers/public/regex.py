"""`RegexParser`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from lmfe_heal.parsers.characters import config as configs
from lmfe_heal.parsers.characters.config import CharacterLevelParserConfig, checked_config
from lmfe_heal.parsers.limits import Limits
from lmfe_heal.parsers.public.base import BuiltInParser
from lmfe_heal.parsers.regex.parser import RegexRecognizer

if TYPE_CHECKING:
    import interegular


class RegexParser(BuiltInParser):
    """Allows exactly the texts that `re.fullmatch` accepts, or that an `interegular` object does.

    Raises `PatternError` for a pattern that is malformed, is not regular, or matches nothing.
    """

    _recognizer: RegexRecognizer

    def __init__(
        self,
        pattern: str | re.Pattern[str] | interegular.Pattern | interegular.FSM,
        config: CharacterLevelParserConfig | None = None,
        *,
        flags: int = 0,
        limits: Limits | None = None,
    ) -> None:
        self._config = None if config is None else checked_config(config)
        self._alphabet = configs.alphabet_from_environment()
        self._recognizer = RegexRecognizer(pattern, flags, limits)

    def __repr__(self) -> str:
        source, flags = self._recognizer.source, self._recognizer.flags
        shown = f", flags={re.RegexFlag(flags)!r}" if flags & ~re.UNICODE else ""
        return f"RegexParser({source!r}{shown})"
