"""Chooses the lexer states that spell a set of strings."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import islice

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.engine.dfa import DfaState
from lmfe_heal.parsers.json_schema.logic.strings import TextShape
from lmfe_heal.parsers.json_schema.string_lexeme import string_dfa
from lmfe_heal.parsers.metering import charge
from lmfe_heal.parsers.regex.language import ANY, Language
from lmfe_heal.parsers.regex.lengths import ENDLESS
from lmfe_heal.parsers.regex.word_lists import one_of

_NEEDS_ESCAPES = re.compile(r"[^ !#-\[\]-~]")
_STATES_SURVEYED = 32
_UNLIKELY_LENGTH = 12


def split_words(words: Iterable[str], any_escapes: bool) -> tuple[tuple[bytes, ...], list[str]]:
    """The words that are written one way only, sorted and with a closing quote, and the others.

    A model gains nothing from writing `n` as `\\u006e`, and one spelling is quicker to mask.
    """
    words = list(words)
    charge(80 * len(words))
    if any_escapes:
        return (), words
    others = (
        [word for word in words if _NEEDS_ESCAPES.search(word)]
        if _NEEDS_ESCAPES.search("".join(words))
        else []
    )
    plain = set(words).difference(others) if others else words
    return tuple(sorted([f'{word}"'.encode() for word in plain])), others


def sorted_utf8(texts: Iterable[str]) -> tuple[bytes, ...]:
    encoded = sorted([text.encode(errors="surrogatepass") for text in texts])
    charge(80 * len(encoded))
    return tuple(encoded)


def dfa_avoiding(shape: TextShape, excluded: Callable[[], frozenset[str]]) -> DfaState | None:
    """A DFA for the shape in which no text is left with only excluded words to become.

    It may still accept an excluded word that has a longer word to become: that is found out at the quote,
    and so the DFA is usually the language's own, whose masks are shared. None if no word is left.
    """
    language = shape.language
    if shape.most is None and can_always_go_on(language):
        return string_dfa(language)
    shape = shape._replace(excluded=excluded())
    language &= ~one_of([word for word in shape.excluded if _ends_a_line(shape, word)])
    return None if TextShape(language, shape.least, shape.most).is_empty() else string_dfa(language)


def _ends_a_line(shape: TextShape, word: str) -> bool:
    """Whether `word` is of the shape and starts no word that is not excluded."""
    rest = shape.language.after(word)
    room = None if shape.most is None else shape.most - len(word)
    if not rest.accepts_empty or len(word) < shape.least or (room is not None and room < 0):
        return False
    return all(word + more in shape.excluded for more in rest.words(0, room))


@shared_cache(1024)
def can_always_go_on(language: Language) -> bool:
    """A quick test, which may miss, that every start of a word is the start of endlessly many."""
    pending, seen = [language], {language, ANY}
    while pending:
        moves = pending.pop().live_moves()
        if not moves or len(seen) > _STATES_SURVEYED:
            return False
        pending += [target for _, target in moves if target not in seen]
        seen.update(pending)
    return True


@shared_cache(1024)
def spare_words(language: Language) -> tuple[str, ...]:
    """A few words that a model is unlikely to write, so that finding an unused one seldom takes a search."""
    longer = min(language.lengths.least + _UNLIKELY_LENGTH, language.lengths.most, ENDLESS)
    return tuple(islice(language.words(longer), 3))
