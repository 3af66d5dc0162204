"""Finds the unfinished JSON document that a prompt ends in."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto

from lmfe_heal.errors import LimitError
from lmfe_heal.parsers.recognizer import Recognizer

LOOK_BACK = 32_768
"""How many bytes at a prompt's end are searched."""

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
    window = text[-LOOK_BACK:].encode(errors="replace")[-LOOK_BACK:].decode(errors="ignore")
    start = next((at for at in _unfinished(window) if window[at] in parser.root_openers), len(window))
    if len(window) < len(text) and _is_mid_document(window, start):
        raise LimitError(
            "the prompt seems to end in a JSON document that starts too far back to be found; "
            'pass its text as prefill=, or prefill="" if there is none',
            limit="look_back",
            value=LOOK_BACK,
        )
    return window[start:]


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


def _is_mid_document(window: str, start: int) -> bool:
    """Whether a full window is the inside of a longer document, of which `start` is no root."""
    before = window[:start].rstrip()
    is_inside = before.endswith((",", ":", "[")) if start < len(window) else not before.endswith(("}", "]"))
    if not is_inside:
        return False
    # The window may begin anywhere in a lexeme, so take up the reading after a quote or a comma.
    cuts = [cut.end() for cut in re.finditer(r'(?<!\\)"|,', window[:256])]
    return _is_all_lexemes(window, cuts)


def _is_all_lexemes(text: str, starts: list[int]) -> bool:
    """Whether from one of the `starts` it is all lexemes, and one a mark. Readings that meet merge."""
    has_met_mark = dict.fromkeys(starts, False)
    while has_met_mark:
        position = min(has_met_mark)
        has_mark = has_met_mark.pop(position)
        lexeme = _LEXEME.match(text, position)
        if lexeme and lexeme.lastgroup != "end":
            has_mark |= lexeme.lastgroup == "mark"
            has_met_mark[lexeme.end()] = has_met_mark.get(lexeme.end(), False) or has_mark
        elif lexeme and has_mark:
            return True
    return False
