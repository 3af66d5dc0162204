"""The recognizer of outputs that match a regular expression from start to end."""

import re
from collections.abc import Iterable
from typing import Any

from lmfe_heal.errors import PatternError, UsageError
from lmfe_heal.parsers.engine.dfa import Counted
from lmfe_heal.parsers.engine.protocol import Bottom
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.limits import DEFAULT_LIMITS, Limits, checked_limits
from lmfe_heal.parsers.metering import within
from lmfe_heal.parsers.named_characters import named_in_pattern
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.parsers.regex import pieces
from lmfe_heal.parsers.regex.automata import Automaton
from lmfe_heal.parsers.regex.counting import with_registers
from lmfe_heal.parsers.regex.dialects import Dialect
from lmfe_heal.parsers.regex.language import Language
from lmfe_heal.parsers.regex.lexemes import utf8_dfa
from lmfe_heal.parsers.regex.limits import check_length, depth_limit, metered
from lmfe_heal.parsers.regex.linking import whole_match
from lmfe_heal.parsers.regex.lowering import Lowering
from lmfe_heal.parsers.regex.short_words import longest_ending
from lmfe_heal.parsers.regex.syntax import Reader
from lmfe_heal.parsers.regex.window import without_count

_UNFINISHED_CHAR = 3
_KNOWN_FLAGS = int(re.ASCII | re.DOTALL | re.IGNORECASE | re.MULTILINE | re.UNICODE | re.VERBOSE)


class RegexRecognizer(Recognizer):
    name = "RegexParser"

    def __init__(self, pattern: Any, flags: int = 0, limits: Limits | None = None) -> None:
        if flags and not isinstance(pattern, str):
            raise UsageError("flags= goes with a pattern given as text; a compiled one has its own")
        if isinstance(pattern, re.Pattern):
            flags, pattern = pattern.flags, pattern.pattern
        if not isinstance(flags, int) or flags & ~_KNOWN_FLAGS:
            raise UsageError(f"flags={flags!r}: only re.A, re.I, re.M, re.S, re.U and re.X are supported")
        self.source = pattern if isinstance(pattern, str | Automaton) else _automaton(pattern)
        self.flags, self.limits = int(flags), checked_limits(limits)
        self._first = within(self.limits, _first_state, self.source, self.flags)

    def __reduce__(self) -> tuple[Any, ...]:
        limits = None if self.limits is DEFAULT_LIMITS else self.limits
        return RegexRecognizer, (self.source, self.flags, limits)

    def first_state(self) -> State:
        return self._first

    def named_characters(self) -> Iterable[str]:
        return named_in_pattern(self.source) if isinstance(self.source, str) else ""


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
    return state_of(language, least, most)


class _Match(Bottom):
    """The frame of a pattern that is the whole output."""

    __slots__ = ("_language", "_least")

    def __init__(self, language: Language, least: int) -> None:
        self._language = language
        self._least = least

    def most_needed(self, depth: int, openers: int) -> float:
        return _UNFINISHED_CHAR + longest_ending(self._language, self._least)


def state_of(language: Language, least: int = 0, most: int | None = None) -> State:
    """The start of a word of a language, with a length in this range, as the whole output."""
    dfa = with_registers(utf8_dfa(language))
    lexer = Counted(dfa, least, most) if least or most is not None else dfa
    return State(lexer, (_Match(language, least), None))
