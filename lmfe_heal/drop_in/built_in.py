"""Gives our parsers the methods of a `CharacterLevelParser`. Their masks never go through those."""

from __future__ import annotations

from collections.abc import Hashable
from copy import deepcopy
from typing import Any, ClassVar

from typing_extensions import Self

from lmfe_heal.drop_in.adapter import Adapter
from lmfe_heal.drop_in.config import CharacterLevelParserConfig, alphabet_from_environment, checked_config
from lmfe_heal.drop_in.midway import Midway
from lmfe_heal.drop_in.protocol import CharacterLevelParser
from lmfe_heal.parsers.protocol import Parser

_LANGUAGE = ("add_character", "get_allowed_characters", "can_end")

_core_members: dict[type, frozenset[str]] = {}


class BuiltIn(CharacterLevelParser, Parser):
    """A mix-in that stands after a core parser's class. It does its work on first use."""

    _has_exact_cache_key = True

    _is_customised: ClassVar[bool] = False
    """Whether a user's subclass changes the language, and so must be asked character by character."""

    _config: CharacterLevelParserConfig | None = None
    _alphabet: str | None = None
    """What the variable said when the parser was made. A config is made of it only if one is asked for."""
    _at_start: Midway | None = None

    _OWN_MEMBERS: ClassVar[frozenset[str]] = frozenset(["_config", "_alphabet"])
    """Those that a pickle holds beside the core's."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._is_customised = not all(_is_ours(getattr(cls, name)) for name in _LANGUAGE)
        cls._has_exact_cache_key = not cls._is_customised and _is_ours(cls)

    def add_character(self, new_character: str) -> CharacterLevelParser:
        return self._midway().add_character(new_character)

    def get_allowed_characters(self) -> str:
        return self._midway().get_allowed_characters()

    def can_end(self) -> bool:
        return self._midway().can_end()

    def cache_key(self) -> Hashable | None:
        return None if self._is_customised else self._midway().cache_key()

    @property
    def config(self) -> CharacterLevelParserConfig:
        if self._config is None:
            self._config = self._default_config()
        return self._config

    @config.setter
    def config(self, new_config: CharacterLevelParserConfig) -> None:
        self._under(checked_config(new_config))  # A bad value raises here, and not at the next use.
        self._config = new_config

    def matches(self, text: str) -> bool:
        return Parser.matches(self._enforced(), text)

    def _default_config(self) -> CharacterLevelParserConfig:
        return CharacterLevelParserConfig(self._alphabet or alphabet_from_environment())

    def _under(self, config: CharacterLevelParserConfig) -> BuiltIn:
        """The parser that enforces this config. Masks are kept by parser, so none ever changes."""
        return self

    def _enforced(self) -> Parser:
        if self._is_customised:
            return Adapter(self)
        return self if self._config is None else self._under(self._config)

    def _midway(self) -> Midway:
        config, start = self.config, self._at_start
        parser = self._under(config)
        if start is None or start._parser is not parser or start._config is not config:
            start = self._at_start = Midway(parser, config)
        return start

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = self.__copy__()
        vars(twin).update(deepcopy(self._added_members(), memo))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        core = self._core_class()
        return _restored, (type(self), core, core.__getstate__(self), self._added_members())

    @classmethod
    def _core_class(cls) -> Any:
        return next(base for base in cls.__mro__ if _is_ours(base) and not issubclass(base, BuiltIn))

    def _added_members(self) -> dict[str, Any]:
        """What this layer and a user's subclass have set."""
        names = self._OWN_MEMBERS
        if not _is_ours(type(self)):
            core = self._core_class()
            if core not in _core_members:
                _core_members[core] = frozenset(vars(_restored(core, core, core.__getstate__(self), {})))
            names |= vars(self).keys() - _core_members[core] - {"_at_start", "_reconfigured"}
        return {name: value for name, value in vars(self).items() if name in names}


def _is_ours(definition: Any) -> bool:
    return str(getattr(definition, "__module__", "")).startswith("lmfe_heal.")


def _restored(kind: type, core: Any, core_state: Any, added: dict[str, Any]) -> Any:
    """It never calls a subclass's `__init__`, whose arguments we don't know."""
    parser = object.__new__(core)
    parser.__setstate__(core_state)
    parser.__class__ = kind
    vars(parser).update(added)
    return parser
