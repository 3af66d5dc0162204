"""Sets of strings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Literal, NamedTuple

from lmfe_heal.parsers.json_schema.quotes.index import Quotes
from lmfe_heal.parsers.json_schema.quotes.language import language_of
from lmfe_heal.parsers.json_schema.quotes.source import Source
from lmfe_heal.parsers.metering import charge, check_alternatives, check_time
from lmfe_heal.parsers.regex.language import ANY, Language, any_of
from lmfe_heal.parsers.regex.lengths import ENDLESS
from lmfe_heal.parsers.regex.linking import whole_match
from lmfe_heal.parsers.regex.pieces import ANY_ONE, loop
from lmfe_heal.parsers.regex.word_lists import one_of

_KEPT_APART = 4  # Up to this many languages are masked one by one, so that other schemas can share the masks.
_FEW = 4


class TextShape(NamedTuple):
    """The words of a language with a length in a range, less a few. With a `source`, only its quotes."""

    language: Language = ANY
    least: int = 0
    most: int | None = None
    excluded: frozenset[str] = frozenset()
    source: Source | None = None

    def quotes(self) -> Quotes:
        assert self.source is not None
        return self.source.quotes(self.language, self.least, self.most).without(self.excluded)

    def holds(self, text: str) -> bool:
        return (
            self.least <= len(text)
            and (self.most is None or len(text) <= self.most)
            and text not in self.excluded
            and (self.language is ANY or self.language.matches(text))
            and (self.source is None or self.source.span_of(text) is not None)
        )

    def merge(self, other: TextShape) -> TextShape:
        return TextShape(
            self.language & other.language,
            max(self.least, other.least),
            tighter(self.most, other.most),
            self.excluded | other.excluded,
            self.source or other.source,
        )

    def words(self) -> Iterator[str]:
        if self.source:
            return self.quotes().examples()
        return (word for word in self.language.words(self.least, self.most) if word not in self.excluded)

    def is_empty(self) -> bool:
        if self.most is not None and self.most < self.least:
            return True
        if self.source:
            return not self.quotes()
        if self.least == 0 and self.most is None:
            if self.language.is_empty():
                return True
        elif not self.language.fits(self.least, self.most):
            return True
        return bool(self.excluded) and next(self.words(), None) is None

    def as_language(self) -> Language:
        if self.source:
            return language_of(self.quotes())
        language = self.language & ~one_of(self.excluded)
        if self.least == 0 and self.most is None:
            return language
        most = ENDLESS if self.most is None else min(self.most, ENDLESS)
        return language & whole_match(loop(ANY_ONE, self.least, most))


def tighter(first: int | None, second: int | None) -> int | None:
    """The lower of two upper bounds, where None is no bound."""
    return second if first is None else first if second is None else min(first, second)


class Strings:
    """Some words and some shapes. It is falsy if it is empty."""

    __slots__ = ("_few_words", "shapes", "words")

    def __init__(self, words: frozenset[str] = frozenset(), shapes: Iterable[TextShape] = ()) -> None:
        check_time()
        self.words = words
        self._few_words: list[str] | Literal[False] | None = None
        self.shapes = _fewer([shape for shape in dict.fromkeys(shapes) if not shape.is_empty()])
        charge(400 + 60 * (len(words) + sum([len(shape.excluded) for shape in self.shapes])))

    @classmethod
    def union(cls, sets: Iterable[Strings]) -> Strings:
        sets = list(sets)
        words = frozenset(chain.from_iterable(strings.words for strings in sets))
        return cls(words, chain.from_iterable(strings.shapes for strings in sets))

    def __bool__(self) -> bool:
        return bool(self.words or self.shapes)

    def __and__(self, other: Strings) -> Strings:
        check_alternatives(len(self.shapes) * len(other.shapes))
        words = self.words & other.words
        for listed, shaped in ((self, other), (other, self)):
            for shape in shaped.shapes:
                left = listed.words - shape.excluded
                words |= left if shape[:3] == (ANY, 0, None) else frozenset(filter(shape.holds, left))
        return Strings(words, [mine.merge(theirs) for mine in self.shapes for theirs in other.shapes])

    def holds(self, text: str) -> bool:
        return text in self.words or any(shape.holds(text) for shape in self.shapes)

    def is_within(self, other: Strings) -> bool:
        """A quick test that may miss."""
        if self._few_words is None:
            # A tag is often written as a pattern, such as `^cat$`.
            is_finite = not any(shape.most is None and shape.language.is_infinite() for shape in self.shapes)
            listed = list(islice(self.examples(), len(self.words) + _FEW + 1)) if is_finite else None
            self._few_words = listed is not None and len(listed) <= len(self.words) + _FEW and listed
        return bool(self._few_words) and all(map(other.holds, self._few_words or ()))

    def examples(self) -> Iterator[str]:
        given: set[str] = set()
        for word in chain(sorted(self.words), *[shape.words() for shape in self.shapes]):
            if word not in given:
                given.add(word)
                yield word

    def as_language(self) -> Language:
        return any_of([one_of(self.words), *[shape.as_language() for shape in self.shapes]])


def _fewer(shapes: list[TextShape]) -> tuple[TextShape, ...]:
    if len(shapes) <= _KEPT_APART:
        return tuple(shapes)
    groups: dict[TextShape, list[Language]] = {}
    for shape in shapes:
        groups.setdefault(shape._replace(language=ANY), []).append(shape.language)
    return tuple(shape._replace(language=any_of(languages)) for shape, languages in groups.items())


ALL_STRINGS = Strings(shapes=[TextShape()])
