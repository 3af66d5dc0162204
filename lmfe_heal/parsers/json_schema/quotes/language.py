"""Quotes as a regular language, for the keys of an object. It is exact, but far slower than the index."""

from __future__ import annotations

from collections.abc import Iterable

from lmfe_heal.parsers.json_schema.quotes.index import Prefix, Quotes
from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.language import EMPTY, END, Context, Front, Language, tidy
from lmfe_heal.parsers.regex.lengths import between


class _Rest(Language):
    """What finishes a quote after a prefix."""

    __slots__ = ("prefix",)

    def __init__(self, prefix: Prefix) -> None:
        size, longest = prefix.size(), len(prefix.quotes.text)
        super().__init__(between(max(0, prefix.quotes.least - size), longest - size), plain=False)
        self.prefix = prefix
        self.witness = len(next(prefix.completed())) - size

    def parts(self, context: Context) -> Iterable[Front]:
        prefix = self.prefix
        moves = [(charset.of_char(c), _rest(prefix.after_character(c))) for c in prefix.next_characters()]
        return (Front(prefix.is_whole(), tidy(moves)),)


def _rest(prefix: Prefix | None) -> Language:
    return EMPTY if prefix is None else _Rest(prefix) if prefix.next_characters() else END


def language_of(quotes: Quotes) -> Language:
    return _Rest(quotes.start()) if quotes else EMPTY
