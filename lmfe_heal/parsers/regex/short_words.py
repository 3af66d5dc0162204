"""The short words that finish a pattern, and how long they can get."""

import math
from collections.abc import Iterator

from lmfe_heal.caching import SHARED, shared_cache
from lmfe_heal.parsers.engine.protocol import MAX_ENDING, ending_too_long
from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.language import ANY, Language
from lmfe_heal.parsers.regex.lengths import ENDLESS
from lmfe_heal.parsers.regex.loops import ample_length

UNFINISHED_CHAR = 11
"""The most bytes left of a character that has been begun: in JSON, of a pair of escapes."""

_WIDEST_CHAR = 6
_STATES_SURVEYED = 2000
_ONE_BYTE = charset.of_ranges([(0x20, 0x7F)]) - charset.of_chars('"\\')
_TWO_BYTES = charset.of_chars('"\\\b\f\n\r\t')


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
    SHARED.charge(4 * len(word))
    return word


@shared_cache(1024)
def longest_ending(language: Language, least: int = 0) -> float:
    """A bound on the bytes of the first of `short_words`, as JSON or UTF-8, after any start of a word."""
    if language is ANY:
        return least
    if language.plain and language.rounds > _STATES_SURVEYED:
        return _WIDEST_CHAR * min(least + ample_length(language), language.lengths.most)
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
