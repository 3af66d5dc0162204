"""Text to token ids, behind one interface for every kind of tokenizer."""

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, Literal

from lmfe_heal.lazy import cached_property

Merge = Callable[[int, int], tuple[float, int] | None] | Literal["by id"]
"""For two neighbouring ids: the rank of their merge (the lowest goes first) and the merged id, or None.

"by id" is tiktoken's rule: any two pieces that spell a token merge, the lowest id first.
"""


class Encoder(ABC):
    """Costs nothing until it is used, and holds no reference to the user's own tokenizer object."""

    _start_ids: tuple[int, ...] = ()
    _added_tokens: Mapping[str, int] = MappingProxyType({})

    @abstractmethod
    def encode(self, text: str) -> list[int]:
        """The ids of ordinary text: no special token is read, and none is added.

        As for any whole text, the tokenizer may normalise it or add a leading space. What it can't spell
        becomes its unknown token.
        """

    @abstractmethod
    def encode_special(self, text: str) -> list[int]:
        """The same, but the name of a special token is read as that token."""

    @property
    def start_ids(self) -> tuple[int, ...]:
        """What the tokenizer puts before a text."""
        return self._start_ids

    @property
    def added_tokens(self) -> Mapping[str, int]:
        """Tokens that are not special, yet are found by name in any text."""
        return self._added_tokens

    @property
    def merge(self) -> Merge | None:
        """The merge order, if the tokenizer is BPE."""
        return None

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).copy().items()  # Another thread may be adding to it.
            if not isinstance(getattr(type(self), name, None), functools.cached_property)
        }


class Names:
    """Tokens that are found in a text by name, before the rest is encoded."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        self._ids = {name: token for name, token in ids.items() if name}

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self._ids, key=len, reverse=True)
        return re.compile(f"({'|'.join(map(re.escape, longest_first))})")

    def encode(self, text: str, encode_rest: Callable[[str], Iterable[int]]) -> list[int]:
        ids: list[int] = []
        for index, part in enumerate(self._pattern.split(text) if self._ids else [text]):
            if index % 2:
                ids.append(self._ids[part])
            elif part:
                ids += encode_rest(part)
        return ids


class FunctionEncoder(Encoder):
    """A plain function from ordinary text to ids."""

    def __init__(
        self,
        function: Callable[[str], Iterable[int]],
        special_tokens: Mapping[str, int],
        start_ids: tuple[int, ...] = (),
    ) -> None:
        self._function = function
        self._special = Names(special_tokens)
        self._start_ids = start_ids

    def encode(self, text: str) -> list[int]:
        return [int(token) for token in self._function(text)]

    def encode_special(self, text: str) -> list[int]:
        return self._special.encode(text, self.encode)


class DeferredEncoder(Encoder):
    """Stands in for an encoder whose file has not been parsed, because the cache had the pieces."""

    def __init__(self, read: Callable[[], Encoder]) -> None:
        self._read = read

    @cached_property
    def _real(self) -> Encoder:
        return self._read()

    def encode(self, text: str) -> list[int]:
        return self._real.encode(text)

    def encode_special(self, text: str) -> list[int]:
        return self._real.encode_special(text)

    @property
    def start_ids(self) -> tuple[int, ...]:
        return self._real.start_ids

    @property
    def added_tokens(self) -> Mapping[str, int]:
        return self._real.added_tokens

    @property
    def merge(self) -> Merge | None:
        return self._real.merge
