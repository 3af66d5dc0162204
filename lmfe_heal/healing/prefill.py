"""Finds the unfinished JSON document that a prompt ends in."""

import re
from collections.abc import Iterator
from enum import Enum, auto

from lmfe_heal.parsers.recognizer import Recognizer

LOOK_BACK = 32_768
"""How many bytes at a prompt's end are searched, unless a document could be longer."""

_SPACE = r"[ \t\r\n]*"
_CHARACTERS = r'[^"\\\x00-\x1f]*(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})[^"\\\x00-\x1f]*)*'
_INTEGER = r"-?(?:0|[1-9][0-9]*)"
_CUT_STRING = rf'"{_CHARACTERS}(?:\\(?:u[0-9a-fA-F]{{0,3}})?)?\Z'
_CUT_SCALAR = rf"(?:-|{_INTEGER}(?:\.|(?:\.[0-9]+)?[eE][+-]?)|t|tru?|f|fa|fals?|n|nul?)\Z"
_SCALAR = rf"{_INTEGER}(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false|null"
_LEXEME = re.compile(
    rf'{_SPACE}(?:(?P<mark>[][{{}},:])|(?P<string>"{_CHARACTERS}"|{_CUT_STRING})'
    rf"|(?P<scalar>{_CUT_SCALAR}|{_SCALAR})|(?P<end>\Z))"
)
# The look-ahead skips most brackets of code and prose without leaving the regex engine.
_OPENER = re.compile(rf'\{{(?={_SPACE}(?:"|\Z))|\[(?={_SPACE}(?:[-0-9"{{[tfn]|\Z))')
_QUOTE_THEN_PROSE = re.compile(r'[^"]*"[] .,;:)}][^"]*"?\Z|(?<=")[{[]"\Z')
_BETWEEN_STRINGS = r"[][{},:0-9.+Eaeflnrstu \t\r\n-]*"
_ROUGH_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*(?:"|\\?\Z)'
_ROUGH_JSON = re.compile(rf"{_BETWEEN_STRINGS}(?:{_ROUGH_STRING}{_BETWEEN_STRINGS})*")
_CLOSERS = {"{": "}", "[": "]"}


class _Next(Enum):
    VALUE = auto()
    KEY = auto()
    COLON = auto()
    COMMA = auto()


def find_prefill(text: str, parser: Recognizer | None) -> str:
    """The longest suffix of `text` that opens the parser's root and is unfinished JSON, or ""."""
    if parser is None or not parser.root_openers:
        return ""
    return next((text[at:] for at in _unfinished(text) if text[at] in parser.root_openers), "")


def may_be_mid_document(window: str) -> bool:
    """Whether this could be the end of a longer document. One line with no quote is taken for prose."""
    # The window may begin outside a string or in one. Where it begins in an escape, one of the two fits.
    rest = window.lstrip("\\")
    return bool(_ROUGH_JSON.fullmatch(rest) or ('"' in rest and _ROUGH_JSON.fullmatch(f'"{rest}')))


def _unfinished(text: str) -> Iterator[int]:
    """The brackets that are still open at the end of `text`, outermost first.

    A bracket that one reading has met as a bracket would fail at the same place in a reading of
    its own, so it gets none. Only the brackets in strings do, and no character is read more than twice.
    """
    met: set[int] = set()
    position = 0
    while opener := _OPENER.search(text, position):
        start, position = opener.span()
        if start in met:
            continue
        still_open, stop = _read(text, start, met)
        if not still_open:
            position = stop  # A finished example: the brackets in its strings are text.
        elif stop == len(text) and not _is_quoted(text, start):
            yield from still_open


def _read(text: str, position: int, met: set[int]) -> tuple[list[int], int]:
    """Reads one document as far as it is JSON. Gives its open brackets there, and that place."""
    stack: list[int] = []
    expected, just_opened = _Next.VALUE, False
    while lexeme := _LEXEME.match(text, position):
        kind, mark = lexeme.lastgroup, lexeme["mark"]
        if kind == "end":
            return stack, len(text)
        if mark in _CLOSERS and expected is _Next.VALUE:
            stack.append(lexeme.start("mark"))
            met.add(stack[-1])
            expected = _Next.KEY if mark == "{" else _Next.VALUE
        elif mark == _CLOSERS[text[stack[-1]]] and (just_opened or expected is _Next.COMMA):
            stack.pop()
            if not stack:
                return stack, lexeme.end()
            expected = _Next.COMMA
        elif mark == "," and expected is _Next.COMMA:
            expected = _Next.KEY if text[stack[-1]] == "{" else _Next.VALUE
        elif mark == ":" and expected is _Next.COLON:
            expected = _Next.VALUE
        elif kind == "string" and expected is _Next.KEY:
            expected = _Next.COLON
        elif mark is None and expected is _Next.VALUE:
            expected = _Next.COMMA
        else:
            break
        position, just_opened = lexeme.end(), mark in _CLOSERS
    return stack, position


def _is_quoted(text: str, bracket: int) -> bool:
    """Whether the quote after a bracket ends a quotation, as in `Start with "{" please`."""
    if not _QUOTE_THEN_PROSE.match(text, bracket):
        return False
    line_start = text.rfind("\n", 0, bracket) + 1
    return text.count('"', line_start, bracket) % 2 == 1
