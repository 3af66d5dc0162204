"""The short words that finish a pattern, and how long they can get."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from lmfe_heal.caching import charge, shared_cache
from lmfe_heal.parsers.endings import MAX_ENDING, Way, ending_too_long, most_needed, paths, ways_to_end
from lmfe_heal.parsers.lexeme import Lexeme
from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.language import ANY, Language
from lmfe_heal.parsers.regex.lengths import ENDLESS
from lmfe_heal.parsers.regex.lexemes import TextLexeme
from lmfe_heal.parsers.regex.parser import _CountedState
from lmfe_heal.parsers.states import ANY_TEXT, LexemeState

UNFINISHED_CHAR = 11
"""The most bytes left of a character that has been begun: in JSON, of a pair of escapes."""

_WIDEST_CHAR = 6
_STATES_SURVEYED = 2000
_ONE_BYTE = charset.of_ranges([(0x20, 0x7F)]) - charset.of_chars('"\\')
_TWO_BYTES = charset.of_chars('"\\\b\f\n\r\t')

Rest = tuple[bytes, Language, int, int | None]
"""The bytes that finish a character, the language after it, and the range of lengths left."""


def rests(lexeme: Lexeme, least: int, most: int | None) -> list[Rest]:
    """The ways to get between two characters, the one with the shortest word first."""
    if isinstance(lexeme, TextLexeme) and lexeme.language is not None:
        return [(b"", lexeme.language, least, most)]
    least, most = max(0, least - 1), None if most is None else most - 1
    found = [(text, rest, least, most) for text, rest in _char_ends(lexeme) if rest.fits(least, most)]
    return sorted(found, key=lambda rest: len(rest[0]) + max(least, rest[1].lengths.least))


@shared_cache(1024)
def _char_ends(lexeme: Lexeme) -> list[tuple[bytes, Language]]:
    ends = paths(lexeme, lambda state: state.counts)
    return [(text, end.language) for text, end in ends if isinstance(end, TextLexeme) and end.language]


def short_words(language: Language, least: int, most: int | None) -> Iterator[str]:
    """`Language.words`, with the first one at hand."""
    if max(least, language.lengths.least) > MAX_ENDING:
        raise ending_too_long()
    if language is ANY:
        yield "a" * least
    else:
        yield _first_word(language, least)
    words = language.words(least, most)
    next(words)
    yield from words


@shared_cache(1024)
def _first_word(language: Language, least: int) -> str:
    word = next(language.words(least))
    charge(4 * len(word))
    return word


@shared_cache(1024)
def longest_ending(language: Language, least: int = 0) -> float:
    """A bound on the bytes of the first of `short_words`, as JSON or UTF-8, after any start of a word."""
    if language is ANY:
        return least
    chars, width = 0, 1
    pending = list(language.branches())
    seen = set(pending)
    while pending:
        state = pending.pop()
        if state.is_empty():
            continue
        if len(seen) > _STATES_SURVEYED:
            most = language.lengths.most
            return _WIDEST_CHAR * most if most < ENDLESS else math.inf
        chars = max(chars, state.witness or 0)
        for offered, target in state.live_moves():
            width = max(width, 1 if offered & _ONE_BYTE else 2 if offered & _TWO_BYTES else _WIDEST_CHAR)
            fresh = [branch for branch in target.branches() if branch not in seen]
            seen.update(fresh)
            pending += fresh
    return (least + chars) * width


def _text_ways(lexeme: Lexeme, least: int, most: int | None) -> Iterable[Way]:
    if not isinstance(lexeme, TextLexeme):
        return [(next(paths(lexeme, lambda state: state.label is not None))[0], ANY_TEXT)]
    return [
        (text + next(short_words(language, low, high)).encode(), ANY_TEXT)
        for text, language, low, high in rests(lexeme, least, most)[:3]
    ]


def _text_bound(lexeme: Lexeme, least: int) -> float:
    if not isinstance(lexeme, TextLexeme):
        return math.inf
    languages = [lexeme.language] if lexeme.language else [rest for _, rest in _char_ends(lexeme)]
    return 3 + max([longest_ending(language, least) for language in languages])


@ways_to_end.register
def _(state: LexemeState) -> Iterable[Way]:
    return _text_ways(state.lexeme, 0, None)


@ways_to_end.register
def _(state: _CountedState) -> Iterable[Way]:
    return _text_ways(state.lexeme, state.least, state.most)


@most_needed.register
def _(state: LexemeState, openers: int) -> float:
    return _text_bound(state.lexeme, 0)


@most_needed.register
def _(state: _CountedState, openers: int) -> float:
    return _text_bound(state.lexeme, state.least)
