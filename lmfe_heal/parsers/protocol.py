"""What a parser is: immutable states that read bytes, and tell the mask cache which lexeme they are in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from lmfe_heal.errors import PrefillError


class State(ABC):
    """A place in the output from which it can still be finished."""

    __slots__ = ()

    @abstractmethod
    def feed(self, data: bytes) -> State | None:
        """The state after `data`, or None if it is rejected."""

    @abstractmethod
    def can_end(self) -> bool: ...


class Parser(ABC):
    """A language of outputs. It can be shared by any number of matchers, vocabularies and threads."""

    _root_openers = ""
    """Which of `{` and `[` may open the output. Healing looks for them to find a prefill."""

    @abstractmethod
    def _start(self) -> State: ...

    def _resume(self, prefill: bytes) -> State:
        """The state after text that the user wrote. Raises `PrefillError`."""
        raise PrefillError(prefill.decode(), offset=0, expected="")

    def _value(self, text: str) -> Any:
        """What a finished output stands for."""
        return text

    def matches(self, text: str) -> bool:
        """Whether `text` is a whole output that the masks would allow."""
        state = self._start().feed(text.encode(errors="surrogatepass"))
        return state is not None and state.can_end()
