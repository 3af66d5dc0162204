"""A user's parser, read byte by byte."""

from __future__ import annotations

from collections.abc import Hashable

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.characters.likeness import Shortcut, likeness
from lmfe_heal.parsers.characters.protocol import CharacterLevelParser


class Position:
    """A parser, and the first bytes of its next character."""

    __slots__ = ("_allowed", "_encoded", "begun", "parser")

    def __init__(self, parser: CharacterLevelParser, begun: bytes = b"") -> None:
        self.parser = parser
        self.begun = begun
        self._allowed: str | None = None
        self._encoded: bytes | None = None

    def can_end(self) -> bool:
        return not self.begun and bool(self.parser.can_end())

    def allowed(self) -> str:
        if self._allowed is None:
            allowed = self.parser.get_allowed_characters()
            self._allowed = allowed if isinstance(allowed, str) else "".join(allowed)
        return self._allowed

    def allows(self, ascii_byte: int) -> bool:
        return not self.begun and chr(ascii_byte) in (self._allowed or self.allowed())

    def after(self, byte: int) -> Position | None:
        if byte < 0x80:
            return self._after_character(chr(byte)) if self.allows(byte) else None
        if self._encoded is None:
            self._encoded = self.allowed().encode(errors="ignore")
        begun = self.begun + bytes((byte,))
        # In UTF-8, bytes that start with a lead byte are found only at the start of a character.
        if begun[0] < 0xC0 or begun not in self._encoded:
            return None
        if len(begun) == 2 + (begun[0] >= 0xE0) + (begun[0] >= 0xF0):
            return self._after_character(begun.decode())
        inside = Position(self.parser, begun)
        inside._allowed, inside._encoded = self._allowed, self._encoded
        return inside

    def _after_character(self, character: str) -> Position:
        following = self.parser.add_character(character)
        if not hasattr(following, "cache_key"):
            raise UsageError(
                f"{type(self.parser).__name__}.add_character({character!r}) must return the next "
                f"CharacterLevelParser, not {following!r:.60}"
            )
        return Position(following)

    def identity(self) -> Hashable:
        """Equal only for positions that allow the same texts."""
        return likeness(self.parser), self.begun

    def mask_key(self) -> Hashable:
        """Equal for those that allow the same tokens. A `cache_key` promises no more than that: it may leave
        out a count while the limit is far off."""
        parser = self.parser
        if isinstance(shortcut := parser.shortcut_key(), Shortcut):
            return shortcut, likeness(parser, by_shortcut=True), self.begun
        key = parser.cache_key()
        return self.identity() if key is None else (type(parser), key, self.begun)
