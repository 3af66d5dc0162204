"""What our parsers share, and the way from any parser to its recognizer."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from copy import copy
from typing import Any, ClassVar

from lmfe_heal.errors import PrefillError, UsageError
from lmfe_heal.parsers.characters import config as configs
from lmfe_heal.parsers.characters.adapter import CustomRecognizer
from lmfe_heal.parsers.characters.config import CharacterLevelParserConfig, checked_config
from lmfe_heal.parsers.characters.protocol import CharacterLevelParser
from lmfe_heal.parsers.characters.remainder import Remainder
from lmfe_heal.parsers.engine.expectations import expected_at
from lmfe_heal.parsers.recognizer import Recognizer

AnyParser = CharacterLevelParser | Recognizer
"""A user's own parser, one of ours, or the recognizer that was already found for either."""

_LANGUAGE = ("add_character", "get_allowed_characters", "can_end")


def recognizer_of(given: AnyParser) -> Recognizer:
    """The recognizer that runs for a parser. Whatever takes one from the user asks for this, once.

    One of ours gives the same until its config changes. A user's own gives a new one, which holds it.
    """
    if isinstance(given, Recognizer):
        return given
    if isinstance(given, BuiltInParser):
        recognizer = given._configured()
        return CustomRecognizer(given, recognizer) if given._is_customised else recognizer
    if isinstance(given, CharacterLevelParser):
        return CustomRecognizer(given)
    raise UsageError(f"expected a parser, such as JsonSchemaParser(schema), not {type(given).__name__}")


class BuiltInParser(CharacterLevelParser):
    """A recognizer with the methods of a `CharacterLevelParser`. Its masks never go through those."""

    _is_customised: ClassVar[bool] = False
    """Whether a user's subclass changes the language, and so must be asked character by character."""
    _has_exact_cache_key: ClassVar[bool]

    _recognizer: Recognizer
    _config: CharacterLevelParserConfig | None = None
    _alphabet: str | None = None
    """What the variable said when the parser was made. A config is made of it only if one is asked for."""
    _at_start: Remainder | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._is_customised = not all(_is_ours(getattr(cls, name)) for name in _LANGUAGE)
        cls._has_exact_cache_key = _is_ours(cls)

    def matches(self, text: str) -> bool:
        """Whether `text` is a whole output that the masks would allow."""
        if not isinstance(text, str):
            raise UsageError(f"expected a str, not {type(text).__name__}")
        return recognizer_of(self).matches(text.encode(errors="surrogatepass"))

    def parse(self, text: str) -> Any:
        """What `result.value` would be for this output. As in a prefill, JSON may be in any style.

        Raises `UsageError`, which says where, if `text` is not a whole output.
        """
        if not isinstance(text, str):
            raise UsageError(f"expected a str, not {type(text).__name__}")
        recognizer = recognizer_of(self)
        try:
            state = recognizer.resume(text.encode(errors="surrogatepass"))
        except PrefillError as error:
            offset, expected = error.offset, error.expected
        else:
            if recognizer.tables.run(state.can_end):
                return recognizer.value(text)
            offset, expected = len(text), recognizer.tables.run(expected_at, state)
        found = repr(text[offset]) if offset < len(text) else "the end"
        raise UsageError(
            f"the text is not a whole output: at offset {offset}, after {text[:offset][-30:]!r}, "
            f"found {found}, expected {expected}"
        )

    def add_character(self, new_character: str) -> CharacterLevelParser:
        return RemainderParser(self, self.config, self._remainder().after(new_character))

    def get_allowed_characters(self) -> str:
        return self._remainder().allowed_characters(self.config.alphabet)

    def can_end(self) -> bool:
        return self._remainder().state.can_end()

    def cache_key(self) -> Hashable | None:
        return None if self._is_customised else self._remainder().cache_key(self.config.alphabet)

    @property
    def config(self) -> CharacterLevelParserConfig:
        if self._config is None:
            self._config = self._default_config()
        return self._config

    @config.setter
    def config(self, new_config: CharacterLevelParserConfig) -> None:
        self._recognizer = self._under(checked_config(new_config))
        self._config = new_config

    def _default_config(self) -> CharacterLevelParserConfig:
        return CharacterLevelParserConfig(self._alphabet or configs.alphabet_from_environment())

    def _under(self, config: CharacterLevelParserConfig) -> Recognizer:
        """The recognizer that enforces this config: the present one, if it does."""
        return self._recognizer

    def _configured(self) -> Recognizer:
        """A config's fields may have been assigned since the last use."""
        if self._config is not None:
            self._recognizer = self._under(self._config)
        return self._recognizer

    def _remainder(self) -> Remainder:
        recognizer, start = self._configured(), self._at_start
        if start is None or start.whole is not recognizer:
            start = self._at_start = Remainder(recognizer)
        return start


def _is_ours(definition: Any) -> bool:
    return str(getattr(definition, "__module__", "")).startswith("lmfe_heal.")


class RemainderParser(BuiltInParser):
    """What `add_character` gives: a parser for the rest of the output."""

    _recognizer: Remainder

    def __init__(self, origin: BuiltInParser, config: CharacterLevelParserConfig, rest: Remainder) -> None:
        self._origin, self._config, self._recognizer = origin, config, rest

    def __repr__(self) -> str:
        return f"<{self._origin!r} after {self._recognizer.text!r}>"

    def __deepcopy__(self, memo: object) -> RemainderParser:
        return copy(self)

    def add_character(self, new_character: str) -> CharacterLevelParser:
        return RemainderParser(self._origin, self.config, self._recognizer.after(new_character))

    def shortcut_key(self) -> Hashable | None:
        return self._recognizer.shortcut_key(self.config.alphabet)

    def _under(self, config: CharacterLevelParserConfig) -> Recognizer:
        rest, whole = self._recognizer, self._origin._under(config)
        return rest if whole is rest.whole else Remainder(whole, rest.text)

    def _configured(self) -> Recognizer:
        return self._recognizer  # Its text is read again only when a config is assigned.

    def _remainder(self) -> Remainder:
        return self._recognizer


def named_in_argument(argument: Any) -> Iterable[str]:
    """The characters in what a combinator was made of. One of our parsers adds its config's alphabet."""
    if isinstance(argument, list | tuple):
        return set().union(*map(named_in_argument, argument))
    if isinstance(argument, BuiltInParser):
        config = argument._config
        return {*recognizer_of(argument).named_characters(), *(config.alphabet if config else "")}
    return argument if isinstance(argument, str) else ""
