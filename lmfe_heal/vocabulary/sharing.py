"""Remembers what was read from a tokenizer object, for as long as that object lives."""

import weakref
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_ATTRIBUTE = "_lmfe_heal_memory"
_MAX_VARIANTS = 16

Memory = dict[Hashable, "Variants[Any]"]

# By id, because a tokenizer need not be hashable, and two that are equal today may not stay so.
_memories: dict[int, Memory] = {}
_pinned: deque[tuple[object, Memory]] = deque(maxlen=4)


class Variants(Generic[T]):
    """The last few values made, by key. Threads that race may each make one, but all get the same."""

    def __init__(self, limit: int = _MAX_VARIANTS) -> None:
        self._limit = limit
        self._values: dict[Hashable, T] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        value = self._values.get(key)
        if value is None:
            value = self._values.setdefault(key, make())
            for old in list(self._values)[: -self._limit]:
                self._values.pop(old, None)
        return value


def remembered(tokenizer: object, slot: Hashable, revision: Hashable, make: Callable[[], T]) -> T:
    """What `make` gave for this object at this revision. It must not refer to the object."""
    latest: Variants[T] = _memory_of(tokenizer).setdefault(slot, Variants(limit=1))
    return latest.get(revision, make)


def _memory_of(tokenizer: object) -> Memory:
    key = id(tokenizer)
    if key in _memories:
        return _memories[key]
    try:
        weakref.finalize(tokenizer, _memories.pop, key, None)
    except TypeError:
        return _memory_without_weak_reference(tokenizer)
    return _memories.setdefault(key, {})


def _memory_without_weak_reference(tokenizer: object) -> Memory:
    if hasattr(tokenizer, "__dict__"):
        return vars(tokenizer).setdefault(_ATTRIBUTE, {})  # type: ignore[no-any-return]
    # Nothing tells us when such an object is dropped, so we keep only the last few.
    for pinned, memory in list(_pinned):
        if pinned is tokenizer:
            return memory
    memory = {}
    _pinned.append((tokenizer, memory))
    return memory
