"""Reads the parts of a pattern that stand for one character: escapes and classes."""

import re
import unicodedata
from typing import NoReturn

from lmfe_heal.errors import PatternError
from lmfe_heal.parsers.regex.nodes import Atom, Member
from lmfe_heal.parsers.regex.unicode import is_property

_CONTROLS = {"a": 7, "b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}
_HEX = re.compile(r"x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})")
_OCTAL_IN_CLASS = re.compile(r"[0-7]{1,3}")
_OCTAL = re.compile(r"0[0-7]{0,2}|[0-7]{3}")
_NAMED_CHAR = re.compile(r"N\{([^}]*)\}")
_PROPERTY = re.compile(r"([pP])(?:\{([^}]*)\}|([A-Z]))")
_BRACED_HEX = re.compile(r"[ux]\{([0-9a-fA-F]+)\}")
_CONTROL_LETTER = re.compile(r"c([A-Za-z])")
_SURROGATE_PAIR = re.compile(r"u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})")


class AtomReader:
    """A cursor in a pattern.

    `lenient` adds the syntax that only ECMA-262 has. A few spellings are valid in both dialects and
    are cut up differently: `as_ecma` picks the reading, and `ambiguous` says that one was met.
    """

    def __init__(self, source: str, *, lenient: bool, as_ecma: bool) -> None:
        self.source = source
        self.at = 0
        self.lenient = lenient
        self.as_ecma = as_ecma
        self.ambiguous = False

    def fail(self, reason: str, position: int) -> NoReturn:
        raise PatternError(reason, pattern=self.source, position=position)

    def take(self, text: str) -> bool:
        found = self.source.startswith(text, self.at)
        if found:
            self.at += len(text)
        return found

    def take_match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.source, self.at)
        if match:
            self.at = match.end()
        return match

    def read_class(self, flags: int) -> Atom:
        """The rest of a class, after its `[`."""
        source, start = self.source, self.at - 1
        negated = self.take("^")
        members: list[Member] = []
        self.ambiguous |= source.startswith("]", self.at)
        while not ((members or self.as_ecma) and self.take("]")):
            member_start = self.at
            first = self._read_member(start)
            if source.startswith("-", self.at) and not source.startswith("-]", self.at):
                self.at += 1
                last = self._read_member(start)
                if isinstance(first, int) and isinstance(last, int) and first <= last:
                    members.append((first, last))
                elif self.lenient and (isinstance(first, str) or isinstance(last, str)):
                    members += first, ord("-"), last
                else:
                    self.fail(f"bad character range {source[member_start : self.at]!r}", member_start)
            else:
                members.append(first)
        return Atom(tuple(members), negated, flags)

    def _read_member(self, class_start: int) -> int | str:
        if self.at == len(self.source):
            self.fail("this [ is never closed", class_start)
        char = self.source[self.at]
        self.at += 1
        return self.read_escape(in_class=True) if char == "\\" else ord(char)

    def read_escape(self, *, in_class: bool) -> int | str:
        """The rest of an escape, after its backslash: a code point, or the name of a class."""
        start, char = self.at - 1, self.source[self.at : self.at + 1]
        if not char:
            self.fail("the pattern ends in a backslash", start)
        if char in "dDsSwW":
            self.at += 1
            return "\\" + char
        if char in _CONTROLS or not (char.isascii() and char.isalnum()):
            self.at += 1
            return _CONTROLS.get(char, ord(char))
        if match := self.take_match(_PROPERTY):
            name = match[2] or match[3] or ""
            if not is_property(name):
                self.fail(f"unknown Unicode property {name!r}", start)
            return f"\\{match[1]}{{{name}}}"
        code = self._read_code(in_class)
        if code is None:
            if char in "123456789k" and not in_class:
                self.fail("a backreference is not regular, so it can't be enforced", start)
            self.fail(f"bad escape \\{char}", start)
        if code > (0o377 if char.isdigit() else 0x10FFFF):
            self.fail(f"the escape {self.source[start : self.at]} is out of range", start)
        return code

    def _read_code(self, in_class: bool) -> int | None:
        if pair := _SURROGATE_PAIR.match(self.source, self.at):
            self.ambiguous = True
            if self.as_ecma:
                self.at = pair.end()
                return ord(bytes.fromhex(pair[1] + pair[2]).decode("utf-16-be"))
        if match := self.take_match(_HEX):
            return int(match[0][1:], 16)
        if match := self.take_match(_OCTAL_IN_CLASS if in_class else _OCTAL):
            return int(match[0], 8)
        if match := self.take_match(_NAMED_CHAR):
            try:
                return ord(unicodedata.lookup(match[1]))
            except (KeyError, TypeError, UnicodeError):
                self.fail(f"unknown character name {match[1]!r}", match.start() - 1)
        if self.lenient and (match := self.take_match(_BRACED_HEX)):
            return int(match[1], 16)
        if self.lenient and (match := self.take_match(_CONTROL_LETTER)):
            return ord(match[1]) % 32
        return None
