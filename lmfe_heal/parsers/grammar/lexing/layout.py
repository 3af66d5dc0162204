"""The text between terminals: runs of ignored terminals, and an indenter's newlines."""

from __future__ import annotations

from collections.abc import Iterable

from lmfe_heal.parsers.grammar.lexing.states import Context, TerminalState
from lmfe_heal.parsers.grammar.lexing.terminals import Terminal
from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.sharing import interned

MAX_WHITESPACE = 96
"""The longest run of ignored whitespace, as in JSON."""

_WHITESPACE = charset.of_chars(filter(str.isspace, map(chr, range(0x3001))))
_INDENTING = frozenset(map(charset.of_char, " \t\n"))

_Readings = frozenset[tuple[TerminalState, bool]]
"""The states of the ignored terminals, each with whether it has read only whitespace."""


class _Gap(TerminalState):
    """Any number of ignored terminals as one lexeme, so that a token of spaces is not one for each."""

    __slots__ = ("_again", "readings")

    def __init__(self, readings: _Readings, again: tuple[Terminal, ...]) -> None:
        self._again = again
        ends = tuple({end: None for state, _ in readings for end in state.ends})
        self.readings = readings.union(*[_starts(again, end) for end in ends])
        super().__init__(frozenset([_WHITESPACE]).union(*[state.sets for state, _ in self.readings]), ends)

    def _after(self, code: int) -> TerminalState | None:
        is_space = code in _WHITESPACE
        moved = [(state.after(code), is_blank and is_space) for state, is_blank in self.readings]
        readings = frozenset([(state, is_blank) for state, is_blank in moved if state and state.outcomes()])
        return interned(_Gap, readings, self._again) if readings else None


def _starts(ignored: Iterable[Terminal], context: Context) -> _Readings:
    return frozenset([(start, True) for each in ignored if (start := each.start(context)).outcomes()])


def gap(ignored: tuple[Terminal, ...], context: Context, *, repeats: bool) -> TerminalState:
    return interned(_Gap, _starts(ignored, context), ignored if repeats else ())


class _Bounded(TerminalState):
    """A gap that counts its whitespace. With no room left it takes only what it needs to end."""

    __slots__ = ("_inner", "_room", "_unwanted")

    def __init__(self, inner: _Gap, room: int, unwanted: frozenset[Context]) -> None:
        super().__init__(inner.sets, inner.ends)
        self._inner, self._room, self._unwanted = inner, room, unwanted
        self._outcomes = inner.outcomes()

    def _after(self, code: int) -> TerminalState | None:
        inner = self._inner.after(code)
        if inner is None:
            return None
        readings = self._inner.readings if code in _WHITESPACE else ()
        if not any(is_blank and (to := state.after(code)) and to.outcomes() for state, is_blank in readings):
            return bounded(inner, self._unwanted)
        if not self._room and self._distance(inner) >= self._distance(self._inner):
            return None
        return interned(_Bounded, inner, max(self._room - 1, 0), self._unwanted)

    def _distance(self, state: TerminalState) -> float:
        lengths = [len(text) for end, text in state.shortest().items() if end not in self._unwanted]
        return min(lengths, default=float("inf"))

    def shortest(self) -> dict[Context, str]:
        return self._inner.shortest()


def bounded(start: TerminalState, unwanted: frozenset[Context]) -> TerminalState:
    return interned(_Bounded, start, MAX_WHITESPACE, unwanted)


class _Indented(TerminalState):
    """A newline terminal that measures its last line. That must be blank, or Lark would count the spaces
    in a comment as indentation."""

    __slots__ = ("_indent", "_inner", "_most", "_tab")

    def __init__(self, inner: TerminalState, indent: int | None, tab: int, most: int) -> None:
        ends = () if indent is None else tuple([end._replace(indent=indent) for end in inner.ends])
        super().__init__(inner.sets and inner.sets | _INDENTING, ends)
        self._inner, self._indent, self._tab, self._most = inner, indent, tab, most

    def _after(self, code: int) -> TerminalState | None:
        inner, char, indent = self._inner.after(code), chr(code), self._indent
        if char == "\n":
            indent = 0
        elif indent is not None and char in " \t":
            indent += 0 if not self._most else 1 if char == " " else self._tab
        else:
            indent = None
        if inner is None or (indent or 0) > self._most:
            return None
        return interned(_Indented, inner, indent, self._tab, self._most)


def indented(newline: TerminalState, tab: int, most: int) -> TerminalState:
    """It allows an indentation of up to `most`. With 0 it allows any, and calls it 0."""
    return interned(_Indented, newline, None, tab, most)
