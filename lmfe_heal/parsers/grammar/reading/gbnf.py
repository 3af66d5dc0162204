"""Reads GBNF, the notation of llama.cpp."""

import re
import warnings

from lmfe_heal.parsers.combinators.free_text import without
from lmfe_heal.parsers.combinators.nodes import Node
from lmfe_heal.parsers.grammar.lexing.programs import NO_MAXIMUM
from lmfe_heal.parsers.grammar.lexing.terminals import Terminal
from lmfe_heal.parsers.grammar.reading.expressions import Choice, Expression, Lexed, Name, Repeat, Series
from lmfe_heal.parsers.grammar.reading.lowering import lower
from lmfe_heal.parsers.grammar.reading.source import Source
from lmfe_heal.parsers.grammar.reading.tokens import token_node
from lmfe_heal.parsers.grammar.rules import Grammar
from lmfe_heal.parsers.metering import check_time
from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.charset import CharSet
from lmfe_heal.parsers.regex.language import ANY

_TOKEN = re.compile(
    r"""(?:[ \t\r\n]|\#[^\r\n]*(?![^\r\n]))*(?:
        (?P<name>[A-Za-z0-9_-]+)(?P<defined>(?:[ \t\r\n]|\#[^\r\n]*[\r\n])*::=)?
      | (?P<text>"(?:[^"\\]|\\.)*")
      | (?P<class>\[(?:[^\]\\]|\\.)*\])
      | (?P<counts>\{\s*(?P<least>[0-9]+\s*|)(?P<comma>,\s*(?P<most>[0-9]+\s*|))?\})
      | (?P<token>!?<[^>\n]+>)
      | (?P<placed>@[\w-]+)
      | (?P<sign>.|\Z))""",
    re.VERBOSE | re.DOTALL,
)
_CHAR = re.compile(r"\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\?.", re.DOTALL)
_REPEATED = re.compile(r"[ \t]*([*+])")
_CONTROLS = {"a": 7, "b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}
_COUNTS = {"*": (0, NO_MAXIMUM), "+": (1, NO_MAXIMUM), "?": (0, 1)}
_UNCLOSED = {'"': "this string is never closed", "[": "this [ is never closed", ")": "this ) closes no group"}


def read_gbnf(source: Source, start: str, parsers: dict[str, Node]) -> tuple[Grammar, set[str]]:
    """Also gives the names of the parsers that it places."""
    reader = _Reader(source, parsers)
    for use in reader.names:
        if use.name not in reader.rules:
            source.fail(f"the rule {use.name} is used but not defined", use.offset)
    if start not in reader.rules:
        source.fail(f"there is no rule named {start} to start from", 0)
    reader.grammar.start_position = source.position(reader.offsets[start])
    lower(reader.grammar, reader.rules, start)
    return reader.grammar, reader.parsers_used


class _Reader:
    """A rule goes on until the next one begins, so a line may start with `|`."""

    def __init__(self, source: Source, parsers: dict[str, Node]) -> None:
        self._source, self._parsers = source, parsers
        self.grammar = Grammar()
        self.rules: dict[str, Expression] = {}
        self.offsets: dict[str, int] = {}
        self.names: list[Name] = []
        self.parsers_used: set[str] = set()
        self._end = 0
        self._advance()
        while self._kind != "sign" or self._text:
            if self._kind != "defined":
                self._unexpected("a rule, as in name ::= ...")
            name = self._match["name"]
            if name in self.rules:
                line, _ = source.position(self._offset)
                warnings.warn(
                    f"the rule {name} is defined again at line {line}; only that counts", stacklevel=2
                )
            self.offsets[name] = self._offset
            self._advance()
            self.rules[name] = self._choice()

    def _advance(self) -> None:
        check_time()
        match = _TOKEN.match(self._source.text, self._end)
        assert match is not None and match.lastgroup is not None
        self._match, self._kind, self._end = match, match.lastgroup, match.end()
        self._text = match[self._kind]
        self._offset = match.start("name" if self._kind == "defined" else self._kind)

    def _unexpected(self, wanted: str) -> None:
        reason = _UNCLOSED.get(self._text) or f"expected {wanted}, not {self._text[:20] or 'the end'!r}"
        self._source.fail(reason, self._offset)

    def _choice(self) -> Expression:
        options = [self._series()]
        while self._text == "|":
            self._advance()
            options.append(self._series())
        return options[0] if len(options) == 1 else Choice(options)

    def _series(self) -> Expression:
        items: list[Expression] = []
        while self._kind != "defined" and self._text not in ("|", ")", ""):
            if self._kind == "counts" or self._text in _COUNTS:
                if not items:
                    self._source.fail("there is nothing here to repeat", self._offset)
                items[-1] = Repeat(items[-1], *(_COUNTS.get(self._text) or self._counts()))
            else:
                items.append(self._item())
            self._advance()
        return items[0] if len(items) == 1 else Series(items)

    def _counts(self) -> tuple[int, int]:
        least, comma, most = self._match.group("least", "comma", "most")
        if not (least or most) or len(least.strip()) > 9 or len((most or "").strip()) > 9:
            self._source.fail("a count is a number of up to nine digits", self._offset)
        counts = int(least or 0), int(most) if most else NO_MAXIMUM if comma else int(least)
        if counts[0] > counts[1]:
            self._source.fail("the repeat's minimum is above its maximum", self._offset)
        return counts

    def _item(self) -> Expression:
        kind, text, offset = self._kind, self._text, self._offset
        if kind == "name":
            self.names.append(Name(text, offset))
            return self.names[-1]
        if kind == "text":
            if "\\" not in text:
                return text[1:-1]
            return "".join([chr(self._code(char)) for char in _CHAR.findall(text[1:-1])])
        if kind == "class":
            return self._class(text[1:-1])
        if kind == "token":
            return (
                self._other_tokens(text[1:], offset)
                if text[0] == "!"
                else token_node(text, self._source, offset)
            )
        if kind == "placed":
            if text[1:] not in self._parsers:
                self._source.fail(f"{text} is not among the parsers that were given", offset)
            self.parsers_used.add(text[1:])
            return self._parsers[text[1:]]
        if text == ".":
            return charset.ANY_CHAR
        if text != "(":
            self._unexpected("a name, a string, a class or a group")
        self._advance()
        inner = self._choice()
        if self._text != ")":
            self._source.fail("this ( is never closed", offset)
        return inner

    def _other_tokens(self, spelling: str, offset: int) -> Expression:
        """Any text. A token that has a name may be text in some vocabulary, so its name is ruled out."""
        if not (match := _REPEATED.match(self._source.text, self._end)):
            reason = f"!{spelling} needs * or + after it: masks go by text, so tokens can't be counted"
            self._source.fail(reason, offset)
        numbered = token_node(spelling, self._source, offset).numbered_tokens
        self.grammar.numbered_tokens.update(numbered)
        symbol = self.grammar.add_terminal(Terminal("", ANY if numbered else without(spelling)))
        self._end = match.end()
        return Lexed(symbol, may_be_empty=match[1] == "*")

    def _class(self, text: str) -> CharSet:
        chars, ranges, at = _CHAR.findall(text.removeprefix("^")), [], 0
        while at < len(chars):
            last = at + 2 if at + 2 < len(chars) and chars[at + 1] == "-" else at
            if (first := self._code(chars[at])) < (stop := self._code(chars[last]) + 1):
                ranges.append((first, stop))
            at = last + 1
        return ~charset.of_ranges(ranges) if text.startswith("^") else charset.of_ranges(ranges)

    def _code(self, char: str) -> int:
        if len(char) > 2 and int(char[2:], 16) < charset.CODE_POINTS:
            return int(char[2:], 16)
        if len(char) > 1 and char[1].isalnum() and char[1] not in _CONTROLS:
            self._source.fail(f"bad escape {char}", self._offset + max(self._text.find(char), 0))
        return _CONTROLS.get(char[1:], ord(char[-1]))
