"""Finds the matcher of a token sequence, among many that grow side by side, in a bounded memory."""

import struct
from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import Generic, NamedTuple, TypeVar

from lmfe_heal.errors import TokenError, UsageError
from lmfe_heal.masking.matcher import Matcher, matcher_at, step_of
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.vocabulary import Vocabulary

T = TypeVar("T")

SEQUENCES_KEPT = 4096
"""Up to twice as many are kept. An older one is read again from its prompt."""

PROMPTS_KEPT = 32_768
"""Up to twice as many are kept, at about 100 bytes each."""


class _Recent(Generic[T]):
    """The entries of this age and the last. It needs no lock: a race loses no entry that is in use."""

    def __init__(self, size: int) -> None:
        self.age = 0
        self._size = size
        self._young: dict[bytes, T] = {}
        self._old: dict[bytes, T] = {}

    def get(self, key: bytes) -> T | None:
        value = self._young.get(key)
        return self._old.get(key) if value is None else value

    def put(self, key: bytes, value: T) -> None:
        young = self._young
        young[key] = value
        if len(young) >= self._size:
            self._old, self._young, self.age = young, {}, self.age + 1


class _Place(NamedTuple):
    matcher: Matcher | None
    """None once the output is over."""
    prompt: bytes
    first_age: int


class Sequences:
    """A sequence is a known one, or that and one more token, or else a new prompt."""

    def __init__(self, parser: Callable[[], Recognizer], vocabulary: Vocabulary) -> None:
        self._parser = parser
        self._vocabulary = vocabulary
        self._places = _Recent[_Place](SEQUENCES_KEPT)
        self._first_ages = _Recent[int](PROMPTS_KEPT)

    def matcher_of(self, tokens: Sequence[int]) -> Matcher | None:
        """None if its output is over. The matcher is shared, and must not be advanced."""
        try:
            data = struct.pack(f"{len(tokens)}i", *tokens)
        except (struct.error, TypeError):
            raise UsageError(f"expected one sequence of token ids, not {tokens!r:.80}") from None
        digest = blake2b(data[:-4], digest_size=16)
        earlier = digest.digest()
        digest.update(data[-4:])
        key = digest.digest()
        place = self._places.get(key)
        if place is None:
            age = self._first_ages.get(key)
            before = age is None and (self._places.get(earlier) or self._read_again(tokens[:-1], data[:-4]))
            if before:
                place = before._replace(matcher=_after(before.matcher, tokens[-1]))
            else:
                place = _Place(self._start(), key, self._places.age if age is None else age)
        self._places.put(key, place)
        self._first_ages.put(place.prompt, place.first_age)
        return place.matcher

    def _start(self) -> Matcher:
        return Matcher(self._parser(), self._vocabulary)

    def _read_again(self, tokens: Sequence[int], data: bytes) -> _Place | None:
        """The place of a sequence that may have been forgotten, if it is a prompt and allowed tokens."""
        if self._places.age < 2:
            return None
        digest, found = blake2b(digest_size=16), None
        for size in range(len(tokens) + 1):
            if (age := self._first_ages.get(prompt := digest.digest())) is not None:
                found = size, prompt, age
            digest.update(data[4 * size : 4 * size + 4])
        if found is None or self._places.age < found[2] + 2:
            return None
        matcher: Matcher | None = self._start()
        for index in range(found[0], len(tokens)):
            if matcher is None:
                # Padding is one token over and over. Anything else is a next turn, and so a new prompt.
                return _Place(None, *found[1:]) if len(set(tokens[index:])) == 1 else None
            try:
                matcher = _after(matcher, tokens[index])
            except TokenError:
                return None
        return _Place(matcher, *found[1:])


def _after(matcher: Matcher | None, token: int) -> Matcher | None:
    if matcher is None:
        return None
    vocabulary = matcher._vocabulary
    following = matcher_at(step_of(matcher), vocabulary)  # A copy would hold the earlier tokens too.
    try:
        following.advance(token)
    except TokenError as error:
        # An engine may stop a whole output at a special token of its own choice, or pad it with one.
        is_special = error.piece is None and 0 <= token < len(vocabulary)
        if is_special and matcher.can_end():
            return None
        raise
    return None if token in vocabulary.eos_token_ids else following
