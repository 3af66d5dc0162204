"""`RegexParser`: outputs that match a regular expression from start to end."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from lmfe_heal.errors import PatternError, UsageError
from lmfe_heal.parsers.lexeme import Lexeme
from lmfe_heal.parsers.limits import DEFAULT_LIMITS, Limits, checked_limits
from lmfe_heal.parsers.metering import within
from lmfe_heal.parsers.protocol import Memo, Parser, State
from lmfe_heal.parsers.regex import pieces
from lmfe_heal.parsers.regex.automata import Automaton
from lmfe_heal.parsers.regex.dialects import Dialect
from lmfe_heal.parsers.regex.lexemes import utf8_lexeme
from lmfe_heal.parsers.regex.limits import check_length, depth_limit, metered
from lmfe_heal.parsers.regex.linking import whole_match
from lmfe_heal.parsers.regex.lowering import Lowering
from lmfe_heal.parsers.regex.syntax import Reader
from lmfe_heal.parsers.regex.window import without_count
from lmfe_heal.parsers.states import LexemeState
from lmfe_heal.parsers.tokens import Tokens, TokenTree

if TYPE_CHECKING:
    import interegular

_KNOWN_FLAGS = int(re.ASCII | re.DOTALL | re.IGNORECASE | re.MULTILINE | re.UNICODE | re.VERBOSE)


class RegexParser(Parser):
    """Allows exactly the texts that `re.fullmatch` accepts, or that an `interegular` object does.

    Raises `PatternError` for a pattern that is malformed, is not regular, or matches nothing.
    """

    def __init__(
        self,
        pattern: str | re.Pattern[str] | interegular.Pattern | interegular.FSM,
        *,
        flags: int = 0,
        limits: Limits | None = None,
    ) -> None:
        if flags and not isinstance(pattern, str):
            raise UsageError("flags= goes with a pattern given as text; a compiled one has its own")
        if isinstance(pattern, re.Pattern):
            flags, pattern = pattern.flags, pattern.pattern
        if not isinstance(flags, int) or flags & ~_KNOWN_FLAGS:
            raise UsageError(f"flags={flags!r}: only re.A, re.I, re.M, re.S, re.U and re.X are supported")
        self._build(pattern if isinstance(pattern, str) else _automaton(pattern), int(flags), limits)

    def _build(self, source: str | Automaton, flags: int, limits: Limits | None = None) -> None:
        self._source, self._flags, self._limits = source, flags, checked_limits(limits)
        self._first = within(self._limits, _first_state, source, flags)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._source, self._flags, None if self._limits is DEFAULT_LIMITS else self._limits

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._build(*state)

    def __repr__(self) -> str:
        flags = f", flags={re.RegexFlag(self._flags)!r}" if self._flags & ~re.UNICODE else ""
        return f"RegexParser({self._source!r}{flags})"

    def _start(self) -> State:
        return self._first


def _automaton(pattern: Any) -> Automaton:
    import interegular

    if isinstance(pattern, interegular.Pattern):
        try:
            return Automaton(pattern.to_fsm())
        except interegular.Unsupported as error:
            reason = f"interegular can't compile it ({error}); pass the pattern's text instead"
            raise PatternError(reason, pattern="<interegular pattern>") from error
    if isinstance(pattern, interegular.FSM):
        return Automaton(pattern)
    raise UsageError(
        "a pattern is a str, a compiled str pattern of re, or an interegular Pattern or FSM, "
        f"not {type(pattern).__name__}"
    )


@metered
def _first_state(source: str | Automaton, flags: int) -> State:
    window = None
    if isinstance(source, str):
        check_length(source)
        piece = Lowering(Dialect.PYTHON).lower(Reader(source, flags, depth_limit=depth_limit()).read())
        window = without_count(pieces.placed(piece, True))
        language = whole_match(window[0] if window else piece)
    else:
        language = source.language()
    least, most = window[1:] if window else (0, None)
    if not language.fits(least, most):
        raise PatternError("no text matches it", pattern=source if isinstance(source, str) else repr(source))
    lexeme = utf8_lexeme(language)
    return _CountedState(lexeme, least, most) if window else LexemeState(lexeme)


class _CountedState(State):
    """A lexeme that must end after `least` to `most` more characters. One tree walk serves every count."""

    __slots__ = ("least", "lexeme", "most")

    def __init__(self, lexeme: Lexeme, least: int, most: int | None) -> None:
        self.lexeme = lexeme
        self.least = least
        self.most = most

    def feed(self, data: bytes) -> State | None:
        lexeme, count = self.lexeme, 0
        for byte in data:
            target = lexeme.step(byte)
            if target is None:
                return None
            lexeme, count = target, count + target.counts
        least, most = max(self.least - count, 0), None if self.most is None else self.most - count
        return _CountedState(lexeme, least, most) if lexeme.fits(least, most) else None

    def can_end(self) -> bool:
        return self.least == 0 and self.lexeme.label is not None

    def identity(self) -> Hashable:
        return self.lexeme, self.least, self.most

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        return tree.split_within(self.lexeme, self.least, self.most).inside
