"""A user's parser as an automaton over bytes, which the kernel can run over the prefix tree."""

from __future__ import annotations

from collections.abc import Hashable
from weakref import WeakValueDictionary

from lmfe_heal.drop_in.likeness import likeness
from lmfe_heal.drop_in.protocol import CharacterLevelParser
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.lexeme import Lexeme, Row

_CLASSES = bytes(range(256))


class CharacterLexeme(Lexeme):
    """A parser, and the first bytes of its next character. It is its own table of targets.

    `after` follows the parser itself. A walk for a mask goes through `shared` ones, since a `cache_key`
    promises only the same tokens: a count may be left out of it while the limit is far off.
    """

    __slots__ = ("_alike", "_allowed", "_encoded", "begun", "parser")

    def __init__(
        self,
        parser: CharacterLevelParser,
        alike: WeakValueDictionary[Hashable, CharacterLexeme],
        begun: bytes = b"",
    ) -> None:
        self.known_row = None
        self.parser = parser
        self.begun = begun
        self._alike = alike
        self._allowed: str | None = None
        self._encoded: bytes | None = None

    @property
    def label(self) -> Hashable:  # type: ignore[override]
        return True if not self.begun and self.parser.can_end() else None

    @property
    def allowed(self) -> str:
        if self._allowed is None:
            allowed = self.parser.get_allowed_characters()
            self._allowed = allowed if type(allowed) is str else "".join(allowed)
        return self._allowed

    def after(self, byte: int) -> CharacterLexeme | None:
        if byte < 0x80 and not self.begun:
            return self._after_character(chr(byte)) if chr(byte) in (self._allowed or self.allowed) else None
        if self._encoded is None:
            self._encoded = self.allowed.encode(errors="ignore")
        begun = self.begun + bytes((byte,))
        size = 2 + (begun[0] >= 0xE0) + (begun[0] >= 0xF0)
        # In UTF-8, bytes that start with a lead byte are found only at the start of a character.
        if begun[0] < 0xC0 or begun not in self._encoded:
            return None
        if len(begun) == size:
            return self._after_character(begun.decode())
        inside = CharacterLexeme(self.parser, self._alike, begun)
        inside._allowed, inside._encoded = self._allowed, self._encoded
        return inside

    def _after_character(self, character: str) -> CharacterLexeme:
        following = self.parser.add_character(character)
        if following is self.parser and not self.begun:
            return self
        if not hasattr(following, "cache_key"):
            raise UsageError(
                f"{type(self.parser).__name__}.add_character({character!r}) must return the next "
                f"CharacterLevelParser, not {following!r:.60}"
            )
        return CharacterLexeme(following, self._alike)

    def shared(self) -> CharacterLexeme:
        """The one lexeme that stands for all with this mask."""
        parser = self.parser
        key = parser.cache_key()
        key = (None, likeness(parser), self.begun) if key is None else (type(parser), key, self.begun)
        return self._alike.get(key) or self._alike.setdefault(key, self)

    def row(self) -> Row:
        return _CLASSES, self

    def __getitem__(self, byte: int) -> Lexeme | None:
        following = self.after(byte)
        return following if following is None or following is self else following.shared()
