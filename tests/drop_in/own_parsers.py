"""Parsers as users write them, and brute force over their methods."""

from dataclasses import dataclass

from lmfe_heal import CharacterLevelParser


class Word(CharacterLevelParser):
    """One of some words. It keeps all its text, has no key, and never calls `super().__init__`."""

    def __init__(self, words, text=""):
        self.words, self.text = words, text

    def add_character(self, new_character):
        return Word(self.words, self.text + new_character)

    def get_allowed_characters(self):
        size = len(self.text)
        return "".join(word[size : size + 1] for word in self.words if word.startswith(self.text))

    def can_end(self):
        return self.text in self.words


@dataclass
class Brackets(CharacterLevelParser):
    """Balanced, around letters. It has no hash, and its members have the names of our parsers' own."""

    _value: int = 0
    _start: bool = True

    def add_character(self, new_character):
        return Brackets(self._value + (new_character == "(") - (new_character == ")"), False)

    def get_allowed_characters(self):
        return "(" if self._start else "()aé" if self._value else ""

    def can_end(self):
        return not self._start and not self._value


class Run(CharacterLevelParser):
    """From `least` to `most` characters. Its key leaves the count out while no token can reach the limit."""

    __slots__ = ("characters", "least", "most", "reach")

    def __init__(self, characters, least, most, reach=200):
        self.characters, self.least, self.most, self.reach = characters, least, most, reach

    def add_character(self, new_character):
        return Run(self.characters, max(self.least - 1, 0), self.most - 1, self.reach)

    def get_allowed_characters(self):
        return self.characters if self.most else ""

    def can_end(self):
        return not self.least

    def cache_key(self):
        return self.least, min(self.most, self.reach)


class Without(CharacterLevelParser):
    """Another parser, less some characters."""

    def __init__(self, inner, banned):
        self.inner, self.banned = inner, banned

    def add_character(self, new_character):
        return Without(self.inner.add_character(new_character), self.banned)

    def get_allowed_characters(self):
        return "".join(c for c in self.inner.get_allowed_characters() if c not in self.banned)

    def can_end(self):
        return self.inner.can_end()


class Faulty(Word):
    """Fails once it has read a character."""

    def add_character(self, new_character):
        raise ZeroDivisionError("the user's own")


def after(parser, text):
    """The parser after a text, or None if that is not allowed."""
    for character in text:
        if character not in parser.get_allowed_characters():
            return None
        parser = parser.add_character(character)
    return parser


def accepts(parser, text):
    parser = after(parser, text)
    return parser is not None and parser.can_end()


def can_begin_with(parser, data):
    """Whether the bytes, which may stop inside a character, are allowed."""
    try:
        text, rest = data.decode(), b""
    except UnicodeDecodeError as error:
        if error.reason != "unexpected end of data":
            return False
        text, rest = data[: error.start].decode(), data[error.start :]
    parser = after(parser, text)
    if parser is None:
        return False
    return not rest or any(c.encode().startswith(rest) for c in parser.get_allowed_characters())
