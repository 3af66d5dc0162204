"""The text that quotes come from, and the places where one may start or end."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import accumulate
from weakref import WeakValueDictionary

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.json_schema.quotes.ends import Run, reaches_of, runs_of
from lmfe_heal.parsers.json_schema.quotes.index import Quotes
from lmfe_heal.parsers.json_schema.quotes.windows import stopping
from lmfe_heal.parsers.limits import past_limit
from lmfe_heal.parsers.metering import allow_for_text, running
from lmfe_heal.parsers.regex.language import Language

_WITHOUT_SPACES = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Tibetan}\p{Line_Break=Complex_Context}ーｰﾞﾟ〆"
)
_CLINGING = r"\p{M}\p{Join_Control}"
_IN_A_WORD = rf"[[\p{{L}}\p{{N}}_{_CLINGING}]--[{_WITHOUT_SPACES}\p{{Variation_Selector}}]]"

_in_use: WeakValueDictionary[str, Source] = WeakValueDictionary()


@cache
def _splitter() -> Callable[[str], list[str]]:
    import regex  # It is slow to import, and `re` knows no scripts.

    return regex.compile(rf"(?V1s)(?:{_IN_A_WORD}+|.)[{_CLINGING}]*").findall  # type: ignore[no-any-return]


class Source:
    """A quote is a run of whole *units*: words, and other characters with their accents."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._units = _splitter()(text)
        self._cuts = list(accumulate(map(len, self._units), initial=0))
        self._is_cut = frozenset(self._cuts).__contains__
        self._stopping = stopping(text)
        self._runs: dict[Language, dict[int, Run]] = {}
        self._quotes: dict[tuple[Language, int, int | None], Quotes] = {}

    @staticmethod
    def of(text: str) -> Source:
        """All the parsers that quote one text share its indexes."""
        if len(text) > (most := running.job.limits.max_source_length):
            raise past_limit(f"the source has {len(text)} characters", "max_source_length", most)
        try:
            text.encode()
        except UnicodeEncodeError as error:
            reason = f"source has a lone surrogate at offset {error.start}, which is not text"
            raise UsageError(reason) from None
        return _in_use.get(text) or _in_use.setdefault(text, Source(text))

    def span_of(self, quote: str) -> tuple[int, int] | None:
        """The first place where it stands as whole units."""
        start = self.text.find(quote) if quote else -1
        while start >= 0 and not (self._is_cut(start) and self._is_cut(start + len(quote))):
            start = self.text.find(quote, start + 1)
        return None if start < 0 else (start, start + len(quote))

    def quotes(self, language: Language, least: int, most: int | None) -> Quotes:
        """Those that are words of a language, with a length in a range."""
        key = language, least, most
        if key not in self._quotes:
            allow_for_text(len(self.text))
            if language not in self._runs:
                self._runs[language] = runs_of(language, self._units, self._cuts)
            runs = self._runs[language]
            reaches = reaches_of(runs, least, len(self.text) if most is None else most)
            like = max([*self._quotes.values()], key=lambda known: len(known.reaches), default=None)
            self._quotes[key] = Quotes(self.text, self._stopping, runs, least, reaches, like)
        return self._quotes[key]
